"""Values to ranks. NumPy sorts the keys between the two kernels."""

import numpy as np

from weald.kernels.layouts.ranking import Ranking
from weald.kernels.lowering import compiled, inlined
from weald.kernels.structs import Ints, Longs

_LOW_BITS = 2**63 - 1
_GAP = -_LOW_BITS
_HASH = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _flipped(bits: int) -> int:
    """Between a double's bits and a whole number that sorts as the double does, either way."""
    return bits ^ ((bits >> 63) & _LOW_BITS)


@compiled
def _number_by_hash(keys: Longs, ids: Ints, slots: Ints, firsts: Ints) -> int:
    """Move the distinct keys to the front and give each row its key's place, unless most are distinct."""
    mask, count = len(slots) - 1, 0
    for slot in range(len(slots)):
        slots[slot] = -1
    for row in range(len(keys)):
        key = keys[row]
        slot = int(np.int64((np.uint64(key ^ (key >> 32)) * _HASH) >> np.uint64(40))) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if 4 * count >= len(slots):
                return len(keys)
            slots[slot], ids[row], firsts[count] = row, count, row
            count += 1
        ids[row] = ids[slots[slot]]
    for place in range(count):
        keys[place] = keys[firsts[place]]
    return count


@compiled
def list_keys(job: Ranking) -> None:
    """Leave at the front of each column the keys to be sorted: only the distinct ones, if they are few."""
    n_rows, keys, numbers = job.n_rows, job.keys, job.numbers
    for at in range(len(keys)):
        numbers[at] += 0.0  # Minus zero is zero.
        keys[at] = _flipped(keys[at]) if numbers[at] == numbers[at] else _GAP
    for column in range(len(job.n_keys)):
        first = column * n_rows
        count = _number_by_hash(keys[first : first + n_rows], job.ranks[first:], job.slots, job.rank_of_key)
        job.n_keys[column] = count
        job.width = max(job.width, count)
    for column in range(len(job.n_keys)):
        for place in range(job.n_keys[column], job.width):
            keys[column * n_rows + place] = _LOW_BITS


@compiled
def assign_ranks(job: Ranking) -> None:
    n_rows, n_values = job.n_rows, 0
    for column in range(len(job.n_keys)):
        keys, numbers = job.keys[column * n_rows :], job.numbers[column * n_rows :]
        order, ranks, values = (
            job.order[column * job.width :],
            job.ranks[column * n_rows :],
            job.values[n_values:],
        )
        hashed = job.n_keys[column] < n_rows
        rank_of_key = job.rank_of_key if hashed else ranks
        rank, previous = 0, keys[order[0]]
        job.has_gaps[column] = previous == _GAP
        for place in range(job.n_keys[column]):
            at = order[place]
            rank += keys[at] != previous
            previous = keys[at]
            keys[at] = _flipped(previous)
            rank_of_key[at], values[rank] = rank, numbers[at]
        for row in range(n_rows if hashed else 0):
            ranks[row] = rank_of_key[ranks[row]]
        job.n_keys[column] = rank + 1
        n_values += rank + 1
