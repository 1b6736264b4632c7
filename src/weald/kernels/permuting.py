"""Routes rows whose features are shuffled, one group at a time.

A row keeps to its own path until a donor's value first sends it the other way. So the path is walked once
for all the groups and donors, and only what lies beyond each such node is walked again, as a trip.
"""

from weald.kernels.fetching import load_each, load_nodes
from weald.kernels.lanes import (
    LANES,
    count_true,
    counting_from,
    greater,
    halved,
    lane,
    load,
    packed,
    splat,
    store,
    where,
)
from weald.kernels.layouts.permuting import BLOCK, MOST_TRIPS, Shuffle
from weald.kernels.layouts.trees import Node, TreeView
from weald.kernels.lowering import compiled, inlined
from weald.kernels.routing import goes_left, rank_levels, read_levels
from weald.kernels.structs import Floats, Span

_LEVELS_AT_A_TIME = 3


@inlined
def _go_down_a_level(job: Shuffle, nodes: Span[Node], n_moving: int) -> None:
    """As in `routing`, except that each trip reads its group's cells from the donor's seat."""
    at, seats, taken, numbers, tests, offsets = (
        job.at,
        job.seats,
        job.taken,
        job.numbers,
        job.tests,
        job.offsets,
    )
    tile, groups, feature_step, own = job.walk.tile, job.groups, job.walk.feature_step, -1 << job.shift
    for place in range(0, n_moving, LANES):
        number, left, test = load_nodes(nodes, at[place:])
        store(numbers, place, number)
        store(at, place, left + left)
        store(tests, place, test)
        store(offsets, place, halved(test))
    for place in range(0, n_moving, LANES):
        seat = load(seats, place)
        seat = where(load_each(groups, offsets[place:]) == load(taken, place), seat, seat & own)
        store(offsets, place, seat + greater(load(offsets, place) - 1, 0) * feature_step)
    for place in range(0, n_moving, LANES):
        test, left = load(tests, place), load(at, place)
        stays = (test == 0) | goes_left(load(numbers, place), test, load_each(tile, offsets[place:]))
        store(at, place, where(stays, left, left + 2))


@compiled
def _finish_trips(job: Shuffle, nodes: Span[Node], count: int) -> None:
    at, seats, taken, numbers, tests, n_moving = job.at, job.seats, job.taken, job.numbers, job.tests, count
    arrived_seats, arrived_taken, arrived_numbers = job.arrived_seats, job.arrived_taken, job.arrived_numbers
    while n_moving:
        store(at, n_moving, 0)  # Spare lanes need a real node and seat.
        store(seats, n_moving, 0)
        for _ in range(_LEVELS_AT_A_TIME):
            _go_down_a_level(job, nodes, n_moving)
        kept, n_arrived = 0, count - n_moving
        for place in range(0, n_moving, LANES):
            inside, seat, group = counting_from(place) < n_moving, load(seats, place), load(taken, place)
            moving = inside & (load(tests, place) != 0)
            arrived = inside ^ moving
            store(arrived_seats, n_arrived, packed(seat, arrived))
            store(arrived_taken, n_arrived, packed(group, arrived))
            store(arrived_numbers, n_arrived, packed(load(numbers, place), arrived))
            store(at, kept, packed(load(at, place), moving))
            store(seats, kept, packed(seat, moving))
            store(taken, kept, packed(group, moving))
            n_arrived, kept = n_arrived + count_true(arrived), kept + count_true(moving)
        n_moving = kept


@inlined
def _score_own_leaves(job: Shuffle, tree: TreeView, count: int) -> None:
    width = job.walk.width
    for place in range(count):
        job.at[place], job.seats[place] = 0, job.rows[place] << job.shift
    _finish_trips(job, tree.nodes, count)
    for place in range(count):
        row, number = job.arrived_seats[place] >> job.shift, job.arrived_numbers[place]
        job.leaves[row] = number
        for output in range(width):
            value = number if width == 1 else tree.values[int(number) * width + output]
            job.scores[row * width + output] += job.scales[row] * value


@inlined
def _add_difference(sums: Floats, new: Floats, old: Floats, scale: float, width: int) -> None:
    for output in range(0, width - LANES + 1, LANES):
        store(sums, output, load(sums, output) + scale * (load(new, output) - load(old, output)))
    for output in range(width & -LANES, width):
        sums[output] += scale * (new[output] - old[output])


@inlined
def _record_changes(job: Shuffle, values: Floats, count: int) -> None:
    seats, taken, numbers, changes = job.arrived_seats, job.arrived_taken, job.arrived_numbers, job.changes
    cell_numbers, leaves, scales, width = job.cell_numbers, job.leaves, job.scales, job.walk.width
    shift, n_groups, n_donors = job.shift, job.n_groups, job.n_donors
    for place in range(count):
        row = seats[place] >> shift
        cell = row * n_groups + int(taken[place])
        if not cell_numbers[cell]:
            job.cells[job.n_cells] = cell
            job.n_cells += 1
            cell_numbers[cell] = job.n_cells
        entry = (cell_numbers[cell] - 1) * n_donors + seats[place] - (row << shift) - 1
        if width == 1:
            changes[entry] += scales[row] * (numbers[place] - leaves[row])
        else:
            new, old = values[int(numbers[place]) * width :], values[int(leaves[row]) * width :]
            _add_difference(changes[entry * width :], new, old, scales[row], width)


@inlined
def _follow_own_paths(job: Shuffle, tree: TreeView, first: int, count: int) -> None:
    """Start a trip wherever a donor first leaves a row's path for a group. The donors lie in the lanes."""
    rows, current, groups, parted, at, seats, taken = (
        job.rows,
        job.nodes,
        job.groups,
        job.parted,
        job.at,
        job.seats,
        job.taken,
    )
    tile, feature_step, shift, n_groups = job.walk.tile, job.walk.feature_step, job.shift, job.n_groups
    nodes, stamp, n_donors, n_trips = tree.nodes, job.stamp, job.n_donors, 0
    while count:
        kept = 0
        for place in range(count):
            row, node = rows[place], nodes[current[place]]
            test, left, group = node.test, node.left, int(groups[node.test >> 1])
            cells = load(tile, max((test >> 1) - 1, 0) * feature_step + (row << shift))
            sides = where(goes_left(node.number, splat(test), cells), 0, 1)
            side, marks = lane(sides, 0), ((row - first) * (n_groups + 1) + group) * LANES
            donors = counting_from(0) <= (n_donors if group < n_groups else 0)
            parting = donors & (sides != side) & (load(parted, marks) != stamp)
            store(parted, marks, where(parting, stamp, load(parted, marks)))
            store(at, n_trips, 2 * (left + 1 - side))
            store(seats, n_trips, packed(counting_from(row << shift), parting))
            store(taken, n_trips, group)
            rows[kept], current[kept] = row, left + side
            n_trips, kept = n_trips + count_true(parting), kept + (test != 0)
        count = kept
        if not count or n_trips + count * n_donors > MOST_TRIPS:
            _finish_trips(job, nodes, n_trips)
            _record_changes(job, tree.values, n_trips)
            n_trips = 0


@compiled
def shuffle(job: Shuffle) -> None:
    walk = job.walk
    read_levels(walk)
    for index in range(len(walk.trees)):
        tree = walk.trees[index]
        for first in range(0, job.n_rows, BLOCK):
            last, count = min(first + BLOCK, job.n_rows), 0
            rank_levels(walk, tree, first << job.shift, (last - first) << job.shift)
            for row in range(first, last):
                job.rows[count], job.nodes[count] = row, 0
                count += not (len(job.skipped) and job.skipped[index * job.n_rows + row])
            job.stamp += 1
            _score_own_leaves(job, tree, count)
            _follow_own_paths(job, tree, first, count)
