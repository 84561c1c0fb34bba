"""Presentations to a target: wp_hw on its defaults against tuned peers. Run `python -m bench.peers --help`."""
