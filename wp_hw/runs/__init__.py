"""Run folders: `record` and `reading` read them, `recorder` writes them. docs/runs.md gives the format."""
