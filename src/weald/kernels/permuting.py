"""Routes rows whose features are shuffled, one group at a time.

A row keeps to its own path until a donor's value first sends it the other way. So the path is walked once
for all the groups and donors, and only what lies beyond each such node is walked again, as a trip.
"""

from weald.jit.lane_moves import load_each, store_packed
from weald.jit.lanes import LANES, count_true, counting_from, greater, halved, lane, load, splat, store, where
from weald.jit.lowering import compiled, inlined
from weald.jit.structs import Floats, Span
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.routing_jobs import MOST_TRIPS, SEATS, SHUFFLE_BLOCK, Shuffle
from weald.kernels.routing import goes_left, load_nodes, rank_levels, read_levels

_LEVELS_AT_A_TIME = 2
_SEAT_BITS = SEATS.bit_length() - 1


@inlined
def _go_down_a_level(job: Shuffle, nodes: Span[TreeNode], n_moving: int) -> None:
    """As in `routing`, except that each trip reads its group's cells from the donor."""
    at, seats, taken, numbers, tests, offsets = (
        job.at,
        job.seats,
        job.taken,
        job.numbers,
        job.tests,
        job.offsets,
    )
    tile, groups, feature_step = job.walk.tile, job.groups, job.walk.feature_step
    for place in range(0, n_moving, LANES):
        number, left, test = load_nodes(nodes, at[place:])
        store(numbers, place, number)
        store(at, place, left + left)
        store(tests, place, test)
        store(offsets, place, halved(test) - 1)
    for place in range(0 if job.are_features else n_moving):
        offsets[place] = groups[offsets[place] + 1]
    for place in range(0, n_moving, LANES):
        seat, is_taken = load(seats, place), load(offsets, place) == load(taken, place)
        row = halved(halved(halved(seat))) + where(is_taken, seat & (SEATS - 1), 0)
        store(offsets, place, row + greater(halved(load(tests, place)) - 1, 0) * feature_step)
    for place in range(0, n_moving, LANES):
        test, left = load(tests, place), load(at, place)
        stays = (test == 0) | goes_left(load(numbers, place), test, load_each(tile, offsets[place:]))
        store(at, place, where(stays, left, left + 2))


@compiled
def _finish_trips(job: Shuffle, nodes: Span[TreeNode], count: int) -> None:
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
            store_packed(arrived_seats, n_arrived, seat, arrived)
            store_packed(arrived_taken, n_arrived, group, arrived)
            store_packed(arrived_numbers, n_arrived, load(numbers, place), arrived)
            store_packed(at, kept, load(at, place), moving)
            store_packed(seats, kept, seat, moving)
            store_packed(taken, kept, group, moving)
            n_arrived, kept = n_arrived + count_true(arrived), kept + count_true(moving)
        n_moving = kept


@inlined
def _seats_scored(job: Shuffle, index: int, row: int) -> int:
    """A bit for each of the row's seats that this tree scores."""
    return job.voters[index * job.n_rows + row] if len(job.voters) else (2 << job.n_donors) - 2


@inlined
def _score_own_leaves(job: Shuffle, index: int, count: int) -> None:
    tree, width = job.walk.trees[index], job.walk.width
    for place in range(count):
        job.at[place], job.seats[place] = 0, job.rows[place] * SEATS
    _finish_trips(job, tree.nodes, count)
    for place in range(count):
        row, number = job.arrived_seats[place] >> _SEAT_BITS, job.arrived_numbers[place]
        job.leaves[row], scored = number, _seats_scored(job, index, row)
        for donor in range(job.n_donors):
            pair = row * job.n_donors + donor
            scale = job.scales[pair] * (scored >> (donor + 1) & 1)
            if width == 1:
                job.scores[pair] += scale * number
            else:
                _add_scaled(job.scores[pair * width :], tree.values[int(number) * width :], scale, width)


@inlined
def _add_scaled(sums: Floats, values: Floats, scale: float, width: int) -> None:
    for output in range(0, width - LANES + 1, LANES):
        store(sums, output, load(sums, output) + scale * load(values, output))
    for output in range(width & -LANES, width):
        sums[output] += scale * values[output]


@inlined
def _add_difference(sums: Floats, new: Floats, old: Floats, scale: float, width: int) -> None:
    for output in range(0, width - LANES + 1, LANES):
        store(sums, output, load(sums, output) + scale * (load(new, output) - load(old, output)))
    for output in range(width & -LANES, width):
        sums[output] += scale * (new[output] - old[output])


@inlined
def _drop_unchanged(job: Shuffle, count: int) -> int:
    """Leaves of one class share their number, so many trips of a classifier end as the row itself does."""
    seats, taken, numbers, leaves = job.arrived_seats, job.arrived_taken, job.arrived_numbers, job.leaves
    kept = 0
    for place in range(count):
        seat, number = seats[place], numbers[place]
        seats[kept], taken[kept], numbers[kept] = seat, taken[place], number
        kept += number != leaves[seat >> _SEAT_BITS]
    return kept


@inlined
def _record_changes(job: Shuffle, values: Floats, count: int) -> None:
    seats, taken, numbers, changes = job.arrived_seats, job.arrived_taken, job.arrived_numbers, job.changes
    cell_numbers, leaves, scales, width = job.cell_numbers, job.leaves, job.scales, job.walk.width
    n_groups, n_donors = job.n_groups, job.n_donors
    for place in range(count):
        row, donor = seats[place] >> _SEAT_BITS, (seats[place] & (SEATS - 1)) - 1
        cell = row * n_groups + taken[place]
        if not cell_numbers[cell]:
            job.cells[job.n_cells] = cell
            job.n_cells += 1
            cell_numbers[cell] = job.n_cells
        entry, scale = (cell_numbers[cell] - 1) * n_donors + donor, scales[row * n_donors + donor]
        if width == 1:
            changes[entry] += scale * (numbers[place] - leaves[row])
        else:
            new, old = values[int(numbers[place]) * width :], values[int(leaves[row]) * width :]
            _add_difference(changes[entry * width :], new, old, scale, width)


@inlined
def _follow_own_paths(job: Shuffle, index: int, first: int, count: int) -> None:
    """Start a trip wherever a donor first leaves a row's path for a group. The donors lie in the lanes."""
    rows, current, at, seats, taken = job.rows, job.nodes, job.at, job.seats, job.taken
    tile, feature_step, groups, n_groups = job.walk.tile, job.walk.feature_step, job.groups, job.n_groups
    tree, parted, stamp, bits, n_trips = job.walk.trees[index], job.parted, job.stamp, load(job.bits, 0), 0
    nodes = tree.nodes
    while count:
        kept = 0
        for place in range(count):
            row, node = rows[place], nodes[current[place]]
            test, left, group = node.test, node.left, groups[node.test >> 1]
            cells = load(tile, max((test >> 1) - 1, 0) * feature_step + row)
            sides = where(goes_left(node.number, splat(test), cells), 0, 1)
            side, marks = lane(sides, 0), ((row - first) * (n_groups + 1) + group) * LANES
            scored = bits & (_seats_scored(job, index, row) * (group < n_groups)) != 0
            parting = scored & (sides != side) & (load(parted, marks) != stamp)
            store(parted, marks, where(parting, stamp, load(parted, marks)))
            store(at, n_trips, 2 * (left + 1 - side))
            store_packed(seats, n_trips, counting_from(row * SEATS), parting)
            store(taken, n_trips, group)
            rows[kept], current[kept] = row, left + side
            n_trips, kept = n_trips + count_true(parting), kept + (test != 0)
        count = kept
        if not count or n_trips + count * job.n_donors > MOST_TRIPS:
            _finish_trips(job, nodes, n_trips)
            _record_changes(job, tree.values, _drop_unchanged(job, n_trips))
            n_trips = 0


@compiled
def shuffle(job: Shuffle) -> None:
    walk = job.walk
    read_levels(walk)
    for index in range(len(walk.trees)):
        rank_levels(walk, walk.trees[index], 0, walk.n_rows)
        for first in range(0, job.n_rows, SHUFFLE_BLOCK):
            count = 0
            for row in range(first, min(first + SHUFFLE_BLOCK, job.n_rows)):
                job.rows[count], job.nodes[count] = row, 0
                count += _seats_scored(job, index, row) != 0
            job.stamp += 1
            _score_own_leaves(job, index, count)
            _follow_own_paths(job, index, first, count)
