"""One tree as a picture. It runs left to right, so that long names and many leaves both have room."""

import textwrap
from typing import Any

import numpy as np

from weald.forest.tree_arrays import LEAF, depths_of
from weald.insight.canvas import pyplot
from weald.insight.tree_text import Node, TreeReader
from weald.model.model import Model
from weald.wording import counted

_EASILY_READ = 16, 6  # Boxes from top to bottom, and levels of splits.
_MOST_DRAWN = 256, 24
_WIDTH, _HEIGHT, _LINE_LENGTH = 2.5, 0.8, 28  # Inches for a box and its margin, and characters.


def plot_tree(model: Model, index: int, max_depth: int | None = None, ax: Any = None) -> Any:
    """Draws the tree on `ax`, or on a new figure, and returns the axes.

    Without `max_depth` it shows as many levels as are easily read. A dashed box has more splits below.
    """
    reader = TreeReader(model, index, digits=6)
    nodes = list(reader.nodes(_depth_to_draw(reader.arrays.rights, max_depth)))
    heights, deepest = _heights(nodes), max(node.depth for node in nodes)
    n_lines = max(heights.values()) + 1
    if ax is None:
        ax = pyplot().figure(figsize=(_WIDTH * (deepest + 1), _HEIGHT * n_lines)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(-0.5, deepest + 0.5), ylim=(n_lines - 0.5, -0.5))
    ax.set_axis_off()
    inches = ax.bbox.size / ax.figure.dpi
    font_size = 9 * min(1.0, inches[0] / (_WIDTH * (deepest + 1)), inches[1] / (_HEIGHT * n_lines))
    for node, colour in zip(nodes, _colours(nodes), strict=True):
        x, y = node.depth, heights[node.number]
        if node.left in heights and node.right in heights:
            top, bottom = heights[node.left], heights[node.right]
            fork = [x + 1, x + 0.5, x + 0.5, x + 1], [top, top, bottom, bottom]
            ax.plot([x, x + 0.5], [y, y], *fork, c="0.6")
        lines = [*_wrap(node.condition, 2), *_wrap(reader.outcome(node), 1), counted(node.rows, "row")]
        dashes = "--" if node.left is not None and node.left not in heights else "-"
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.35", "linestyle": dashes}
        ax.text(x, y, "\n".join(lines), ha="center", va="center", size=font_size, bbox=box, parse_math=False)
    return ax


def _wrap(text: str, max_lines: int) -> list[str]:
    if len(text) > _LINE_LENGTH * max_lines:
        text = f"{text[: _LINE_LENGTH * max_lines - 3]}..."
    if max_lines == 1:
        return [text]
    return textwrap.wrap(text, _LINE_LENGTH, max_lines=max_lines, placeholder="...")


def _depth_to_draw(rights: np.ndarray, wanted: int | None) -> int:
    # Drawn to a depth, a tree has one more end than it has splits above that depth.
    n_ends = np.append(1, 1 + np.bincount(depths_of(rights)[rights != LEAF]).cumsum())
    most_ends, most_levels = _EASILY_READ if wanted is None else _MOST_DRAWN
    fitting = min(int(np.count_nonzero(n_ends <= most_ends)) - 1, most_levels)
    if wanted is not None and min(wanted, len(n_ends) - 1) > fitting:
        raise ValueError(
            f"To depth {wanted} this tree is too large to draw. Pass max_depth={fitting} or less, "
            "or read it with to_text()."
        )
    return fitting if wanted is None else wanted


def _heights(nodes: list[Node]) -> dict[int | None, float]:
    """The ends take a line each, and a split sits midway between its children."""
    drawn = {node.number for node in nodes}
    ends = [node.number for node in nodes if node.left not in drawn]
    heights: dict[int | None, float] = {number: line for line, number in enumerate(ends)}
    for node in reversed(nodes):
        if node.left in drawn:
            heights[node.number] = (heights[node.left] + heights[node.right]) / 2
    return heights


def _colours(nodes: list[Node]) -> np.ndarray:
    """A hue for each label, stronger where it is surer. For numbers, stronger where they are larger."""
    guesses = [np.ravel(node.prediction).tolist()[0] for node in nodes]
    if nodes[0].probability is None:
        hues, strengths = np.zeros(len(nodes), int), np.unique(guesses, return_inverse=True)[1] + 1.0
    else:
        hues = np.unique(guesses, return_inverse=True)[1]
        strengths = np.array([np.ravel(node.probability)[0] for node in nodes]) ** 2
    pure = pyplot().get_cmap("tab10")(hues % 10)[:, :3]
    return 1 - (1 - pure) * 0.5 * (strengths / strengths.max())[:, None]
