"""The one fitted form: link(intercept + linear term + weighted forests), over one schema."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from weald.forest.forest import Forest
from weald.forest.leaf_rows import LeafRows
from weald.forest.settings import Sampling
from weald.model.lineage import Lineage
from weald.model.linear import Linear
from weald.model.outputs import Identity, Link, Outputs
from weald.model.uncertainty import Intervals, Sets
from weald.tables.features import Features
from weald.tables.schema import Schema

Part = TypeVar("Part", Intervals, Sets)


@dataclass(frozen=True, eq=False)
class Model:
    """A plain forest is the case of one forest of weight 1, and no intercept."""

    schema: Schema
    outputs: Outputs
    forests: tuple[Forest, ...]
    weights: tuple[float, ...] = (1.0,)
    intercept: np.ndarray | None = None  # (width,)
    link: Link = field(default_factory=Identity)
    notes: dict[str, Any] = field(default_factory=dict)  # JSON that the front doors keep with the model.
    linear: Linear | None = None
    uncertainty: tuple[Intervals | Sets, ...] | None = None  # One for each output.
    leaf_rows: LeafRows | None = None  # Of the only forest, for quantiles.
    lineage: Lineage | None = None

    def was_fitted_on(self, features: Features) -> bool:
        return self.lineage is not None and self.lineage.knows(features)

    @property
    def samplings(self) -> tuple[Sampling, ...]:
        """How each forest drew its bags. Empty if that is unknown."""
        return self.lineage.samplings_of(self.forests) if self.lineage else ()

    def with_forests(self, forests: tuple[Forest, ...]) -> "Model":
        """The model with other trees, and without what was learned about the present ones."""
        return replace(self, forests=forests, uncertainty=None, leaf_rows=None)

    def score(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Before the link: (rows, width)."""
        scores = self.intercept
        for weight, forest in zip(self.weights, self.forests, strict=True):
            term = forest.predict(features, n_jobs)
            term = term if weight == 1.0 else weight * term
            scores = term if scores is None else scores + term
        assert scores is not None
        return scores if self.linear is None else scores + self.linear.predict(features)

    def predict(self, features: Features, n_jobs: int | None = None) -> np.ndarray:
        """Numbers in the target's own units, or labels."""
        return self.outputs.decide(self.link(self.score(features, n_jobs)))

    def probabilities(self, features: Features, n_jobs: int | None = None) -> list[np.ndarray]:
        """For each output, (rows, classes)."""
        return self.outputs.probabilities(self.link(self.score(features, n_jobs)))

    def intervals(
        self, features: Features, scores: np.ndarray, coverage: float, n_jobs: int | None = None
    ) -> np.ndarray:
        """Around these rows' scores, in the target's units: (rows, 2), or (rows, outputs, 2)."""
        pairs = zip(self._calibrated(Intervals), scores.T, strict=True)
        bounds = [self.link(part.around(features, own, coverage, n_jobs)) for part, own in pairs]
        return np.stack(bounds, axis=1) if len(bounds) > 1 else bounds[0]

    def sets(self, scores: np.ndarray, coverage: float) -> list[np.ndarray]:
        """For each output, whether each class is in each row's set: (rows, classes)."""
        pairs = zip(self._calibrated(Sets), self.outputs.probabilities(self.link(scores)), strict=True)
        return [part.among(probabilities, coverage) for part, probabilities in pairs]

    def quantiles(self, features: Features, shares: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """A quantile forest's quantiles, in the target's units: (rows, shares)."""
        if self.leaf_rows is None:
            raise ValueError(
                "This model does not know the training rows in its leaves, which quantiles need. Fit a "
                "QuantileForestRegressor, and do not merge or replace its trees afterwards."
            )
        return self.link(self.leaf_rows.quantiles(self.forests[0], features, shares, n_jobs))

    def _calibrated(self, kind: type[Part]) -> list[Part]:
        if self.uncertainty is None:
            raise ValueError(
                f"This model has no {kind.__name__.lower()}: they are calibrated on rows that its trees "
                "did not see. Fit it on several rows with oob_score=True, which needs bootstrap=True, and do "
                "not merge or replace its trees afterwards."
            )
        return [part for part in self.uncertainty if isinstance(part, kind)]

    def importances(self, n_jobs: int | None = None) -> np.ndarray:
        """Each of the user's columns' share of the decrease in impurity."""
        pairs = zip(self.weights, self.forests, strict=True)
        shares = sum(abs(weight) * forest.importances(n_jobs) for weight, forest in pairs)
        by_column = np.bincount(self.schema.sources, shares, self.schema.n_columns)
        return by_column / (by_column.sum() or 1.0)
