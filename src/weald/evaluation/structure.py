"""How a table's rows depend on each other: in groups, or through time."""

from typing import NamedTuple

import numpy as np

from weald.evaluation.copies import find_copies
from weald.evaluation.dataset import Dataset, renumbered
from weald.evaluation.time_columns import clock_of, find_clock, find_series
from weald.model.model import Model
from weald.model.record import Together
from weald.model.timeline import Clock


class RowStructure(NamedTuple):
    together: Together | None  # Why rows are held out in `groups`.
    groups: np.ndarray | None
    times: np.ndarray | None
    clock: Clock | None  # If the features hold the times.
    series: list[int]  # The features that tell a panel's series apart.


def find_structure(blank: Model, data: Dataset, unasked: bool, threads: int = 1) -> RowStructure:
    """What the user gave, and with `unasked` whatever else the table shows."""
    schema, groups, times = blank.schema, data.groups, data.times
    together: Together | None = None if groups is None else "groups"
    clock = None if times is None else clock_of(schema, data)
    if unasked and times is None and (clock := find_clock(schema, data.features)):
        times = clock.read(data.features)
        times = np.where(np.isfinite(times), times, times[np.isfinite(times)].min())  # Never tested on.
    series = [] if times is None else find_series(schema.level_counts, data._replace(times=times), clock)
    # A panel's rows resemble their own series' by nature, and later rows will be of the same series.
    may_be_near = groups is None and not series
    if unasked and (copies := find_copies(blank.task, schema.level_counts, data, may_be_near, threads)):
        joined = copies.groups if groups is None else _joined(groups, copies.groups)
        if (
            groups is None or joined.max() >= groups.max() // 2
        ):  # Groups that share rows by chance stay apart.
            together, groups = together or copies.kind, joined
    return RowStructure(together, groups, times, clock, series)


def _joined(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Rows that are together in either grouping."""
    from scipy.sparse import csgraph, csr_array

    size = ones.max() + others.max() + 2
    graph = csr_array((np.ones(len(ones)), (ones, ones.max() + 1 + others)), (size, size))
    return renumbered(csgraph.connected_components(graph, directed=False)[1][ones])
