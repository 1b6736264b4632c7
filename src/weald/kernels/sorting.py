"""Searching and sorting small whole numbers without unpredictable branches."""

from typing import Any

from weald.jit.lowering import bit_count, compiled, inlined
from weald.jit.structs import Ints
from weald.kernels.layouts.growing import SortScratch


@inlined
def last_at_most(ascending: Any, first: int, count: int, limit: float) -> int:
    """The index of the last of `count` items from `first` that is at most `limit`; `first` if none is."""
    while count > 1:
        half = count >> 1
        first += half * (ascending[first + half] <= limit)
        count -= half
    return first


@compiled
def renumber(sorter: SortScratch, keys: Ints, size: int, low: int, high: int) -> int:
    """Number the distinct keys in order, into `local` and `distinct`, and return how many there are.

    A key's number is the count of lower bits set in a bitmap of the keys. Where that bitmap would have
    more words than there are keys, the leading bits are numbered first and six more join each round.
    """
    local, bitmap, before = sorter.local, sorter.bitmap, sorter.before
    shift = 0
    while (high - low) >> shift >= 64 * size:
        shift += 1
    for j in range(size):
        local[j] = (keys[j] - low) >> shift
    n_words = ((high - low) >> shift >> 6) + 1
    while True:
        for j in range(size):
            bitmap[local[j] >> 6] |= 1 << (local[j] & 63)
        count = 0
        for word in range(n_words):
            before[word] = count
            count += bit_count(bitmap[word])
        step = min(shift, 6)
        shift -= step
        for j in range(size):
            word = local[j] >> 6
            number = before[word] + bit_count(bitmap[word] & ~(-1 << (local[j] & 63)))
            local[j] = (number << step) | (((keys[j] - low) >> shift) & ((1 << step) - 1))
        for word in range(n_words):
            bitmap[word] = 0
        if step == 0:
            break
        n_words = (count << step >> 6) + 1
    distinct = sorter.distinct
    for j in range(size):
        distinct[local[j]] = keys[j]
    return count


@compiled
def sort_numbered(sorter: SortScratch, size: int, count: int) -> None:
    """After `renumber`, fill `order` with the keys' indices from lowest to highest."""
    local, starts, order = sorter.local, sorter.starts, sorter.order
    for number in range(count + 1):
        starts[number] = 0
    for j in range(size):
        starts[local[j] + 1] += 1
    for number in range(count):
        starts[number + 1] += starts[number]
    for j in range(size):
        order[starts[local[j]]] = j
        starts[local[j]] += 1


@inlined
def sort_stably(sorter: SortScratch, keys: Ints, size: int, low: int, high: int) -> None:
    sort_numbered(sorter, size, renumber(sorter, keys, size, low, high))
