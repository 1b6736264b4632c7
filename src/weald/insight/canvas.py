"""What every plot shares: its axes, its colours, and users' text kept as text."""

from typing import Any

from weald.extras import from_extra
from weald.wording import printable

BLUE, ORANGE, GREY = "#2a6fb0", "#d9702a", "#8a8f98"
_LONGEST_LABEL = 36


def pyplot() -> Any:
    with from_extra("plot"):
        from matplotlib import pyplot
    return pyplot


def axes(ax: Any, height: float = 4.0) -> Any:
    """The given axes, or those of a new figure so many inches high."""
    if ax is None:
        ax = pyplot().figure(figsize=(7.0, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: Any, longest: int = _LONGEST_LABEL) -> str:
    """Users' text on one short line, in which matplotlib finds no mathematics."""
    line = printable(text)
    return (line if len(line) <= longest else f"{line[: longest - 1]}…").replace("$", r"\$")
