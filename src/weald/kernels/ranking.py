"""Values to ranks. A column with few values is hashed, so that only those are sorted."""

from typing import Any

import numpy as np

from weald.jit.cross_lane import prefetch
from weald.jit.lowering import bits_of, exported, float_of, inlined, write_narrow
from weald.jit.structs import Ints, Longs
from weald.kernels.layouts.ranking_jobs import DIGIT_BITS, MANY, Numbering, Ranking, RankLookup

_LOW_BITS = 2**63 - 1
_MISSING = -_LOW_BITS + 2**32 - 2  # Below minus infinity, and it ends in ones as negative numbers' keys do.
_HASH = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 64  # Rows that stay in the cache while each column takes its turn.


@inlined
def _number_chunk(job: Numbering, cells: Any, cell_bytes: int, column: int, first: int) -> None:
    row_bytes = job.row_step * cell_bytes
    most, count, row_step = job.most, job.n_distinct[column], job.row_step
    slots, distinct = job.slots[4 * most * column :], job.distinct[most * column :]
    places, cells, mask = job.places[job.n_rows * column :], cells[job.column_step * column :], 4 * most - 1
    for row in range(first, min(first + _CHUNK, job.n_rows)):
        prefetch(cells, (row + _CHUNK) * row_bytes)
        bits = bits_of(cells[row * row_step])
        slot = int(np.int64((np.uint64(bits ^ (bits >> 32)) * _HASH) >> np.uint64(48))) & mask
        while not slots[slot] or bits_of(distinct[slots[slot] - 1]) != bits:
            if slots[slot]:
                slot = (slot + 1) & mask
            elif count == most:
                job.n_distinct[column] = MANY
                return
            else:
                distinct[count], slots[slot] = float_of(bits), count + 1
                count += 1
        places[row] = slots[slot] - 1
    job.n_distinct[column] = count


@exported
def number_values(job: Numbering) -> None:
    for chunk in range((job.n_rows + _CHUNK - 1) // _CHUNK):
        for column in range(len(job.n_distinct)):
            if job.n_distinct[column] == MANY:
                continue
            if len(job.singles):
                _number_chunk(job, job.singles, 4, column, chunk * _CHUNK)
            else:
                _number_chunk(job, job.cells, 8, column, chunk * _CHUNK)


@exported
def look_up_ranks(job: RankLookup) -> None:
    n_rows, ranks, width = job.numbering.n_rows, job.ranks, len(job.ranks_of_places) // len(job.columns)
    for index in range(len(job.columns)):
        places = job.numbering.places[job.columns[index] * n_rows :]
        table, size_shift = job.ranks_of_places[index * width :], job.size_shifts[index]
        for row in range(n_rows):
            write_narrow(ranks, size_shift, row, table[places[row]])
        ranks = ranks[n_rows << size_shift :]


@inlined
def _flipped(bits: int) -> int:
    """Between a double's bits and a whole number that sorts as the double does, either way."""
    return bits ^ ((bits >> 63) & _LOW_BITS)


@inlined
def _sort_by_digit(source: Longs, target: Longs, counts: Ints, shift: int, n_bits: int) -> None:
    mask = (1 << n_bits) - 1
    sign = 1 << (n_bits - 1) if shift + n_bits == 64 else 0
    for digit in range(mask + 1):
        counts[digit] = 0
    for place in range(len(source)):
        counts[source[place] >> shift & mask] += 1
    before = 0
    for digit in range(mask + 1):
        counts[digit ^ sign], before = before, before + counts[digit ^ sign]
    for place in range(len(source)):
        entry = source[place]
        at = counts[entry >> shift & mask]
        target[at], counts[entry >> shift & mask] = entry, at + 1


@inlined
def _radix_sort(job: Ranking, order: Longs, telling_bits: int) -> None:
    """Sort by the bits from the lowest that is set in `telling_bits` to the highest."""
    low, high, source, target = 0, 64, order, job.spare[: len(order)]
    while low < 64 and not telling_bits >> low & 1:
        low += 1
    while high > low and not telling_bits >> (high - 1) & 1:
        high -= 1
    n_passes = (high - low + DIGIT_BITS - 1) // DIGIT_BITS
    for done in range(n_passes):
        n_bits = (high - low) // (n_passes - done)
        _sort_by_digit(source, target, job.digit_counts, low, n_bits)
        low, source, target = low + n_bits, target, source
    if n_passes & 1:
        for place in range(len(order)):
            order[place] = source[place]


@exported
def list_keys(job: Ranking) -> None:
    """Fill `keys` and `order`, and sort the latter if there are `digit_counts`."""
    n_rows, front = job.n_rows, ~job.row_mask
    for column in range(len(job.n_values)):
        keys, order = job.keys[column * n_rows :], job.order[column * n_rows : (column + 1) * n_rows]
        differing = used = 0
        for row in range(n_rows):
            value = float_of(keys[row]) + 0.0  # Minus zero is zero.
            key = _flipped(bits_of(value)) if value == value else _MISSING
            keys[row], order[row] = key, key & front | row
            differing, used = differing | key ^ keys[0], used | bits_of(value)
        job.are_cut_short |= used & job.row_mask != 0
        if len(job.digit_counts):
            # Negative numbers' keys end in ones where the others' end in zeros, which tells nothing new.
            _radix_sort(job, order, differing & front & (used | -used))


@exported
def assign_ranks(job: Ranking) -> None:
    n_rows, row_mask, values, in_order = job.n_rows, job.row_mask, job.values, True
    for column in range(len(job.n_values)):
        first = column * n_rows
        keys, order, ranks = job.keys[first:], job.order[first:], job.ranks[first:]
        rank, previous = 0, keys[order[0] & row_mask]
        job.has_missing[column] = previous == _MISSING
        for place in range(n_rows):
            row = order[place] & row_mask
            key = keys[row] if job.are_cut_short else order[place] & ~row_mask | order[place] >> 63 & row_mask
            rank, in_order, previous = rank + (key != previous), in_order & (key >= previous), key
            ranks[row], values[rank] = rank, float_of(_flipped(key))
        job.n_values[column], values = rank + 1, values[rank + 1 :]
    job.in_order = in_order
