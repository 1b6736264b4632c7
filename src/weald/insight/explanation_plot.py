"""Shapley values as pictures."""

from typing import Any

import numpy as np

from weald.insight.canvas import BLUE, GREY, ORANGE, axes, label
from weald.wording import number_in_words

_MOST_DOTS = 2000  # For each column.
_SWARM_BINS = 80
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def plot_explanation(explanation: Any, ax: Any = None, output: Any = None, top: int = 10) -> Any:
    """An `Explanation` of one row as a waterfall, and of several as a dot for each row and column.

    `output` names a class or a target. Returns the axes.
    """
    shown = explanation.output_to_show(output)
    ax = axes(ax, 1.6 + 0.32 * min(top + 1, len(explanation.names)))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    (_draw_waterfall if len(explanation) == 1 else _draw_swarms)(explanation, ax, shown, top)
    return ax


def _draw_waterfall(explanation: Any, ax: Any, output: int, top: int) -> None:
    """From the expected value at the bottom to the row's score at the top."""
    found = explanation.strongest(output, top)[::-1]
    values = np.array([part.value for part in found])
    stops = explanation.expected[output] + np.append(0.0, values.cumsum())
    places = np.arange(len(found))
    ax.use_sticky_edges = False
    ax.barh(places, values, 0.7, stops[:-1], color=np.where(values > 0, ORANGE, BLUE))
    ax.vlines(stops[1:-1], places[:-1] - 0.35, places[1:] + 0.35, color=GREY, linewidth=0.8)
    small = {"textcoords": "offset points", "size": "small"}
    for place, value, end in zip(places, values, np.maximum(stops[:-1], stops[1:]), strict=True):
        text = ("+" if value > 0 else "") + number_in_words(value, 3)
        ax.annotate(text, (end, place), (3, 0), va="center", **small)
    for name, stop, height in ("expected", stops[0], -0.9), ("this row", stops[-1], len(found) - 0.1):
        text = f"{name}: {number_in_words(stop)}"
        ax.annotate(text, (stop, height), (0, 0), ha="center", va="center", **small)
    names = (f"{label(column, 24)} = {label(cell, 19)}" if cell else column for column, cell, _ in found)
    ax.set_yticks(places, names)
    ax.set(xmargin=0.18, ylim=(-1.4, len(found) + 0.3), xlabel=label(explanation.score_names[output], 60))


def _draw_swarms(explanation: Any, ax: Any, output: int, top: int) -> None:
    """Dots are coloured by the rank of the row's value. Levels and missing cells are grey."""
    from matplotlib.colors import LinearSegmentedColormap

    columns, _ = explanation.ranking(output, top)
    sample = explanation[np.linspace(0, len(explanation) - 1, min(len(explanation), _MOST_DOTS)).astype(int)]
    colours = LinearSegmentedColormap.from_list("ranks", [BLUE, "#a9789f", ORANGE]).with_extremes(bad=GREY)
    values, cells = sample.contributions[:, columns, output], sample.cells(columns)
    edges = np.linspace(values.min(), values.max(), _SWARM_BINS)
    for place, index in enumerate(columns):
        is_category = explanation.model.schema.column(index).kind == "category"
        ranks = np.full(len(cells), np.nan) if is_category else _ranks(cells[:, place])
        heights = place + _jitter(np.searchsorted(edges, values[:, place]))
        style = {"cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True, "rasterized": True}
        dots = ax.scatter(values[:, place], heights, 9, ranks, linewidths=0, **style)
    ax.axvline(0, color="0.2", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(columns)), [label(explanation.names[index]) for index in columns])
    score_name = label(explanation.score_names[output], 60)
    ax.set(ylim=(len(columns) - 0.4, -0.6), xlabel=f"contribution to {score_name}")
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="value (grey: a level, or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.outline.set_visible(False)


def _ranks(cells: np.ndarray) -> np.ndarray:
    """From 0 for the lowest value to 1 for the highest, and NaN if missing."""
    ordered = np.sort(cells[~np.isnan(cells)])
    middles = np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right")
    middles = np.where(np.isnan(cells), np.nan, middles)
    low, high = np.fmin.reduce(middles), np.fmax.reduce(middles)
    return (middles - low) / (high - low or 1.0)


def _jitter(bins: np.ndarray) -> np.ndarray:
    """Heights within ±0.4 that fan out the dots of each bin, the more the fuller it is."""
    counts, order = np.bincount(bins), np.argsort(bins, kind="stable")
    offsets = np.empty(len(bins))
    offsets[order] = np.arange(len(bins)) * _GOLDEN_RATIO % 1 - 0.5  # Even, however few are taken.
    return 0.8 * offsets * np.sqrt((counts[bins] - 1) / counts.max())
