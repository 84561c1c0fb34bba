"""Draws a sweep's yields."""

import math
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wp_hw.sweeps.plan import spelled
from wp_hw.sweeps.yields import Yields

_MOST_PANELS = 24
_MOST_LABELLED_CELLS = 400


def heat_map(yields: Yields) -> Figure:
    """The first two axes run down and across, and the others make panels. `method` counts as the last."""
    axes = yields.axes
    names = sorted(axes, key=lambda name: (len(axes[name]) == 1, name == "method"))
    down, across, *others = names if len(names) > 1 else ["", *names, ""][:2]
    rows, columns = axes.get(down, [""]), axes.get(across, [""])
    places = np.arange(len(yields.points)).reshape([len(values) for values in axes.values()])
    order = [list(axes).index(name) for name in (*others, down, across) if name]
    panels = places.transpose(order).reshape(-1, len(rows), len(columns))
    title = yields.criterion
    if len(panels) > _MOST_PANELS:
        title += f"\nThe first {_MOST_PANELS} of {len(panels)} panels"
        panels = panels[:_MOST_PANELS]

    wide = min(len(panels), 4 if len(panels) > 4 else 2 + (len(panels) == 3))
    high = math.ceil(len(panels) / wide)
    size = (max(7, wide * min(9, 0.8 * len(columns) + 0.9) + 1), high * min(7, 0.55 * len(rows) + 0.9) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    for k, (panel, values) in enumerate(zip(panels, product(*(axes[name] for name in others)), strict=False)):
        plot = figure.add_subplot(high, wide, k + 1)
        image = _draw(plot, yields, panel, labelled=panels.size <= _MOST_LABELLED_CELLS and max(panel.shape) <= 12)
        for axis, name, ticks in ((plot.xaxis, across, columns), (plot.yaxis, down, rows)):
            shown = range(0, len(ticks), math.ceil(len(ticks) / 12))
            axis.set_ticks(shown, [spelled(ticks[tick]) for tick in shown])
            axis.set_label_text(name)
        plot.set_title(", ".join(f"{n} = {spelled(v)}" for n, v in zip(others, values, strict=True)), fontsize=10)
    figure.colorbar(image, ax=figure.axes, label="yield (95% interval)", format=PercentFormatter(1))
    figure.suptitle(title, fontsize=10, wrap=True, parse_math=False)
    return figure


def _draw(plot: Any, yields: Yields, panel: Any, labelled: bool) -> Any:
    shares = np.array([point.share for point in yields.points])[panel]
    image = plot.imshow(shares, vmin=0, vmax=1, cmap="viridis", origin="lower", aspect="auto")
    for (y, x), place in np.ndenumerate(panel) if labelled else ():
        point = yields.points[place]
        text = f"{point.share:.0%}\n({100 * point.low:.0f}-{100 * point.high:.0f})"
        plot.text(x, y, text, ha="center", va="center", fontsize=8, color="black" if point.share > 0.55 else "white")
    return image
