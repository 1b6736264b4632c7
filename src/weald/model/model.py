"""The one fitted form: link(intercept + linear term + forest terms), over one schema."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from weald.forest.forest import Forest
from weald.forest.leaf_rows import LeafRows
from weald.model.drift import Drift
from weald.model.fingerprint import Fingerprint
from weald.model.linear import LinearTerm
from weald.model.record import FitRecord
from weald.model.terms import BaggedTerm, ForestTerm
from weald.model.timeline import Timeline
from weald.model.uncertainty import Intervals, Sets
from weald.tables.features import Features, shape_of
from weald.tables.schema import Schema
from weald.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Model:
    """A plain forest is one bagged term of weight 1. A blank model, which a fit fills in, has no terms."""

    schema: Schema
    task: Task
    terms: tuple[ForestTerm, ...] = ()
    linear: LinearTerm | None = None
    intercept: np.ndarray | None = None  # (width,)
    uncertainty: tuple[Intervals | Sets, ...] | None = None  # One for each target.
    leaf_rows: LeafRows | None = None  # Of the only forest, for quantiles.
    fingerprint: Fingerprint | None = None
    timeline: Timeline | None = None
    drift: Drift | None = None
    record: FitRecord = field(default_factory=FitRecord)
    notes: dict[str, Any] = field(default_factory=dict)  # JSON that the front doors keep with the model.

    @property
    def forest(self) -> Forest:
        """That of a plain forest."""
        return self.terms[0].forest

    @property
    def n_trees(self) -> int:
        return sum(len(term.forest.trees) for term in self.terms)

    def fingerprinted(self, features: Features, truth: np.ndarray, ranges: np.ndarray | None = None) -> Model:
        n_nodes = sum(len(tree.nodes) for term in self.terms for tree in term.forest.trees)
        return replace(self, fingerprint=Fingerprint.of(features, truth, n_nodes, ranges))

    def was_fitted_on(self, features: Features) -> bool:
        return self.fingerprint is not None and self.fingerprint.matches(features)

    def with_term(self, term: BaggedTerm) -> Model:
        """A plain forest with other trees, and without what was learned about the present ones."""
        record = replace(self.record, errors=[], importances={}, importance_measure=None)
        return Model(
            self.schema, self.task, (term,), fingerprint=self.fingerprint, record=record, notes=self.notes
        )

    def with_record(self, **changes: Any) -> Model:
        return replace(self, record=replace(self.record, **changes))

    def first(self, share: float) -> Model:
        """The model when only this share of each forest had been grown."""
        return replace(self, terms=tuple(term.first(share) for term in self.terms))

    def score(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Before the link: (rows, width)."""
        scores = self.intercept
        for term in self.terms:
            own, weight = term.forest.predict(features, n_jobs), term.mean_weight
            own = own if weight == 1.0 else weight * own
            scores = own if scores is None else scores + own
        assert scores is not None
        return scores if self.linear is None else scores + self.linear.score(features)

    def score_held_out(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """The training rows' scores, each from what was fitted without it. NaN if a whole forest saw it."""
        parts = [term.score_held_out(features, n_jobs) for term in self.terms]
        if self.linear:
            parts.append(self.linear.score_held_out(features))
        return sum(parts[1:], parts[0] if self.intercept is None else self.intercept + parts[0])

    def predict(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Numbers in the target's own units, or labels."""
        return self.task.predict(self.score(features, n_jobs))

    def estimates(self, features: Features, n_jobs: int | None = None) -> list[np.ndarray]:
        """For each target, numbers or (rows, classes) of probabilities."""
        return self.task.estimates(self.score(features, n_jobs))

    def intervals(
        self, features: Features, scores: np.ndarray, coverage: float, n_jobs: int | None = None
    ) -> np.ndarray:
        """Around these rows' scores, in the target's units: (rows, 2), or (rows, targets, 2)."""
        pairs, when = (
            zip(self._calibrated(Intervals), scores.T, strict=True),
            (self.widening(features), bool(self.drift)),
        )
        bounds = [self.task.link(part.around(features, own, coverage, *when, n_jobs)) for part, own in pairs]
        return np.stack(bounds, axis=1) if len(bounds) > 1 else bounds[0]

    def sets(
        self, features: Features, scores: np.ndarray, coverage: float, per_class: bool = False
    ) -> list[np.ndarray]:
        """For each target, whether each class is in each row's set: (rows, classes)."""
        pairs = zip(self._calibrated(Sets), self.task.estimates(scores), strict=True)
        when = self.widening(features), bool(self.drift)
        return [part.among(probabilities, coverage, *when, per_class) for part, probabilities in pairs]

    def widening(self, features: Features) -> np.ndarray:
        """As `Timeline.widening`. Once true values have arrived, no row counts as inside the period."""
        if self.timeline:
            return self.timeline.widening(features, are_later=bool(self.drift))
        return np.full(shape_of(features)[0], 1.0 if self.drift else 0.0)

    def far_values(self, features: Features) -> tuple[int, dict[str, int]]:
        """How many rows have a number far outside the training range, and how many each column has."""
        schema, clock = self.schema, self.timeline and self.timeline.clock
        found = {}
        for feature, rows in self.fingerprint.far_cells(features) if self.fingerprint else ():
            column = schema.column(schema.sources[feature])
            if column.kind == "number" and not (clock and feature in clock.features):  # Time moves on.
                found[column.name] = rows
        n_rows = len(np.unique(np.concatenate(list(found.values())))) if found else 0
        return n_rows, {name: len(rows) for name, rows in found.items()}

    def quantiles(self, features: Features, shares: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """A quantile forest's quantiles, in the target's units: (rows, shares)."""
        if self.leaf_rows is None:
            raise ValueError(
                "This model does not know the training rows in its leaves, which quantiles need. Fit a "
                "QuantileForestRegressor, and do not merge or replace its trees afterwards."
            )
        found = self.leaf_rows.quantiles(self.forest, features, shares, n_jobs)
        return self.task.link(self.with_bias(found))

    def with_bias(self, scores: np.ndarray) -> np.ndarray:
        """Scores of a plain forest's trees, with what `update` has added since."""
        return scores if self.intercept is None else scores + self.intercept

    def can_cover(self, coverage: float) -> bool:
        """Whether enough rows were held out to calibrate intervals or sets for it."""
        parts = self.uncertainty
        return parts is not None and all(part.overall.reaches(coverage) for part in parts)

    def _calibrated[Region: (Intervals, Sets)](self, kind: type[Region]) -> list[Region]:
        if self.uncertainty is None:
            raise ValueError(
                f"This model has no {kind.__name__.lower()}: they are calibrated on rows that its trees "
                "did not see. Fit it on several rows with oob_score=True, which needs bootstrap=True, and do "
                "not merge or replace its trees afterwards."
            )
        return [part for part in self.uncertainty if isinstance(part, kind)]

    def importances(self, n_jobs: int | None = None) -> np.ndarray:
        """Each of the user's columns' share of the decrease in impurity."""
        shares = sum(abs(term.weight) * term.forest.importances(n_jobs) for term in self.terms)
        by_column = np.bincount(self.schema.sources, shares, self.schema.n_columns)
        return by_column / (by_column.sum() or 1.0)

    def difference_from(self, other: Model) -> str | None:
        """What keeps the leaves of two plain forests from being averaged, if anything does."""
        differs = self.forest.criterion != other.forest.criterion
        return self.task.difference_from(other.task) or ("criterion" if differs else None)
