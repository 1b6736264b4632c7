"""`weald.dask.fit`: choosing between the whole table on every worker and a sample for every tree."""

import logging
import math
from copy import copy
from numbers import Integral
from typing import Any, TypeVar

import dask
from distributed import Client, default_client

from weald.dask import sampled, spread
from weald.dask.capacity import Capacity, workers_of
from weald.dask.partitions import Partitions, of_collections, of_memory
from weald.dask.rows import Judge
from weald.dask.survey import size_of, take_survey
from weald.dask.tasks import Tasks
from weald.estimators.base import FitOptions
from weald.estimators.parameters import check_parameters, root_seed
from weald.estimators.plain import PlainForest

Fitted = TypeVar("Fitted")

_PARTITION_SHARE = 0.1  # Of what a worker can hold, when a table in memory has to be cut up.


def fit(
    estimator: Fitted,
    X: Any,
    y: Any,
    client: Client | None = None,
    max_rows_per_tree: int | None = None,
    *,
    sample_weight: Any = None,
) -> Fitted:
    """Fit a plain forest on a cluster, and return it.

    If the rows fit on a worker, the forest is bit for bit the one that `estimator.fit` gives. Otherwise each
    tree draws its own rows from all partitions, and a few rows are held out to score the forest and
    calibrate its intervals. The fit then logs how many, and keeps the figures in `model_.notes["dask"]`.

    Parameters
    ----------
    estimator
        A random, extra-trees, subspace or quantile forest. Its `verbose` shows a progress bar.
    X, y, sample_weight
        Dask DataFrames, Series or Arrays, or anything that `estimator.fit` takes. Rows match by position.
    client
        The current one by default.
    max_rows_per_tree
        With more rows than this, trees get samples. By default, what a worker can hold: both the rows while
        it grows trees, and the finished forest while it predicts.
    """
    with Fit(estimator, client, max_rows_per_tree, FitOptions()) as work:
        if dask.is_dask_collection(X):
            work.on_partitions(of_collections(work.tasks, X, y, sample_weight), sample_weight is not None)
        elif dask.is_dask_collection(y):
            raise ValueError("y is a Dask collection but X is in memory. Pass y.compute().")
        else:
            work.in_memory(X, y, sample_weight)
    return estimator


def client_or_current(client: Client | None) -> Client:
    try:
        return client or default_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one with distributed.Client(), or pass yours as `client`."
        ) from None


class Fit:
    """Works on a copy of the estimator, so that a failed or cancelled fit loses no earlier model."""

    def __init__(self, estimator: Any, client: Client | None, most_rows: Any, options: FitOptions) -> None:
        if not isinstance(estimator, PlainForest):
            raise TypeError(
                f"weald.dask.fit spreads the independent trees of one of weald's plain forests, and "
                f"{type(estimator).__name__} is not one. Use a RandomForest or ExtraTrees estimator. An "
                "AutoForest can be fitted on one machine, and then given to weald.dask.predict."
            )
        if most_rows is not None and (not isinstance(most_rows, Integral) or int(most_rows) < 2):
            raise ValueError(
                f"max_rows_per_tree must be an int of at least 2, or None. Got {most_rows!r} instead."
            )
        check_parameters(estimator, estimator._forms)
        self.tasks = Tasks(client_or_current(client), bool(estimator.verbose))
        self._original, self._most_rows, self._options = estimator, most_rows and int(most_rows), options
        self._estimator = copy(estimator)
        self._estimator.random_state = root_seed(estimator.random_state)  # A task may have to run again.

    def __enter__(self) -> "Fit":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self.tasks.__exit__()
        if error_type is None:
            attributes = vars(self._estimator) | self._original.get_params(deep=False)
            self._original.__dict__.clear()
            self._original.__dict__.update(attributes)

    def in_memory(self, X: Any, y: Any, weights: Any) -> None:
        """The client holds the rows, so it could hold the forest: only the table has to fit a worker."""
        estimator = self._estimator
        job = estimator._prepare(self._options, *estimator._encode(X), y, weights)
        n_rows, (n_bytes, n_cells) = job.sampling.n_rows, size_of(job.features)
        row_bytes = (n_bytes + 2 * job.targets.values.nbytes) / n_rows
        capacity = Capacity(workers_of(self.tasks.client), row_bytes, n_cells / n_rows, job.targets)
        if n_rows <= (self._most_rows or capacity.whole_table):
            spread.fit_in_memory(self.tasks, capacity.workers, estimator, job)
        else:
            del job
            rows_each = math.ceil(_PARTITION_SHARE * capacity.whole_table)
            self.on_partitions(of_memory(self.tasks, X, y, weights, n_rows, rows_each), weights is not None)

    def on_partitions(self, partitions: Partitions, weighted: bool, judge: Judge | None = None) -> Any:
        """Gives what `judge` found. It needs an estimator with `oob_score`."""
        tasks, estimator, options = self.tasks, self._estimator, self._options
        survey, examples = take_survey(tasks, partitions, estimator, options.log_target)
        n_rows = survey.n_rows
        capacity = Capacity(workers_of(tasks.client), survey.row_bytes, survey.row_cells, examples.targets)
        settings = sampled.settings_for(estimator, survey.schema, examples.targets, n_rows)
        for_forest = capacity.for_forest(settings, estimator.n_estimators)
        is_held = n_rows <= capacity.whole_table and sampled.bag_of(estimator, n_rows)[1] <= for_forest
        if n_rows <= self._most_rows if self._most_rows else is_held:
            return spread.fit_partitions(
                tasks, capacity.workers, estimator, options, partitions, survey, judge
            )

        self._refuse_if_all_rows_are_needed(n_rows)
        most_rows = self._most_rows or min(capacity.own_table, for_forest)
        draw = sampled.plan_draw(estimator, options, survey, examples, most_rows, weighted)
        message = f"Each tree draws {draw.rows_per_tree:,} of the {n_rows:,} rows"
        if not self._most_rows and draw.rows_per_tree == most_rows:
            message += ", which is what a worker can hold"
            message += ". Fewer trees or larger leaves would allow more" if most_rows == for_forest else ""
        # With no logging set up, Python shows warnings alone. A number that the user chose needs none.
        level = logging.INFO if self._most_rows and not estimator.verbose else logging.WARNING
        logging.getLogger("weald").log(level, f"{message}. {draw.held_out.sum():,} rows are held out.")
        return sampled.fit_samples(
            tasks, capacity, estimator, options, partitions, draw, examples.targets, judge
        )

    def _refuse_if_all_rows_are_needed(self, n_rows: int) -> None:
        estimator = self._estimator
        keeps_rows = type(estimator)._complete is not PlainForest._complete
        if keeps_rows or estimator._earlier_model:
            who = type(estimator).__name__ if keeps_rows else "A warm start"
            instead = (
                "use RandomForestRegressor and predict_interval" if keeps_rows else "set warm_start=False"
            )
            raise ValueError(
                f"{who} needs all {n_rows:,} rows on one worker, which is more than max_rows_per_tree or the "
                f"workers' memory allows. Raise that limit, or {instead}."
            )
