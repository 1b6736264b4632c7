"""A straight line in time. Trees predict a flat future, so they are grown on what the line leaves."""

from dataclasses import dataclass

import numpy as np

from weald.evaluation.dataset import Dataset
from weald.evaluation.forecasts import Origin
from weald.evaluation.structure import RowStructure
from weald.evaluation.time_columns import series_of
from weald.forest.forest import Forest
from weald.forest.growth import grow_trees
from weald.forest.ranks import rank_table
from weald.forest.settings import Sampling, Settings, Targets, tree_seeds
from weald.model.linear import LinearTerm
from weald.model.model import Model
from weald.model.timeline import Clock
from weald.tables.dates import DAY
from weald.tables.features import column_of
from weald.tasks.task import Task, root_mean_square

_WINDOWS = 1.0, 0.35  # The slope is that of all the rows, or of the latest of them.
_TREES, _LEAF_ROWS, _MOST_ROWS = 16, 3, 8000
_MOST_ERROR = 0.95  # The RMSE with a trend, relative to that without one.
_CALENDAR_SECONDS = np.array([365.2425, 365.2425 / 12, 1.0]) * DAY


@dataclass(frozen=True)
class Trend:
    clock: Clock
    series: list[int]
    window: float

    def fit(self, task: Task, data: Dataset) -> LinearTerm:
        """It goes on for as long again as the training period. Before and after that it is flat."""
        used = np.array(self.clock.features[: 1 if self.clock.months else None])
        cells = np.column_stack([column_of(data.features, index) for index in used]).astype(np.float64)
        lows, highs, centres = np.nanmin(cells, 0), np.nanmax(cells, 0), np.nanmean(cells, 0)
        highs[0] += highs[0] - lows[0] + 1
        lows[1:], highs[1:] = 1, [12, 31][: len(used) - 1]
        units = _CALENDAR_SECONDS[: len(used)] if self.clock.kind == "calendar" else np.ones(1)
        times = (np.nan_to_num(cells - centres) * units).sum(axis=1)
        values = task.perfect_scores(data.truth)[:, 0]
        weights = data.relative_weights * (times >= np.quantile(times, 1 - self.window, method="lower"))
        # Each series is compared with itself, so that one which joins late makes no trend.
        series = series_of(data.features, self.series)
        times -= (np.bincount(series, weights * times) / np.maximum(np.bincount(series, weights), 1e-300))[
            series
        ]
        span = np.abs(times).max() or 1.0
        pulls = weights * times / span
        slope = np.sum(pulls / (np.sum(pulls * times / span) or np.inf) * (values - np.median(values))) / span
        nothing = np.empty(0, np.int64)
        return LinearTerm(
            used, lows, highs, centres, slope * units[:, None], nothing, nothing, np.empty((0, 1))
        )


def choose_trend(
    blank: Model, data: Dataset, structure: RowStructure, origins: list[Origin], seed: int, threads: int
) -> Trend | None:
    """The trend that helps small forests from the origins, if one clearly does."""
    task, clock, level_counts = blank.task, structure.clock, blank.schema.level_counts
    if not (task.loss.is_quadratic and clock and clock.kind != "digits" and len(origins) > 1):
        return None
    trends, random = (
        [Trend(clock, structure.series, window) for window in _WINDOWS],
        np.random.default_rng(seed),
    )
    settings = Settings(max_features=-(-len(level_counts) // 2), min_leaf=_LEAF_ROWS)
    errors = np.empty((len(origins), 1 + len(trends)))
    for own, origin in zip(errors, origins, strict=True):
        earlier, later = (data.take(np.sort(random.permutation(rows)[:_MOST_ROWS])) for rows in origin[1:])
        table, sampling = (
            rank_table(earlier.features, level_counts, threads),
            Sampling(*(earlier.n_rows,) * 2),
        )
        for place, line in enumerate([None, *(trend.fit(task, earlier) for trend in trends)]):
            left, wanted = (
                task.perfect_scores(rows.truth) - (line.score(rows.features) if line else 0.0)
                for rows in (earlier, later)
            )
            trees = grow_trees(
                table,
                Targets(left.T, weights=earlier.weights),
                settings,
                sampling,
                tree_seeds(seed, _TREES),
                threads,
            )
            predicted = Forest(trees, level_counts, settings.criterion).predict(later.features, threads)
            own[place] = root_mean_square((predicted - wanted)[:, 0], later.weights)
    if not errors.all():
        return None
    logs = np.log(errors[:, 1:] / errors[:, :1])
    # It must help from the latest origin, and from all the others but one.
    means = np.where((logs[0] < 0) & ((logs >= 0).sum(axis=0) <= 1), logs.mean(axis=0), 0.0)
    return trends[means.argmin()] if means.min() <= np.log(_MOST_ERROR) else None
