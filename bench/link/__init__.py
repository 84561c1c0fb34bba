"""The link beside an ASCII protocol, and under faults. docs/boards.md gives the figures."""
