"""The fit of an AutoForest: from a dataset, through the search, to a blended and calibrated model."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController

from weald.arithmetic import power_of_two_below
from weald.evaluation.dataset import Dataset
from weald.evaluation.forecasts import Origin
from weald.evaluation.holdout import latest_rows
from weald.evaluation.scoring import HeldOut, out_of_bag_kind
from weald.evaluation.structure import RowStructure
from weald.forest.threads import thread_count
from weald.model.linear import LinearTerm
from weald.model.model import Model
from weald.progress import progress_bar
from weald.tasks.links import Identity
from weald.tasks.task import Task
from weald.training.auto.parts import Part, settings_in_words
from weald.training.auto.search import SearchOutcome, repeat, search
from weald.training.auto.search_data import SearchData
from weald.training.auto.sizing import LEAST_SHARE, file_bytes, may_exceed, room_for_trees, within_size
from weald.training.recipe import Fit, Recipe
from weald.training.trend import Trend, choose_trend
from weald.warning import warn

_CLASS_GRAIN = 2.0**-7  # Of log odds.


@dataclass(frozen=True, kw_only=True)
class AutoRecipe(Recipe):
    finds_structure: bool = True
    trend: Trend | None = None
    outcome: SearchOutcome | None = None  # Of an earlier search, to repeat,
    kept_share: float = 1.0  # and the share of its bagged trees that fitted into the file.
    max_size_mb: float | None = None

    def for_forecasts(
        self, blank: Model, data: Dataset, structure: RowStructure, origins: list[Origin]
    ) -> Self:
        return replace(
            self, trend=choose_trend(blank, data, structure, origins, self.seed, thread_count(self.n_jobs))
        )

    def fit(self, blank: Model, data: Dataset) -> Fit:
        task, level_counts = blank.task.under_its_loss(data.truth), blank.schema.level_counts
        latest = None if data.times is None or self.outcome else latest_rows(data.times)
        weighed = data._replace(weights=task.weigh(self.class_weight, data.truth, data.weights))
        _require_rows_to_hold_out(weighed, latest)
        line = self.trend and self.trend.fit(task, data)
        along = line.score(data.features) if line else np.zeros((data.n_rows, 1))
        standard, centre, unit = _standardised(task, weighed, along[:, 0])
        limit, threads = 1e6 * (self.max_size_mb or np.inf), thread_count(self.n_jobs)
        rows = SearchData(
            standard,
            replace(task, link=Identity()),
            level_counts,
            self.seed,
            threads,
            most_bytes=room_for_trees(limit),
        )
        # The last bits of a threaded matrix product depend on the number of threads.
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            progress_bar(
                "Testing on later rows" if self.outcome else "Growing and judging trees", None, self.verbose
            ) as progress,
        ):
            if self.outcome:
                outcome = repeat(
                    replace(rows, progress=progress, is_refit=True), self.outcome, self.kept_share
                )
            else:
                outcome = search(replace(rows, progress=progress), latest, self.time_limit)

        terms = [outcome.final[part].term.times(share * unit) for part, share in outcome.weights.items()]
        forests = tuple(term for term in terms if not isinstance(term, LinearTerm))
        linear = next((term for term in terms if isinstance(term, LinearTerm)), None)
        if line:
            linear = linear.plus(line) if linear else line.in_one_fold(data.n_rows)
        model = Model(blank.schema, task, forests, linear, centre + unit * outcome.intercept)
        scored = rows.scored_rows
        own = HeldOut(out_of_bag_kind(data.groups), scored, along[scored] + centre + unit * outcome.own)
        if self.outcome:
            return self.calibrated(model, data, own)
        held_out = own
        if latest is not None:
            held_out = HeldOut(
                "latest rows", np.flatnonzero(latest), along[latest] + centre + unit * outcome.scores
            )
        rise = float(np.ptp(along) * np.sign(line.slopes[0, 0])) if line else None
        words = _summary(outcome, held_out, rows, task, unit)
        model = model.with_record(search=words, cut_short=outcome.cut_short, trend=rise)
        model = self.calibrated(model.fingerprinted(data.features, data.truth), data, own).model
        share = 1.0
        if may_exceed(model, limit):
            misses = unit * np.abs(rows.scored.truth - outcome.own)
            grain = float(np.median(misses)) / 8 if task.loss.is_quadratic else _CLASS_GRAIN
            model, share = self._shrunk(model, data, grain, limit)
        again = replace(self, outcome=outcome, kept_share=share)
        return Fit(model, held_out, data.truth[held_out.rows], own, again)

    def _shrunk(self, model: Model, data: Dataset, grain: float, limit: float) -> tuple[Model, float]:
        """The out-of-bag scores still hold, as each came from about a third of the trees."""
        small, share = within_size(model, data.features, grain, limit, thread_count(self.n_jobs))
        if share <= LEAST_SHARE and (size := file_bytes(small)) > limit:
            warn(
                f"The model takes {size / 1e6:.2g} MB, and cannot be as small as {self.max_size_mb:g} MB. "
                "Raise max_size_mb (--max-size-mb), or leave out columns with very many levels."
            )
        words = f"To fit {self.max_size_mb:g} MB, the trees' numbers were rounded"
        words += f", and {share:.0%} of the bagged trees were kept." if share < 1 else "."
        return small.with_record(search=f"{model.record.search}\n{words}"), share


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _require_rows_to_hold_out(data: Dataset, latest: np.ndarray | None) -> None:
    counted = data.relative_weights > 0
    if latest is not None and not (counted & latest).any():
        raise ValueError("The latest rows all have the weight 0, so there is nothing to judge on.")
    grown = np.flatnonzero(counted if latest is None else counted & ~latest)
    n_units = len(grown if data.groups is None else np.unique(data.groups[grown]))
    if n_units < 2:
        unit, place = "sample" if data.groups is None else "group", "" if latest is None else " earlier"
        raise ValueError(
            f"There is {n_units}{place} {unit} to learn from, and holding one out takes at least 2."
        )


def _standardised(task: Task, data: Dataset, trend: np.ndarray) -> tuple[Dataset, float, float]:
    """Weights that average 1, and numbers with mean 0 and within ±2; then the numbers' centre and unit."""
    if data.weights is not None:
        weights = data.relative_weights
        data = data._replace(weights=weights / weights[weights > 0].mean())
    if not task.loss.is_quadratic:
        return data, 0.0, 1.0
    values = task.targets(data.truth).values[0] - trend
    size = power_of_two_below(np.abs(values).max())
    is_constant = values.min() == values.max()  # The mean of equal numbers may be rounded.
    mean = values[0] / size if is_constant else np.average(values / size, weights=data.weights)
    centred = values / size - mean
    spread = power_of_two_below(np.abs(centred).max())
    return data._replace(truth=centred[:, None] / spread), float(mean * size), spread * size


_NAMES = {
    "main": "Main forest",
    "residual": "Forest on the main forest's residuals",
    "linear residual": "Forest on the linear term's residuals",
    "boosted": "Boosted forest",
    "linear": "Linear term",
}


def _summary(outcome: SearchOutcome, held_out: HeldOut, rows: SearchData, task: Task, unit: float) -> str:
    """What the search tried and chose, in plain words."""
    judged, (squares_title, loss_title), loss = _judged_in_words(held_out, rows), task.error_titles, task.loss
    lines = [f"Every choice was judged {judged}."]
    lines.append(f"Settings tried on small forests ({squares_title}), best first:")
    for screened in outcome.screened:
        lines.append(f"  {loss.figure(screened.error, unit):<10.4g} {settings_in_words(screened.settings)}")
    lines.append(f"Parts tried ({loss_title} of each on its own):")
    for part, own in outcome.losses.items():
        lines.append(f"  {loss.figure(own, unit):<10.4g} {_part_in_words(part, outcome.weights.get(part))}")
    if not loss.is_quadratic:
        fitted = f"The weights and an intercept were fitted by {loss_title}"
        lines.append(f"{fitted}, to calibrate the probabilities.")
    if held_out.kind == "latest rows":
        return "\n".join([*lines, f"The kept parts were then grown again on all {len(rows):,} rows."])
    error = loss.figure(rows.scored.loss(outcome.scores), unit)
    weighted = "" if rows.data.weights is None else ", weighted,"
    return "\n".join([*lines, f"{loss_title[0].upper()}{loss_title[1:]}{weighted} {judged}: {error:.5g}"])


def _judged_in_words(held_out: HeldOut, rows: SearchData) -> str:
    if held_out.kind == "latest rows":
        return f"on the latest {len(held_out.rows):,} rows"
    whole = "" if rows.data.groups is None else f", drawing the {rows.n_units:,} groups whole"
    return f"out of bag{whole}"


def _part_in_words(part: Part, weight: float | None) -> str:
    verdict = f"Kept, with weight {weight:.3g}." if weight else "Left out: it did not help the blend."
    return f"{_NAMES[part.term.role]}: {part.recipe.words()}. {verdict}"
