"""Time and memory from a file to a `Dataset`, at two sizes ten times apart, beside pandas with scikit-learn.

python -m bench.reading [ROWS]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

OUT = Path(__file__).parent / "out" / "reading"

# Each runs in a new process, since imports are part of what a user waits for.
OURS = """
import wp_hw, wp_hw.data as data
ready()
table = data.load(path)
data.Encoding.fit(table).dataset(table, wp_hw.Spec(n_weights=1))
"""
PEER = """
import pandas
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelBinarizer, OneHotEncoder, RobustScaler
ready()
frame = pandas.read_csv(path, **({"sep": ";", "decimal": ","} if "mixed" in path else {}))
LabelBinarizer().fit_transform(frame.pop("class"))
make_column_transformer(
    (make_pipeline(SimpleImputer(strategy="median"), RobustScaler()), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(sparse_output=False),
).fit_transform(frame)
"""
FRAME = """
import sys, time
path, marks = sys.argv[1], []
def ready():
    peak_kb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    marks.append((time.process_time(), peak_kb / 1024))
{}
ready()
print(marks[1][0], marks[1][0] - marks[0][0], marks[1][1] - marks[0][1])
"""


def write_table(kind: str, rows: int) -> Path:
    """Twenty features: all numbers; or, with semicolons, decimal commas and gaps, five of them words."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(rows, 21)).round(4).astype("U9")
    cells[:, -1] = rng.choice(["pass", "fail", "rework"], rows)
    separator = ","
    if kind == "mixed":
        cells[:, :5] = rng.choice(["north", "south", "east", "west"], (rows, 5))
        cells[:, :-1][rng.random((rows, 20)) < 0.01] = ""
        cells, separator = np.strings.replace(cells, ".", ","), ";"
    path = OUT / f"{kind}-{rows}.csv"
    lines = [[*(f"x{k}" for k in range(20)), "class"], *cells.tolist()]
    path.write_text("\n".join(map(separator.join, lines)) + "\n", encoding="utf-8")
    return path


def measure(script: str, path: Path) -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, "-c", FRAME.format(script), path]).split()))


def main(rows: int = 20_000) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    print("CPU seconds of the whole process, of the work after imports, and that work's peak memory in MB")
    for kind in ("numeric", "mixed"):
        for size in (rows, 10 * rows):
            path = write_table(kind, size)
            for name, script in (("wp_hw", OURS), ("pandas + scikit-learn", PEER)):
                whole, work, memory = measure(script, path)
                print(f"{kind:8}{size:9,} rows  {name:22}{whole:6.2f}{work:6.2f}{memory:6.0f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
