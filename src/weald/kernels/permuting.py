"""Routes rows whose features are shuffled, one group at a time.

A row keeps to its own path until a donor's value first sends it the other way. So the path is walked once
for all the groups and donors, and only what lies beyond each such node is walked again, as a detour.
"""

from weald.jit.cross_lane import count_true, lane, load_each, store_packed
from weald.jit.lanes import LANES, counting_from, greater, load, splat, store, where
from weald.jit.lowering import compiled, exported, inlined
from weald.jit.structs import Floats, Span
from weald.kernels import routing
from weald.kernels.layouts.nodes import TreeNode
from weald.kernels.layouts.walks import MOST_DETOURS, MOST_DONORS, PAIRS_PER_ROW, SHUFFLE_BLOCK, Shuffle
from weald.kernels.routing import feature_of, goes_left, is_split

_LEVELS_AT_A_TIME = 2
_DONOR_BITS = MOST_DONORS.bit_length()


@inlined
def _go_down_a_level(job: Shuffle, nodes: Span[TreeNode], n_moving: int) -> None:
    """As in `routing`, except that each detour reads its group's cells from the donor."""
    at, pairs, numbers, tests = job.detours.at, job.detours.rows, job.detours.numbers, job.detours.tests
    taken, offsets, tested = job.detours.groups, job.detours.offsets, job.tested_groups
    tile, groups, feature_step = job.walk.tile, job.groups, job.walk.feature_step
    for place in range(0, n_moving, LANES):
        store(tested, place, routing.fetch_nodes(nodes, at, numbers, tests, place))
    if not job.are_features:
        for place in range(n_moving):
            tested[place] = groups[tested[place] + 1]
    for place in range(0, n_moving, LANES):
        pair, is_taken = load(pairs, place), load(tested, place) == load(taken, place)
        row = (pair >> _DONOR_BITS) + where(is_taken, pair & MOST_DONORS, 0)
        store(offsets, place, row + greater(feature_of(load(tests, place)), 0) * feature_step)
    for place in range(0, n_moving, LANES):
        routing.step_down(load_each(tile, offsets[place:]), at, numbers, tests, place)


@compiled
def _finish_detours(job: Shuffle, nodes: Span[TreeNode], count: int) -> None:
    n_moving = count
    while n_moving:
        store(job.detours.at, n_moving, 0)  # Spare lanes need a real node and pair.
        store(job.detours.rows, n_moving, 0)
        for _ in range(_LEVELS_AT_A_TIME):
            _go_down_a_level(job, nodes, n_moving)
        n_moving = routing.set_aside_arrivals(job.detours, n_moving, count - n_moving, True)


@inlined
def _pairs_scored(job: Shuffle, index: int, row: int) -> int:
    """A bit for each of the row's pairs that this tree scores."""
    return job.voters[index * job.n_rows + row] if len(job.voters) else (2 << job.n_donors) - 2


@inlined
def _score_own_leaves(job: Shuffle, index: int, count: int) -> None:
    tree, width, detours = job.walk.trees[index], job.walk.width, job.detours
    for place in range(count):
        detours.at[place], detours.rows[place] = 0, job.rows[place] * PAIRS_PER_ROW
    _finish_detours(job, tree.nodes, count)
    for place in range(count):
        row, number = detours.arrived_rows[place] >> _DONOR_BITS, detours.arrived_numbers[place]
        job.leaves[row], scored = number, _pairs_scored(job, index, row)
        for donor in range(job.n_donors):
            entry = row * job.n_donors + donor
            scale = job.scales[entry] * (scored >> (donor + 1) & 1)
            routing.add_leaf(job.scores[entry * width :], tree.values, number, scale, width)


@inlined
def _add_difference(sums: Floats, new: Floats, old: Floats, scale: float, width: int) -> None:
    for output in range(0, width - LANES + 1, LANES):
        store(sums, output, load(sums, output) + scale * (load(new, output) - load(old, output)))
    for output in range(width & -LANES, width):
        sums[output] += scale * (new[output] - old[output])


@inlined
def _drop_unchanged(job: Shuffle, count: int) -> int:
    """Leaves of one class share their number, so many detours of a classifier end as the row itself does."""
    pairs, taken, numbers = job.detours.arrived_rows, job.detours.arrived_groups, job.detours.arrived_numbers
    leaves, kept = job.leaves, 0
    for place in range(count):
        pair, number = pairs[place], numbers[place]
        pairs[kept], taken[kept], numbers[kept] = pair, taken[place], number
        kept += number != leaves[pair >> _DONOR_BITS]
    return kept


@inlined
def _record_changes(job: Shuffle, values: Floats, count: int) -> None:
    pairs, taken, numbers = job.detours.arrived_rows, job.detours.arrived_groups, job.detours.arrived_numbers
    cell_numbers, leaves, scales, width = job.cell_numbers, job.leaves, job.scales, job.walk.width
    changes, n_groups, n_donors = job.changes, job.n_groups, job.n_donors
    for place in range(count):
        row, donor = pairs[place] >> _DONOR_BITS, (pairs[place] & MOST_DONORS) - 1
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
    """Start a detour wherever a donor first leaves a row's path for a group. The donors lie in the lanes."""
    at, pairs, taken = job.detours.at, job.detours.rows, job.detours.groups
    tile, feature_step, groups, n_groups = job.walk.tile, job.walk.feature_step, job.groups, job.n_groups
    tree, parted, stamp, bits = job.walk.trees[index], job.parted, job.stamp, load(job.bits, 0)
    rows, current, nodes, n_detours = job.rows, job.nodes, tree.nodes, 0
    while count:
        kept = 0
        for place in range(count):
            row, node = rows[place], nodes[current[place]]
            test, left, group = node.test, node.left, groups[feature_of(node.test) + 1]
            cells = load(tile, max(feature_of(test), 0) * feature_step + row)
            sides = where(goes_left(node.number, splat(test), cells), 0, 1)
            side, marks = lane(sides, 0), ((row - first) * (n_groups + 1) + group) * LANES
            scored = bits & (_pairs_scored(job, index, row) * (group < n_groups)) != 0
            parting = scored & (sides != side) & (load(parted, marks) != stamp)
            store(parted, marks, where(parting, stamp, load(parted, marks)))
            store(at, n_detours, 2 * (left + 1 - side))
            store_packed(pairs, n_detours, counting_from(row * PAIRS_PER_ROW), parting)
            store(taken, n_detours, group)
            rows[kept], current[kept] = row, left + side
            n_detours, kept = n_detours + count_true(parting), kept + is_split(test)
        count = kept
        if not count or n_detours + count * job.n_donors > MOST_DETOURS:
            _finish_detours(job, nodes, n_detours)
            _record_changes(job, tree.values, _drop_unchanged(job, n_detours))
            n_detours = 0


@exported
def shuffle(job: Shuffle) -> None:
    walk = job.walk
    routing.read_levels(walk)
    for index in range(len(walk.trees)):
        routing.rank_levels(walk, walk.trees[index])
        for first in range(0, job.n_rows, SHUFFLE_BLOCK):
            count = 0
            for row in range(first, min(first + SHUFFLE_BLOCK, job.n_rows)):
                job.rows[count], job.nodes[count] = row, 0
                count += _pairs_scored(job, index, row) != 0
            job.stamp += 1
            _score_own_leaves(job, index, count)
            _follow_own_paths(job, index, first, count)
