"""python -m bench.speed [PART...]: prints a Markdown table for each part, and keeps it in bench/out/speed/."""

import argparse
import os
from pathlib import Path
from pkgutil import resolve_name

# Each is a function that yields `timing.Table`s.
PARTS = {
    "probe": "probe:run",
    "trial": "trial:run",
    "chip": "chip:run",
    "calls": "calls:run",
    "train": "training:run",
    "host": "training:run_host",
    "commands": "commands:run",
    "first-run": "commands:run_cold",
}
OUT = Path(__file__).parents[1] / "out" / "speed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}. The parts: {', '.join(PARTS)}")
    # Before NumPy loads: these would hold the peers to an older processor's BLAS kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(name, None)
    OUT.mkdir(parents=True, exist_ok=True)
    for part in parts:
        text = "\n".join(table.markdown() for table in resolve_name(f"bench.speed.{PARTS[part]}")())
        print(text, flush=True)
        (OUT / f"{part}.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
