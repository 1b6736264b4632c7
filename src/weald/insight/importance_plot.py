"""Permutation importance as a picture."""

from typing import Any

from weald.insight.canvas import BLUE, axes, label
from weald.insight.phrasing import require_count


def plot_importance(importance: Any, ax: Any = None, top: int = 15) -> Any:
    """The top columns of an `Importance` as bars, with two standard errors each way. Returns the axes."""
    require_count("top", top, 1)
    names, values, errors = zip(*importance.top(top), strict=True)
    ax = axes(ax, 1.0 + 0.28 * len(names))
    whiskers = {"ecolor": "0.2", "elinewidth": 1}
    ax.barh(range(len(names)), values, 0.7, xerr=[2 * e for e in errors], color=BLUE, error_kw=whiskers)
    ax.set_yticks(range(len(names)), map(label, names))
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"{importance.measure} ({importance.method})")
    ax.tick_params(axis="y", length=0)
    ax.axvline(0, color="0.2", linewidth=0.8)
    return ax
