"""Partial dependence as a picture."""

from typing import Any

import numpy as np

from weald.insight.canvas import BLUE, GREY, axes, label
from weald.insight.phrasing import cell_in_words, cells_as_given

_MOST_LINES, _N_COLOURS = 8, 10
_LEVEL_LENGTH = 16


def plot_dependence(dependence: Any, ax: Any = None, output: Any = None, ice: int = 50) -> Any:
    """A `Dependence` on one column as its average, over up to `ice` single rows, and on two as a map.

    `output` names a class or a target. Without it, the second of two classes is shown, and of more the
    ones that vary most: one on a map, and otherwise several, without single rows. Returns the axes.
    """
    ax, grid_shape = axes(ax), tuple(map(len, dependence.points))
    lines = dependence.individual.reshape(len(dependence.rows), *grid_shape, len(dependence.outputs))
    average = lines.mean(axis=0)
    shown = _outputs_to_show(dependence, average, output)
    quantity = dependence.task.quantity.format(label(dependence.outputs[shown[0]]))
    across = _lay_out(ax.xaxis, dependence, 0)
    if len(grid_shape) == 2:
        up = _lay_out(ax.yaxis, dependence, 1)
        mesh = ax.pcolormesh(across, up, average[..., shown[0]].T, shading="nearest", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label=quantity)
        return ax
    style = {"marker": "o", "linestyle": "none"} if _is_discrete(dependence, 0) else {"linewidth": 2.2}
    if len(shown) > 1:
        # An output keeps its colour from plot to plot, while there are colours for all.
        colours = shown if len(dependence.outputs) <= _N_COLOURS else range(len(shown))
        drawn = ax.plot(across, average[:, shown], **style)
        for line, colour in zip(drawn, colours, strict=True):
            line.set_color(f"C{colour}")
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False, "handlelength": 1}
        names = [label(dependence.outputs[index], 20) for index in shown]
        ax.legend(drawn, names, fontsize="small", **beside)
        quantity = dependence.task.quantity.format("each")
    else:
        single = lines[np.linspace(0, len(lines) - 1, min(max(ice, 0), len(lines))).astype(int), :, shown[0]]
        if len(single):
            ax.plot(across, single.T, color=GREY, alpha=0.25, linewidth=0.7)
        ax.plot(across, average[:, shown[0]], color=BLUE, **style)
    if not _is_discrete(dependence, 0):
        _mark_deciles(ax, dependence)
    ax.set_ylabel(quantity)
    return ax


def _outputs_to_show(dependence: Any, average: np.ndarray, output: Any) -> list[int]:
    if output is not None:
        return [dependence.task.output_index(output)]
    if len(usual := dependence.task.usual_outputs) == 1:
        return usual
    ranges = np.ptp(average.reshape(-1, len(dependence.outputs)), axis=0)
    return sorted(np.argsort(-ranges, kind="stable")[: _MOST_LINES if average.ndim == 2 else 1].tolist())


def _is_discrete(dependence: Any, place: int) -> bool:
    points = dependence.points[place]
    in_order = len(points) > 1 and np.isfinite(points).all() and (np.diff(points) > 0).all()
    return dependence.columns[place].kind in ("category", "boolean") or not in_order


def _lay_out(axis: Any, dependence: Any, place: int) -> np.ndarray:
    """Title an axis and set its ticks. Returns where each point goes."""
    from matplotlib import dates, ticker

    column, points = dependence.columns[place], dependence.points[place]
    axis.set_label_text(label(column.name))
    if _is_discrete(dependence, place):
        names = [label(cell_in_words(column, point), _LEVEL_LENGTH) for point in points]
        crowded = place == 0 and len(names) * max(map(len, names)) > 36
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(range(len(points)), names, size="small" if len(names) > 10 else None, **slant)
        return np.arange(len(points))
    if column.kind == "date":
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        are_whole = not (points % 1).any()
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=are_whole))
    return cells_as_given(column, points)


def _mark_deciles(ax: Any, dependence: Any) -> None:
    """Ticks along the bottom show where the rows are."""
    points, values = dependence.points[0], dependence.observed[0]
    if np.isfinite(values).any():
        deciles = np.quantile(values[np.isfinite(values)], np.arange(1, 10) / 10, method="nearest")
        in_view = deciles[(points[0] <= deciles) & (deciles <= points[-1])]
        places = cells_as_given(dependence.columns[0], in_view)
        ax.vlines(places, 0, 0.03, transform=ax.get_xaxis_transform(), color="0.2", linewidth=0.8)
