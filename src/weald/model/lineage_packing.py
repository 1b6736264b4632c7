"""Reads a `Lineage` from a model file. Kernels redraw bags from it, so every size is checked."""

import numpy as np

from weald.forest.settings import Sampling
from weald.limits import MAX_ROWS
from weald.model.lineage import Lineage, LinearFolds
from weald.model.model import Model
from weald.model.packing import Entry


def read_lineage(entry: Entry, model: Model) -> Lineage:
    """The model's linear term must have been read."""
    n_rows = entry["n_rows"].whole(1, MAX_ROWS)
    samplings = tuple(_read_sampling(item, n_rows) for item in entry["samplings"].items())
    entry.require(len(samplings) in (0, len(model.forests)), "does not have a sampling for each forest")
    folds = None if entry["linear_folds"].value is None else _read_folds(entry["linear_folds"], n_rows, model)
    return Lineage(
        n_rows, entry["rows_digest"].of_type(str), entry["seeds_digest"].of_type(str), samplings, folds
    )


def _read_sampling(entry: Entry, n_rows: int) -> Sampling:
    groups = None if entry["groups"].value is None else entry["groups"].indices(n_rows, n_rows)
    n_units = n_rows if groups is None else int(groups.max()) + 1
    chances = None if entry["chances"].value is None else entry["chances"].floats(n_units)
    entry.require(chances is None or (chances.min() >= 0 and chances.any()), "has impossible chances")
    replace = entry["replace"].of_type(bool)
    draws = entry["draws"].whole(0, 2**31 - 1 if replace else n_units)
    return Sampling(entry["n_rows"].whole(n_rows, n_rows), draws, replace, chances, groups)


def _read_folds(entry: Entry, n_rows: int, model: Model) -> LinearFolds:
    entry.require(model.linear, "belongs to no linear term")
    assert model.linear
    slopes = entry["slopes"].floats(None, *model.linear.slopes.shape)
    effects = entry["effects"].floats(len(slopes), *model.linear.effects.shape)
    folds = entry["folds"].indices(min(len(slopes), n_rows), n_rows)
    return LinearFolds(folds.astype(np.int32), slopes, effects)
