"""One target's true values beside its predictions: the plots and columns that show them.

Each plot draws on the given matplotlib axes, or on new ones, and returns them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from weald.evaluation.coverage import USUAL_COVERAGE, Coverage
from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import HeldOut
from weald.insight.canvas import BLUE, GREY, ORANGE, axes, label
from weald.insight.phrasing import UNSEEN
from weald.tasks.class_metrics import probability_of
from weald.tasks.classification import Classification
from weald.tasks.links import Exp
from weald.tasks.task import Task, metric_in_words
from weald.wording import number_in_words, printable

TextColumn = tuple[str, str, Iterable[str]]  # A heading, < or >, and the cells.

_MOST_POINTS, _BINS = 4000, 10
_MOST_CLASSES, _FEW_CLASSES, _CLASS_LENGTH = 26, 12, 14
_CALIBRATION_NOTE = "On the dashed line, probabilities mean what they say. Bars are 95% intervals."
_GUIDE = {"color": GREY, "linewidth": 1, "linestyle": "--"}


class Outcomes(ABC):
    words: ClassVar[dict[str, Any]]  # What the page calls things.

    def __init__(self, task: Any, target: int, data: Dataset, scored: HeldOut) -> None:
        self.task, self.target, self.name = task, target, task.names[target]
        self.truth, self.weights = data.truth[scored.rows, target], data.relative_weights[scored.rows]
        self.predicted = task.estimates(scored.scores)[target]
        self.distances = task.distances(data.truth[scored.rows], scored.scores[:, None])[:, 0, target]
        self.is_log = isinstance(task.link, Exp)

    def error(self) -> float:
        """Not log loss, which a few trees' probabilities of 0 make infinite."""
        return self.task.error(self.distances, self.weights, self.target)

    @abstractmethod
    def plot_predictions(self, ax: Any = None) -> Any: ...

    @abstractmethod
    def plot_calibration(self, ax: Any = None) -> Any: ...

    @abstractmethod
    def columns(self, rows: np.ndarray) -> list[TextColumn]:
        """What was true and what was predicted in these rows."""

    @abstractmethod
    def _coverage_groups(self) -> tuple[np.ndarray, list[str], str]:
        """Each row's group, the groups' names, and a title."""

    def plot_coverage(self, coverage: Coverage, ax: Any = None) -> Any:
        ax, (groups, names, title) = axes(ax), self._coverage_groups()
        shares, counts = _group_means(groups, self.weights, coverage.covered)
        ax.axhline(USUAL_COVERAGE, **_GUIDE | {"color": ORANGE})
        _draw_shares(ax, range(len(names)), shares, counts, linestyle="none")
        _name_ticks(ax.xaxis, names)
        ax.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
        ax.set(xlabel=title, ylabel="rows covered")
        ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(min(0.7, ax.get_ylim()[0]), 1.01))
        return ax


def outcomes_of(task: Task, target: int, data: Dataset, scored: HeldOut) -> Outcomes:
    return (ClassOutcomes if isinstance(task, Classification) else NumberOutcomes)(task, target, data, scored)


class NumberOutcomes(Outcomes):
    words: ClassVar[dict[str, Any]] = {
        "predictions": ("Predicted against actual", "A perfect prediction lies on the dashed line."),
        "calibration": ("Error against prediction", "A tilt is a bias. A funnel is uneven noise."),
        "region": "interval",
        "size": "Median width",
    }

    def plot_predictions(self, ax: Any = None) -> Any:
        """Predicted against actual, on logarithmic axes for a log target."""
        ax, name = axes(ax), label(self.name)
        actual, predicted = _sample(self.truth, self.predicted)
        ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
        ax.plot(ends, ends, **_GUIDE)
        _scatter(ax, actual, predicted)
        for axis in ax.xaxis, ax.yaxis:
            _scale(axis, self.is_log, ends)
        ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}")
        return ax

    def plot_calibration(self, ax: Any = None) -> Any:
        """Each row's error against its prediction, which shows bias and uneven noise."""
        ax = axes(ax)
        actual, predicted = _sample(self.truth, self.predicted)
        ax.axhline(0, **_GUIDE)
        _scatter(ax, predicted, predicted - actual)
        _scale(ax.xaxis, self.is_log, [predicted.min(), predicted.max()])
        ax.set(xlabel=f"predicted {label(self.name)}", ylabel="predicted minus actual")
        return ax

    def columns(self, rows: np.ndarray) -> list[TextColumn]:
        truth, predicted = self.truth[rows], self.predicted[rows]
        pairs = ("Actual", truth), ("Predicted", predicted), ("Error", predicted - truth)
        return [(title, ">", [metric_in_words("mae", cell) for cell in cells]) for title, cells in pairs]

    def _coverage_groups(self) -> tuple[np.ndarray, list[str], str]:
        groups = np.quantile(self.predicted, [0.2, 0.4, 0.6, 0.8]).searchsorted(self.predicted)
        medians = (np.median(self.predicted[groups == group]) for group in np.unique(groups))
        names = [number_in_words(median, 3) for median in medians]
        return groups, names, f"fifths of the rows, by predicted {label(self.name, 24)}"


class ClassOutcomes(Outcomes):
    words: ClassVar[dict[str, Any]] = {
        "predictions": ("Confusion", "Rows, shaded by their share of the actual class."),
        "calibration": ("Calibration", _CALIBRATION_NOTE),
        "region": "set",
        "size": "Mean size",
        "remark": "A set always holds the predicted class, so it covers at least the accuracy.",
    }

    @property
    def labels(self) -> list[Any]:
        return self.task.classes[self.target].tolist()

    def plot_predictions(self, ax: Any = None) -> Any:
        """Rows counted by actual and predicted class, shaded by their share of the actual class."""
        ax, shown = axes(ax), self._commonest()
        places = np.full(len(self.labels) + 1, len(shown))
        places[shown] = np.arange(len(shown))
        actual, predicted = places[self.truth], places[self.predicted.argmax(axis=1)]
        size = max(len(shown), actual.max() + 1, predicted.max() + 1)
        counts = np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        if size <= _FEW_CLASSES:
            shades, numbered = shares, np.argwhere(counts)
        else:  # There is no room for numbers, so small shares must show as shades.
            shades, numbered = np.sqrt(shares), np.empty((0, 2), int)
        ax.pcolormesh(range(size), range(size), shades, cmap="Blues", vmin=0, vmax=1.15)
        for row, column in numbered:
            text = f"{counts[row, column]:,}" + (f"\n{shares[row, column]:.1%}" if size <= 4 else "")
            colour = "white" if shares[row, column] > 0.6 else "0.15"
            ax.text(column, row, text, ha="center", va="center", color=colour, size=min(10, 80 / size))
        names = [*(label(self.labels[index], _CLASS_LENGTH) for index in shown), "(other)"][:size]
        for axis in ax.xaxis, ax.yaxis:
            _name_ticks(axis, names)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        ax.set(xlabel="predicted", ylabel="actual", ylim=(size - 0.5, -0.5))
        return ax

    def plot_calibration(self, ax: Any = None) -> Any:
        """How often a class occurs against its probability: the second of two, or else the predicted one."""
        ax, is_binary = axes(ax), len(self.labels) == 2
        chosen = 1 if is_binary else self.predicted.argmax(axis=1)
        stated, occurs = self.predicted[np.arange(len(self.truth)), chosen], self.truth == chosen
        bins = np.minimum((stated * _BINS).astype(int), _BINS - 1)
        means = _group_means(bins, self.weights, stated)[0]
        ax.plot([0, 1], [0, 1], **_GUIDE)
        shares, counts = _group_means(bins, self.weights, occurs)
        _draw_shares(ax, means, shares, counts)
        subject = label(self.labels[1]) if is_binary else "the predicted class"
        ax.set(xlabel=f"probability of {subject}", ylabel="share of rows in which it is right")
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        return ax

    def columns(self, rows: np.ndarray) -> list[TextColumn]:
        truth, predicted = self.truth[rows], self.predicted[rows]
        labels = [*map(printable, self.labels), UNSEEN]
        return [
            ("Actual", "<", (labels[index] for index in truth)),
            ("Its probability", ">", map("{:.3f}".format, probability_of(truth, predicted))),
            ("Predicted", "<", (labels[index] for index in predicted.argmax(axis=1))),
            ("Its probability", ">", map("{:.3f}".format, predicted.max(axis=1))),
        ]

    def _coverage_groups(self) -> tuple[np.ndarray, list[str], str]:
        labels = [*self.labels, "(other)"]
        groups = np.where(np.isin(self.truth, self._commonest()), self.truth, len(labels) - 1)
        return groups, [label(labels[index], _CLASS_LENGTH) for index in np.unique(groups)], "actual class"

    def _commonest(self) -> np.ndarray:
        """The classes to show, in their own order."""
        totals = np.bincount(self.truth, self.weights, len(self.labels))[: len(self.labels)]
        return np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])


def plot_growth(losses: dict[int, float], loss_name: str, ax: Any = None) -> Any:
    """The error against the number of trees."""
    ax = axes(ax)
    ax.plot(list(losses), list(losses.values()), color=BLUE, marker="o", markersize=4)
    ax.set(xscale="log", xlabel="trees", ylabel=loss_name)
    _plain_log_ticks(ax.xaxis, max(losses) / min(losses))
    return ax


def _sample(*columns: np.ndarray) -> list[np.ndarray]:
    n_rows = len(columns[0])
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _MOST_POINTS), replace=False)
    return [column[rows] for column in columns]


def _scatter(ax: Any, across: np.ndarray, up: np.ndarray) -> None:
    opacity = float(np.clip(12 / np.sqrt(len(across)), 0.2, 0.8))
    ax.scatter(across, up, 11, BLUE, alpha=opacity, linewidths=0, rasterized=True)


def _scale(axis: Any, is_log: bool, ends: list[float]) -> None:
    from matplotlib import ticker

    if not is_log or not 0 < 4 * ends[0] < ends[1]:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    _plain_log_ticks(axis, ends[1] / ends[0])


def _plain_log_ticks(axis: Any, ratio: float) -> None:
    from matplotlib import ticker

    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if ratio <= 200 else (1,)))
    axis.set_major_formatter(lambda value, _: number_in_words(value))
    axis.set_minor_locator(ticker.NullLocator())


def _name_ticks(axis: Any, names: list[str]) -> None:
    crowded = axis.axis_name == "x" and len(names) * max(map(len, names)) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(len(names)), names, size=7 if len(names) > _FEW_CLASSES else None, **slant)


def _group_means(groups: np.ndarray, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each group that has rows, its mean, and how many rows of equal weight it is worth."""
    places = np.unique(groups, return_inverse=True)[1]
    totals = np.bincount(places, weights)
    shares = weights / totals[places]
    return np.bincount(places, shares * values), 1 / np.bincount(places, shares**2)


def _draw_shares(ax: Any, across: Any, shares: np.ndarray, counts: np.ndarray, linestyle: str = "-") -> None:
    """With Wilson's interval of two standard errors, which stays wide for a share of 0 or 1."""
    centres = (shares * counts + 2) / (counts + 4)
    reach = 2 * np.sqrt(counts * np.abs(shares * (1 - shares)) + 1) / (counts + 4)
    ax.vlines(across, centres - reach, centres + reach, color=BLUE, alpha=0.45, linewidth=1.5)
    ax.plot(across, shares, color=BLUE, marker="o", markersize=5, linestyle=linestyle)
