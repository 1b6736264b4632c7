"""`weald.dask.fit`: choosing between the whole table on every worker and a sample for every tree."""

import logging
import math
from numbers import Integral
from typing import Any

import dask
from distributed import Client, default_client

from weald.dask import sampled, whole_table
from weald.dask.capacity import Capacity, workers_of
from weald.dask.first_pass import size_of, take_survey
from weald.dask.partitions import Partitions, of_collections, of_memory
from weald.dask.scheduling import ClusterWork
from weald.estimators.plain import PlainForest
from weald.training.bagging_recipe import BaggingRecipe
from weald.training.recipe import Fit

_PARTITION_SHARE = 0.1  # Of what a worker can hold, when a table in memory has to be cut up.


def fit[Fitted](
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
    if not isinstance(estimator, PlainForest):
        raise TypeError(
            f"weald.dask.fit spreads the independent trees of one of weald's plain forests, and "
            f"{type(estimator).__name__} is not one. Use a RandomForest or ExtraTrees estimator. An "
            "AutoForest can be fitted on one machine, and then given to weald.dask.predict."
        )
    limit = max_rows_per_tree
    if limit is not None and (not isinstance(limit, Integral) or limit < 2):
        raise ValueError(f"max_rows_per_tree must be an int of at least 2, or None. Got {limit!r} instead.")
    recipe, most_rows = estimator.recipe(), limit and int(limit)
    with ClusterWork(client_or_current(client), recipe.verbose) as work:
        if dask.is_dask_collection(X):
            partitions = of_collections(work, X, y, sample_weight)
            fitted = fit_partitions(work, recipe, partitions, sample_weight is not None, most_rows)
        elif dask.is_dask_collection(y):
            raise ValueError("y is a Dask collection but X is in memory. Pass y.compute().")
        else:
            fitted = _fit_in_memory(work, recipe, X, y, sample_weight, most_rows)
    adopt(estimator, fitted)
    return estimator


def adopt(estimator: PlainForest, fitted: Fit) -> None:
    """A sampled fit's notes also get the score, which is the estimator's to define."""
    if note := fitted.model.notes.get("dask"):
        score = float(estimator.held_out_score(fitted))
        note["held_out_score"] = score if math.isfinite(score) else None
    estimator.adopt(fitted)


def client_or_current(client: Client | None) -> Client:
    try:
        return client or default_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one with distributed.Client(), or pass yours as `client`."
        ) from None


def _fit_in_memory(
    work: ClusterWork, recipe: BaggingRecipe, X: Any, y: Any, weights: Any, most_rows: int | None
) -> Fit:
    """The client holds the rows, so it could hold the forest: only the table has to fit a worker."""
    job = recipe.prepare(*recipe.reader.read(X, y, weights))
    n_rows, (n_bytes, n_cells) = job.data.n_rows, size_of(job.data.features)
    row_bytes = (n_bytes + 2 * job.targets.values.nbytes) / n_rows
    capacity = Capacity(workers_of(work.client), row_bytes, n_cells / n_rows, job.targets)
    if n_rows <= (most_rows or capacity.whole_table):
        return whole_table.fit_in_memory(work, capacity.workers, recipe, job)
    del job
    partitions = of_memory(work, X, y, weights, n_rows, math.ceil(_PARTITION_SHARE * capacity.whole_table))
    return fit_partitions(work, recipe, partitions, weights is not None, most_rows)


def fit_partitions(
    work: ClusterWork, recipe: BaggingRecipe, partitions: Partitions, weighted: bool, most_rows: int | None
) -> Fit:
    survey, examples = take_survey(work, partitions, recipe.reader)
    n_rows, targets = survey.n_rows, survey.blank.task.targets(examples.truth)
    capacity = Capacity(workers_of(work.client), survey.row_bytes, survey.row_cells, targets)
    settings = recipe.settings_for(survey.blank, n_rows)
    for_forest = capacity.for_forest(survey.blank.task, settings, recipe.n_trees)
    is_held = n_rows <= capacity.whole_table and sampled.bag_of(recipe, n_rows)[1] <= for_forest
    if n_rows <= most_rows if most_rows else is_held:
        return whole_table.fit_partitions(work, capacity.workers, recipe, partitions, survey)
    if recipe.keeps_leaf_rows or recipe.earlier:
        who, instead = "A warm start", "set warm_start=False"
        if recipe.keeps_leaf_rows:
            who, instead = "QuantileForestRegressor", "use RandomForestRegressor and predict_interval"
        raise ValueError(
            f"{who} needs all {n_rows:,} rows on one worker, which is more than max_rows_per_tree or the "
            f"workers' memory allows. Raise that limit, or {instead}."
        )
    limit = most_rows or min(capacity.own_table, for_forest)
    draw = sampled.plan_draw(recipe, survey, examples, limit, weighted)
    message = f"Each tree draws {draw.rows_per_tree:,} of the {n_rows:,} rows"
    if not most_rows and draw.rows_per_tree == limit:
        message += ", which is what a worker can hold"
        message += ". Fewer trees or larger leaves would allow more" if limit == for_forest else ""
    # With no logging set up, Python shows warnings alone. A number that the user chose needs none.
    level = logging.INFO if most_rows and not recipe.verbose else logging.WARNING
    logging.getLogger("weald").log(level, f"{message}. {draw.held_out.sum():,} rows are held out.")
    return sampled.fit_samples(work, capacity, recipe, partitions, draw)
