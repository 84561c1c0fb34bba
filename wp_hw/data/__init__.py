"""From a user's table to a device's patterns, and back.

    table = load("plants.csv", target="species")     # or "xor", "iris", ...; from_arrays(X, y) for arrays
    print(*table.summary.lines(), sep="\\n")          # what was read; `Summary` holds the same as fields
    encoding = Encoding.fit(table)                   # give it training rows only: table.take(rows)
    network = wp_hw.Simulator(encoding.layers([4]))  # encoding.n_inputs, encoding.n_outputs
    wp_hw.train(network, encoding.dataset(table, network.spec))
    wp_hw.scoring.score(network, encoding, table).accuracy

    saved = encoding.to_json()                       # plain values, for json.dump
    encoding = Encoding.from_json(saved)
    new = load_for(encoding, "more_plants.csv")      # columns matched by name; the target may be absent
    wp_hw.scoring.predict(network, encoding, new).labels

`load` and `load_for` take the fields of `ReadOptions` as keywords. `split_folds(table, 5, seed)` gives
(training rows, held-out rows) pairs, and `wp_hw.scoring.cross_validate` trains on each. Every part of a table
encodes to the same number of inputs and outputs as the whole, so one device serves all folds.
"""

from wp_hw.data.builtin import BUILT_IN
from wp_hw.data.encoding import Encoding
from wp_hw.data.folds import split_folds
from wp_hw.data.loading import from_arrays, load, load_for
from wp_hw.data.read_options import ReadOptions
from wp_hw.data.table import Column, Label, Summary, Table

__all__ = [
    "BUILT_IN",
    "Column",
    "Encoding",
    "Label",
    "ReadOptions",
    "Summary",
    "Table",
    "from_arrays",
    "load",
    "load_for",
    "split_folds",
]
