"""Forests that choose their own settings."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from weald.auto.fitting import fit_auto
from weald.auto.ordering import latest_rows, read_groups, read_times
from weald.auto.rows import Rows
from weald.estimators.base import Classifier, Estimator, FitOptions, Regressor
from weald.estimators.parameters import FORMS, NONE, Form, check_columns, number, one_of, root_seed
from weald.estimators.targets import read_labels, read_numbers, read_weights, take_logs, with_class_weights
from weald.forest.settings import Targets
from weald.forest.threads import thread_count
from weald.model.calibration import Logistic
from weald.model.conformal import calibrate
from weald.model.held_out import HeldOut, Origin
from weald.model.model import Model
from weald.model.outputs import Identity, Link, Outputs
from weald.progress import progress_bar
from weald.tables.features import shape_of
from weald.tables.schema import Schema


class AutoForest(Estimator):
    _forms = FORMS | {
        "time_limit": (number(0), NONE),
        "class_weight": (one_of("balanced"), Form("a dict", lambda value: isinstance(value, dict)), NONE),
    }
    time_limit: float | None
    random_state: Any
    verbose: int
    categorical_features: Any
    held_out_: HeldOut
    origins_: tuple[Origin, ...]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Search for a good blend of forests.

        `groups` names each row's group, and groups are then held out whole. `time` holds each row's date
        or any rising number: the search is then judged on the latest rows, and its choice refitted on all.
        """
        return self.fit_with(FitOptions(groups=groups, time=time), X, y, sample_weight)

    def _fit(self, options: FitOptions, X: Any, y: Any, sample_weight: Any) -> None:
        schema, features = Schema.learn(X, self.categorical_features)
        n_rows = shape_of(features)[0]
        check_columns(schema)
        weights = read_weights(sample_weight, n_rows)
        outputs, link, targets = self._read_targets(y, weights, n_rows, options)
        if len(outputs.names) > 1:
            raise ValueError(
                f"{type(self).__name__} fits one target, but y has {len(outputs.names)} columns. "
                "Fit a model for each, or use a plain forest."
            )
        groups = None if options.groups is None else read_groups(options.groups, n_rows)
        times = None if options.time is None else read_times(options.time, n_rows)
        latest = None if times is None else latest_rows(times)
        seed, threads = root_seed(self.random_state), thread_count(self.n_jobs)
        rows = Rows(features, schema.level_counts, targets, groups, seed, threads)
        _require_rows_to_hold_out(rows, latest)
        blank = Model(schema, outputs, (), link=link)
        with progress_bar("Growing and judging trees", None, bool(self.verbose)) as progress:
            model, held_out, origins = fit_auto(
                blank, replace(rows, progress=progress), latest, self.time_limit
            )
        counted = replace(targets, weights=weights)  # Coverage is a share of rows, whatever classes weigh.
        self.model_ = calibrate(
            model, held_out, features, counted, groups=groups, times=times, n_jobs=self.n_jobs
        )
        self.held_out_, self.origins_ = held_out, origins

    def _read_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int, options: FitOptions
    ) -> tuple[Outputs, Link, Targets]:
        raise NotImplementedError

    def summary(self) -> str:
        """What the search tried, what it chose, and the error to expect."""
        return self._model.notes["summary"]


def _require_rows_to_hold_out(rows: Rows, latest: np.ndarray | None) -> None:
    counted = rows.weights > 0
    if latest is not None and not (counted & latest).any():
        raise ValueError("The latest rows all have the weight 0, so there is nothing to judge on.")
    grown = np.flatnonzero(counted if latest is None else counted & ~latest)
    n_units = len(grown if rows.groups is None else np.unique(rows.groups[grown]))
    if n_units < 2:
        unit, place = "sample" if rows.groups is None else "group", "" if latest is None else " earlier"
        raise ValueError(
            f"There is {n_units}{place} {unit} to learn from, and holding one out takes at least 2."
        )


class AutoForestRegressor(Regressor, AutoForest):
    """A blend of forests, and perhaps a linear term, each kept only if it lowers the held-out error.

    `time_limit` is in seconds. Without one, a seed always gives the same model. After fitting, `held_out_`
    has honest predictions for the training rows, and `summary()` says what was tried and chosen.
    `verbose=1` shows a progress bar.
    """

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        categorical_features: Any = None,
    ) -> None:
        self._keep(locals())

    def _read_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int, options: FitOptions
    ) -> tuple[Outputs, Link, Targets]:
        outputs, observed = read_numbers(y, n_rows)
        link: Link
        link, targets = take_logs(observed) if options.log_target else (Identity(), observed)
        return outputs, link, Targets(targets.values, weights=weights)


class AutoForestClassifier(Classifier, AutoForest):
    """The same for classes, with calibrated probabilities. See `AutoForestRegressor`.

    With `class_weight`, the probabilities are calibrated for the weighted classes.
    """

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        categorical_features: Any = None,
    ) -> None:
        self._keep(locals())

    def _read_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int, options: FitOptions
    ) -> tuple[Outputs, Link, Targets]:
        outputs, targets = read_labels(y, n_rows)
        if outputs.n_classes == (1,):
            raise ValueError(
                f"y holds only one class, {outputs.classes[0].tolist()[0]!r}. Add rows of another."
            )
        weights = with_class_weights(self.class_weight, outputs, targets, weights)
        return outputs, Logistic(), Targets(targets.values, targets.n_classes, weights)
