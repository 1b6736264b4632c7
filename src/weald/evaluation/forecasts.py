"""Measures forecasts from several origins, and calibrates a model for rows after its training period."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.evaluation.conformal import error_quantiles, nonconformities
from weald.evaluation.dataset import Dataset, renumbered
from weald.evaluation.scoring import HeldOut, assess
from weald.evaluation.time_columns import series_of
from weald.model.model import Model
from weald.model.record import Assessment
from weald.model.timeline import Clock, Timeline, log_distances
from weald.tasks.task import HIGHER_IS_BETTER, Task

_ORIGINS, _HORIZON = (0.8, 0.68, 0.56, 0.44), 0.2  # Shares of the rows.
_SEASONS = (4, 7, 12, 24, 52, 168, 364, 365)  # In the table's own steps.
_SEASON_HANDICAP = 1.05  # A season must do clearly better than the last value.
_RANGE_MARGIN, _INTERVAL_MARGIN = 1.5, 0.5  # Standard deviations between the origins.
_GROWTH = 0.1, 1.0


class Origin(NamedTuple):
    """The rows up to a time, and some of those that follow."""

    time: float
    earlier: np.ndarray
    later: np.ndarray


class Forecast(NamedTuple):
    origin: Origin
    scores: np.ndarray  # Of the later rows, from a fit on the earlier ones.
    errors: np.ndarray | None  # Their nonconformities under that fit, as (rows, targets).


def origins_of(data: Dataset, fewest_rows: int) -> list[Origin]:
    """The latest first. Rows of one time stay together, and rows without weight play no part."""
    assert data.times is not None
    counted = data.relative_weights > 0
    distinct, counts = np.unique(data.times[counted], return_counts=True)
    shares, origins = counts.cumsum() / counts.sum(), []
    for cut in dict.fromkeys(
        int(np.abs(shares[:-1] - share).argmin()) for share in _ORIGINS if len(shares) > 1
    ):
        last = cut + 1 + np.abs(shares[cut + 1 :] - shares[cut] - _HORIZON).argmin()
        is_earlier = data.times <= distinct[cut]
        earlier, later = (
            np.flatnonzero(counted & is_earlier),
            np.flatnonzero(counted & ~is_earlier & (data.times <= distinct[last])),
        )
        n_units = len(earlier if data.groups is None else np.unique(data.groups[earlier]))
        if n_units >= 2 * fewest_rows and len(later) >= fewest_rows:
            origins.append(Origin(float(distinct[cut]), earlier, later))
    return origins


def forecast(earlier_fit: Model, final: Model, data: Dataset, origin: Origin, n_jobs: int | None) -> Forecast:
    later = data.take(origin.later)
    scores = earlier_fit.score(later.features, n_jobs)
    judge = earlier_fit if earlier_fit.uncertainty else final
    return Forecast(
        origin, scores, nonconformities(judge, later, scores, n_jobs) if judge.uncertainty else None
    )


def assess_forecasts(task: Task, data: Dataset, forecasts: list[Forecast], series: list[int]) -> Assessment:
    """The first target's mean metrics over the origins, their range, and those of a naive forecast."""

    def assessed(origin: Origin, scores: np.ndarray, by: Task = task) -> Assessment:
        baseline = task.baseline(
            data.truth[origin.earlier, 0], data.relative_weights[origin.earlier]
        ).tolist()
        return assess(by, HeldOut("latest rows", origin.later, scores), data.truth, data.weights, 0, baseline)

    own = [assessed(origin, scores) for origin, scores, _ in forecasts]
    names = [name for name in own[0].model if name != "threshold"]
    naive: dict[str, dict[str, float]] = {}
    for title, guess in _naive_forecasts(task, data, series).items():
        naive[title] = _mean(
            [assessed(origin, guess(origin), task.of_means()).model for origin, _, _ in forecasts]
        )
    first = next(iter(naive))
    title = min(
        naive,
        key=lambda title: (
            naive[title].get(task.headline, np.inf) * (1.0 if title == first else _SEASON_HANDICAP)
        ),
    )
    ranges = {name: _range(name, [each.model[name] for each in own if name in each.model]) for name in names}
    return replace(
        own[0],
        rows=len(np.unique(np.concatenate([origin.later for origin, _, _ in forecasts]))),
        model=own[0].model | _mean([each.model for each in own]),
        baseline=_mean([each.baseline for each in own]),
        origins=len(own),
        ranges=ranges if len(own) > 1 else {},
        naive=naive[title],
        naive_title=title,
    )


def _mean(metrics: list[dict[str, float]]) -> dict[str, float]:
    return {
        name: float(np.mean([own[name] for own in metrics if name in own]))
        for name in metrics[0]
        if name != "threshold"
    }


def _range(name: str, values: list[float]) -> list[float]:
    """The next period can be worse than the few before it, so the range is widened by their spread."""
    low, high = min(values), max(values)
    if name in ("bias", "total") or len(values) < 2:
        return [low, high]
    margin = _RANGE_MARGIN * float(np.std(np.divide(values, abs(high) or 1.0), ddof=1)) * (abs(high) or 1.0)
    if name in HIGHER_IS_BETTER:
        return [low - margin if name == "r2" else max(low - margin, 0.0), high]
    return [low * high / (high + margin) if high else low, high + margin]


def _naive_forecasts(
    task: Task, data: Dataset, series: list[int]
) -> dict[str, Callable[[Origin], np.ndarray]]:
    """By title, functions from an origin to scores of `task.of_means()` for its later rows."""
    assert data.times is not None
    times, perfect = data.times, task.perfect_scores(data.truth)
    if not task.loss.is_quadratic:  # A last label would be a probability of 0 or 1.

        def recent(origin: Origin) -> np.ndarray:
            rows = origin.earlier[np.argsort(times[origin.earlier], kind="stable")[-len(origin.later) :]]
            mean = (perfect[rows].sum(axis=0) + perfect[origin.earlier].mean(axis=0)) / (len(rows) + 1)
            return np.tile(mean, (len(origin.later), 1))

        return {"Recent shares": recent}
    steps = np.diff(np.unique(times))
    usual = np.quantile(steps, 0.5, method="lower")
    step = steps[np.abs(steps - usual) <= usual / 8].mean()  # Months differ in length.
    periods = np.minimum(np.round((times - times.min()) / step), 2**31 - 1).astype(np.int64)
    firsts = series_of(data.features, series).astype(np.int64) << 31
    cells = renumbered(firsts + periods)
    means = np.column_stack([np.bincount(cells, own) for own in perfect.T]) / np.bincount(cells)[:, None]

    def repeating(season: int) -> Callable[[Origin], np.ndarray]:
        def guess(origin: Origin) -> np.ndarray:
            known = origin.earlier[np.argsort(cells[origin.earlier])]
            wanted = periods[origin.later] - season * np.maximum(
                -((periods[known].max() - periods[origin.later]) // season), 1
            )
            found = known[
                np.maximum(
                    (firsts + periods)[known].searchsorted(firsts[origin.later] + wanted, "right") - 1, 0
                )
            ]
            is_own = firsts[found] == firsts[origin.later]
            return np.where(is_own[:, None], means[cells[found]], perfect[known].mean(axis=0))

        return guess

    seasons = [season for season in _SEASONS if season < 0.6 * periods.max()]
    return {"Last value": repeating(1)} | {f"Last season ({season})": repeating(season) for season in seasons}


def calibrate_later(model: Model, data: Dataset, forecasts: list[Forecast], clock: Clock | None) -> Model:
    """The model with its timeline, and with intervals or sets for rows after the training period."""
    assert data.times is not None
    ahead = [data.times[origin.later] - origin.time for origin, _, _ in forecasts]
    end, horizon = float(data.times.max()), float(np.mean([own.max() for own in ahead]))
    timeline = Timeline(clock, end, horizon, 0.0)
    if model.uncertainty is None:
        return replace(model, timeline=timeline)
    rows = np.concatenate([origin.later for origin, _, _ in forecasts])
    errors = np.concatenate([own for _, _, own in forecasts if own is not None])
    distances, weights = log_distances(np.concatenate(ahead) / horizon), data.relative_weights[rows]
    if model.uncertainty[0].widens and clock:
        timeline = replace(timeline, growth=_growth(errors.mean(axis=1), distances))
        errors = errors / np.exp(timeline.growth * distances)[:, None]
    if model.uncertainty[0].widens and len(forecasts) > 1:
        # The next period may be a hard one, which loses more coverage than an easy one gains.
        by_origin = np.split(errors, np.cumsum(list(map(len, ahead)))[:-1])
        logs = np.log([own.mean(axis=0) + 1e-9 for own in by_origin])
        by_chance = np.mean(
            [own.var(axis=0) / (own.mean(axis=0) ** 2 + 1e-18) / len(own) for own in by_origin], axis=0
        )
        errors = errors * np.exp(
            _INTERVAL_MARGIN * np.sqrt(np.maximum(logs.var(axis=0, ddof=1) - by_chance, 0))
        )
    pairs = zip(model.uncertainty, errors.T, strict=True)
    parts = (replace(part, later=error_quantiles(own, weights, None)) for part, own in pairs)
    return replace(model, timeline=timeline, uncertainty=tuple(parts))


def _growth(errors: np.ndarray, distances: np.ndarray) -> float:
    """The slope of the large errors' logarithm against the distance's."""
    bins = np.array_split(np.argsort(distances, kind="stable"), min(5, len(errors)))
    across = np.array([distances[rows].mean() for rows in bins])
    up = np.log([np.quantile(errors[rows], 0.9) + 1e-9 for rows in bins])
    return float(np.clip((across - across.mean()) @ up / (len(bins) * across.var() + 0.05), *_GROWTH))
