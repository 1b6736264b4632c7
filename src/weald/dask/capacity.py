"""How many rows and trees a worker can hold.

The answers follow from the workers' limits and not from their present use, so that a seed gives the same
forest each time.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from distributed import Client
from distributed.system import MEMORY_LIMIT

from weald.forest.settings import Settings, Targets
from weald.limits import MAX_ROWS
from weald.tasks.task import Task

_USABLE_SHARE = 0.7  # Of its limit. Above this a worker spills to disk, and soon after it pauses.
_IDLE_BYTES = 300e6  # Python with Dask, pandas and scikit-learn, and the buffers of a Parquet reader.
_RANK_BYTES = 12  # For each cell: its rank, and its entry among the column's distinct values.
_GROWER_BYTES = 160  # For each row, with 40 more for each target.
_LEAF_BYTES = 42  # Two nodes, and the leaf's statistics.


class Workers(NamedTuple):
    threads: dict[str, int]  # By address.
    room: float  # The bytes that the worst placed of them has for data.
    room_per_thread: float


def workers_of(client: Client) -> Workers:
    """A worker without a memory limit is taken to have as much as this machine."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        logging.getLogger("weald").info("Waiting for a worker to join the cluster.")
        client.wait_for_workers(1)
    threads = {address: worker["nthreads"] for address, worker in workers.items()}
    limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers.values()]
    rooms = [max(_USABLE_SHARE * limit - _IDLE_BYTES, limit / 10) for limit in limits]
    shares = [room / count for room, count in zip(rooms, threads.values(), strict=True)]
    return Workers(threads, min(rooms), min(shares))


@dataclass(frozen=True)
class Capacity:
    workers: Workers
    row_bytes: float
    row_cells: float
    targets: Targets

    @property
    def _table_bytes(self) -> float:
        return self.row_bytes + _RANK_BYTES * self.row_cells

    @property
    def _grower_bytes(self) -> float:
        return _GROWER_BYTES + 40 * (1 if len(self.targets.values) == 1 else self.targets.width)

    @property
    def whole_table(self) -> int:
        """The rows of one table that all of a worker's threads share. It is there twice as it arrives."""
        shared = (self.row_bytes + self._table_bytes) / self.workers.room
        return _count(1 / (shared + self._grower_bytes / self.workers.room_per_thread))

    @property
    def own_table(self) -> int:
        """The rows of a table for each thread. The other half of the room is for samples that wait."""
        return _count(self.workers.room_per_thread / 2 / (self._table_bytes + self._grower_bytes))

    def for_forest(self, task: Task, settings: Settings, n_trees: int) -> int:
        """The rows a tree at which the whole forest, even on pure noise, still fits a worker to predict."""
        most_leaves = min(settings.max_leaves or MAX_ROWS, 2 ** min(settings.max_depth or 31, 31))
        pure_leaves = task.pure_leaves_per_row if settings.min_leaf == 1 and most_leaves >= MAX_ROWS else None
        leaf_bytes = _LEAF_BYTES + (0 if pure_leaves or task.width == 1 else 8 * task.width)
        leaves = self.workers.room / 2 / n_trees / leaf_bytes
        if leaves >= most_leaves:
            return MAX_ROWS
        return _count(leaves / (pure_leaves or 1 / settings.min_leaf))

    def waiting_trees(self, rows_per_tree: int) -> int:
        """For how many trees a worker takes rows in one pass. It holds them as drawn and as received."""
        return int(self.workers.room / 4 / (rows_per_tree * self.row_bytes))


def _count(rows: float) -> int:
    return max(1, min(int(rows), MAX_ROWS))
