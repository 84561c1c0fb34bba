"""The tables and figures of both papers, rebuilt. See docs/papers.md."""
