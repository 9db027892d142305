"""A node's cheapest partners, by cost plus price, among all pairs.

The other side's k-d tree rules out most of them in float32, from the lowest price in each branch.
It works from a snapshot of the prices, which stays safe for as long as they only rise.

Functions here and in the solvers count their work, roughly in nanoseconds. Unlike a clock, the
count is the same on every run.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import integer, lean_kernel, subroutine
from matchwise.search import lanes
from matchwise.search.assignment import heap
from matchwise.search.assignment.costs import NEVER, Costs, cost_of
from matchwise.search.assignment.duals import Duals
from matchwise.search.assignment.problem import Points
from matchwise.search.neighbors.float32 import LARGEST, Singles, round_sides
from matchwise.search.neighbors.layout import Search, prepare_search
from matchwise.search.neighbors.splitting import AXIS, CHILD, PARENT, START, STOP
from matchwise.search.neighbors.tree import HIGH, LOW, column_length

_ROOM_FOR_ROUNDING = 1 + 1e-6


class Side(NamedTuple):
    """Nodes ``first`` to ``stop``, whose partners are the nodes from ``across`` on.

    Parameters
    ----------
    search
        This side's nodes as the queries, and the other side's as the pool.
    places
        Each node's place in its own side's tree.
    to_distance
        Turns a cost into the most that the distance between two rows can be, less the margin.
    lowest, excess, snapshot_lasts
        The snapshot: each branch's lowest price, each unit's excess over its leaf's as a distance,
        and the work after which it is worth taking again.
    """

    first: int
    stop: int
    across: int
    costs: Costs
    search: Search
    places: Ints
    to_distance: float
    lowest: Ints
    excess: Singles
    snapshot_lasts: int

    @property
    def nodes(self) -> Ints:
        return np.arange(self.first, self.stop)


def both_sides(problem: Points, costs: Costs) -> tuple[Side, Side]:
    """The trees rule out what ``problem`` forbids, and ``costs`` decide the rest."""
    queries, pool = round_sides(problem.queries, problem.pool)
    limits = replace(problem.limits, radius=problem.limits.radius * _ROOM_FOR_ROUNDING)
    searches = [prepare_search(queries, pool, limits), prepare_search(pool, queries, limits)]

    def side(number: int, first: int, across: int) -> Side:
        search = searches[number]
        tree = search.tree
        return Side(
            first=first,
            stop=first + len(search.roots),
            across=across,
            costs=costs,
            search=search,
            places=np.argsort(searches[1 - number].tree.order),
            to_distance=search.scale * (1 + search.relative) / costs.scale.per_distance,
            lowest=np.empty(len(tree.nodes), np.int64),
            excess=np.zeros(len(tree.order) + lanes.WIDE, np.float32),
            snapshot_lasts=30 * len(tree.order) + 100_000,
        )

    query_count = len(problem.queries)
    return side(0, first=0, across=query_count), side(1, first=query_count, across=0)


@lean_kernel
def take_snapshot(side: Side, price: Ints) -> None:
    nodes = side.search.tree.nodes
    order = side.search.tree.order
    for branch in range(len(nodes) - 1, -1, -1):
        child = nodes[branch, CHILD]
        if child:
            side.lowest[branch] = min(side.lowest[child], side.lowest[child + 1])
            continue
        lowest = NEVER
        for place in range(nodes[branch, START], nodes[branch, STOP]):
            lowest = min(lowest, price[side.across + order[place]])
        for place in range(nodes[branch, START], nodes[branch, STOP]):
            excess = (price[side.across + order[place]] - lowest) * side.to_distance
            # Understating it only rules out less, and keeps it finite in float32.
            side.excess[place] = min(excess, LARGEST)
        side.lowest[branch] = lowest


@subroutine
def renew_shortlist(side: Side, duals: Duals, node: int) -> int:
    """Return the work done."""
    partners, costs = _shortlist_room(duals, node)
    limit = -duals.floor[node]
    if duals.size[node] == len(partners):
        # The new list can be no worse than the old.
        dearest = -NEVER
        for entry, partner in enumerate(partners):
            dearest = max(dearest, costs[entry] + duals.price[partner])
        limit = min(limit, dearest + 1)
    size, bound, work = cheapest(side, duals.price, node, limit, partners, costs)
    duals.size[node] = size
    duals.bound[node] = bound
    return work


@subroutine
def cheapest(
    side: Side, price: Ints, node: int, limit: int, partners: Ints, costs: Ints
) -> tuple[int, int, int]:
    """Fill ``partners`` and ``costs`` with the best whose cost plus price is under ``limit``.

    Return their number, a bound below which there are no others, and the work done.
    """
    own = node - side.first
    dimensions = side.costs.points.shape[1]
    radius = _radius(side, node)
    found = integer(0)
    work = 0
    branch = side.search.roots[own]
    while branch >= 0:
        work += 8 + dimensions
        farthest = _farthest(side, own, branch, limit)
        if limit > side.lowest[branch] and _box_is_near(side, own, branch, min(farthest, radius)):
            if side.search.tree.nodes[branch, CHILD]:
                branch = _nearer_child(side, own, branch)
                continue
            hits = _candidates_in_leaf(side, own, branch, farthest, radius)
            work += 8 + dimensions + (16 + dimensions) * lanes.bit_count(hits)
            found, limit = _keep_cheapest(
                side, price, node, branch, hits, limit, partners, costs, found
            )
        branch = _next_branch(side, own, branch)
    _restore_costs(price, partners[:found], costs)
    return found, limit, work


@lean_kernel
def scan_for_shortlists(side: Side, duals: Duals, leaves: Ints, nodes: Ints) -> None:
    """As `renew_shortlist`, for when boxes rule out little. Each leaf is loaded only once."""
    branches = side.search.tree.nodes
    for node in nodes:
        duals.size[node] = 0
        duals.bound[node] = -duals.floor[node]
    for leaf in leaves:
        for node in nodes:
            own = node - side.first
            root = side.search.roots[own]
            limit = duals.bound[node]
            is_in_stratum = branches[root, START] <= branches[leaf, START] < branches[root, STOP]
            if not is_in_stratum or limit <= side.lowest[leaf]:
                continue
            farthest = _farthest(side, own, leaf, limit)
            hits = _candidates_in_leaf(side, own, leaf, farthest, _radius(side, node))
            if hits:
                partners, costs = _shortlist_room(duals, node)
                duals.size[node], duals.bound[node] = _keep_cheapest(
                    side, duals.price, node, leaf, hits, limit, partners, costs, duals.size[node]
                )
    for node in nodes:
        partners, costs = _shortlist_room(duals, node)
        _restore_costs(duals.price, partners[: duals.size[node]], costs)


@subroutine
def _shortlist_room(duals: Duals, node: int) -> tuple[Ints, Ints]:
    room = slice(duals.start[node], duals.start[node + 1])
    return duals.partner[room], duals.cost[room]


@subroutine
def _radius(side: Side, node: int) -> float:
    """The most that the distance between two rows can be, if their pair is allowed."""
    radius = side.costs.radii[node] * side.costs.scale.per_distance * side.to_distance
    return float((radius + side.search.margins[node - side.first]) * _ROOM_FOR_ROUNDING)


@subroutine
def _farthest(side: Side, own: int, branch: int, limit: int) -> float:
    """The most that the distance to a row of ``branch`` can be, to come under ``limit``."""
    affordable = (limit - side.lowest[branch]) * side.to_distance
    return float((affordable + side.search.margins[own]) * _ROOM_FOR_ROUNDING)


@subroutine
def _keep_cheapest(
    side: Side,
    price: Ints,
    node: int,
    leaf: int,
    hits: int,
    limit: int,
    partners: Ints,
    costs: Ints,
    found: int,
) -> tuple[int, int]:
    """Add a leaf's ``hits`` to those ``found``. Return their number and the limit, which may fall.

    Until `_restore_costs`, the two arrays are a heap whose keys are minus the cost and price.
    """
    tree = side.search.tree
    while hits:
        other = side.across + tree.order[tree.nodes[leaf, START] + lanes.lowest_bit(hits)]
        hits = lanes.without_lowest(hits)
        if price[other] >= limit:
            continue
        value = cost_of(side.costs, node, other) + price[other]
        if value >= limit:
            continue
        if found < len(partners):
            found = heap.push(costs, partners, found, -value, other)
        else:
            heap.replace_first(costs, partners, found, -value, other)
        if found == len(partners):
            limit = -costs[0]
    return found, limit


@subroutine
def _restore_costs(price: Ints, partners: Ints, costs: Ints) -> None:
    for entry, partner in enumerate(partners):
        costs[entry] = -costs[entry] - price[partner]


@subroutine
def _nearer_child(side: Side, own: int, branch: int) -> int:
    nodes = side.search.tree.nodes
    goes_right = side.search.query_rows[own, nodes[branch, AXIS]] > side.search.tree.cuts[branch]
    return int(nodes[branch, CHILD] + goes_right)


@subroutine
def _next_branch(side: Side, own: int, branch: int) -> int:
    """What follows a branch in a walk that takes nearer children first; -1 at the end."""
    nodes = side.search.tree.nodes
    while nodes[branch, PARENT] >= 0:
        parent = nodes[branch, PARENT]
        if branch == _nearer_child(side, own, parent):
            left = nodes[parent, CHILD]
            return int(left + 1 if branch == left else left)
        branch = parent
    return -1


@subroutine
def _box_is_near(side: Side, own: int, branch: int, farthest: float) -> bool:
    """Whether a branch's box is within ``farthest``, and overlaps every caliper."""
    boxes = side.search.tree.boxes
    dimensions = side.costs.points.shape[1]
    for caliper in range(len(side.search.calipers.widths)):
        column = dimensions + caliper
        low_end, high_end = _caliper_ends(side.search, own, caliper)
        if low_end > boxes[branch, HIGH, column] or high_end < boxes[branch, LOW, column]:
            return False
    square = np.float32(0)
    for column in range(dimensions):
        value = side.search.query_rows[own, column]
        gap = value - max(min(value, boxes[branch, HIGH, column]), boxes[branch, LOW, column])
        square += gap * gap
    return bool(square <= farthest * farthest)


@subroutine
def _candidates_in_leaf(side: Side, own: int, leaf: int, farthest: float, radius: float) -> int:
    """A bit for each unit of a leaf that may be allowed and, given its excess, near enough."""
    tree = side.search.tree
    dimensions = side.costs.points.shape[1]
    start = tree.nodes[leaf, START]
    offset = tree.offsets[leaf]
    length = column_length(tree.nodes[leaf, STOP] - start)
    squares = lanes.wide(0.0)
    for column in range(dimensions):
        values = lanes.load_wide(tree.blocks, offset + column * length)
        gap = lanes.minus(values, side.search.query_rows[own, column])
        squares = lanes.add_product(squares, gap, gap)
    allowed = lanes.lesser(lanes.minus(farthest, lanes.load_wide(side.excess, start)), radius)
    hits = tree.live[leaf] & lanes.at_most(0.0, allowed)
    hits &= lanes.at_most(squares, lanes.add_product(lanes.wide(0.0), allowed, allowed))
    for caliper in range(len(side.search.calipers.widths)):
        values = lanes.load_wide(tree.blocks, offset + (dimensions + caliper) * length)
        low_end, high_end = _caliper_ends(side.search, own, caliper)
        hits &= lanes.at_most(low_end, values) & lanes.at_most(values, high_end)
    return int(hits)


@subroutine
def _caliper_ends(search: Search, query: int, caliper: int) -> tuple[float, float]:
    low_column = search.tree.boxes.shape[2] + caliper
    high_column = low_column + len(search.calipers.widths)
    return search.query_rows[query, low_column], search.query_rows[query, high_column]
