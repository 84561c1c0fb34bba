"""Our speed beside the peers, each pair timed in the same run."""
