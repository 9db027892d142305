"""Optimal and full matching between nodes, each put to the solver as a choice of floors."""

import numpy as np

from matchwise.arrays import Ints
from matchwise.search.assignment.costs import NEVER
from matchwise.search.assignment.duals import Duals, new_duals
from matchwise.search.assignment.network import Network, NodeMatches
from matchwise.search.assignment.pricing import Side
from matchwise.search.assignment.shortlists import reprice
from matchwise.search.assignment.solver import Progress, solve, stage
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.problem import offsets

_MOST_TIED_PARTNERS = 64
_SPARE_SUPPLY = 3


def match_nodes(network: Network, k: int, progress: Progress) -> NodeMatches:
    """As many matches as can be, up to ``k`` for each query unit, at the least cost."""
    queries, pool = (side.nodes for side in network.sides)
    # A query's first match is worth k longest paths, and each further one a path less. How that
    # worth is split between the two ends is free. This split makes the scarce side do the seeking.
    full_rounds = np.minimum(_pool_per_query(network), k)
    floor = -network.longest_path * np.concatenate([full_rounds[queries], k - full_rounds[pool]])
    capacity = np.concatenate([k * network.count[queries], network.count[pool]])
    duals = new_duals(network.count, capacity, floor, network.longest_path, len(capacity))
    return solve(network.sides, duals, progress)


def match_nodes_at_worth(
    network: Network, fewest: int, most: int, worth: float, progress: Progress
) -> NodeMatches:
    """Up to ``fewest`` matches as in `match_nodes`, and up to ``most`` if each saves ``worth``."""
    queries, pool = (side.nodes for side in network.sides)
    step = network.longest_path
    ceiling = -int(min(worth * network.costs.scale.per_distance, step))
    floor = np.concatenate([np.full(len(queries), ceiling - fewest * step), np.zeros_like(pool)])
    capacity = np.concatenate([most * network.count[queries], network.count[pool]])
    duals = new_duals(network.count, capacity, floor, step, len(capacity), ceiling)
    return solve(network.sides, duals, progress)


def cover_nodes_capped(network: Network, most: int, progress: Progress) -> NodeMatches:
    """The cheapest matches that cover as many units as can be, with up to ``most`` for each.

    A unit's first match is worth a longest path, and its others nothing. So no pair joins two
    units that both have another, and the pairs fall into disjoint stars.
    """
    count = network.count
    floor = np.full(len(count), -network.longest_path)
    duals = new_duals(count, most * count, floor, network.longest_path, len(count), ceiling=0)
    # Where the pool is too large to cover, the queries seek all their matches, as in `match_nodes`.
    pool = network.sides[1].nodes
    plentiful = pool[_pool_per_query(network)[pool] >= most]
    duals.price[plentiful] = floor[plentiful]
    return solve(network.sides, duals, progress)


def cover_nodes(network: Network, progress: Progress) -> NodeMatches:
    """The cheapest edge cover: matches that leave out no unit with an allowed partner.

    A unit left to itself takes its nearest partner, so a match saves both ends' nearest costs
    less its own, and the best cover is the matching that saves most. No cost is zero, so the
    cover has no spare pair, and falls into disjoint stars.
    """
    count = network.count
    nearest = _nearest_partners(network, stage(progress, 0, 0.5))
    node, entry = _entries(nearest)
    least_cost = np.full(len(count), NEVER)
    np.minimum.at(least_cost, node, nearest.cost[entry])
    least_cost[nearest.size == 0] = 0

    duals = new_duals(count, count, -least_cost, network.longest_path, len(count))
    duals.price[:] = -least_cost
    sides = network.sides
    if not network.costs.base:
        # The smaller side seeks, since it needs the fewest searches.
        if len(sides[0].nodes) > len(sides[1].nodes):
            sides = (sides[1], sides[0])
        _list_reverse_neighbors(duals, sides[0], node, nearest.partner[entry], nearest.cost[entry])
    matched = solve(sides, duals, stage(progress, 0.5, 1))
    alone = count.copy()
    np.subtract.at(alone, matched.query, matched.amount)
    np.subtract.at(alone, matched.donor, matched.amount)

    # Any partner within a third of the base cost keeps the sets stars, as a spare pair would
    # have cost more to keep than those choices can lose.
    is_tied = nearest.cost[entry] <= least_cost[node] + network.costs.base // 3
    node = node[is_tied]
    partner = nearest.partner[entry[is_tied]]
    amount = _in_proportion(alone, node, count[partner])
    is_used = amount > 0
    return NodeMatches(
        np.concatenate([matched.query, np.minimum(node, partner)[is_used]]),
        np.concatenate([matched.donor, np.maximum(node, partner)[is_used]]),
        np.concatenate([matched.amount, amount[is_used]]),
    )


def _list_reverse_neighbors(
    duals: Duals, side: Side, node: Ints, nearest: Ints, cost: Ints
) -> None:
    """Give the nodes of ``side`` shortlists of those whose ``nearest`` they are, without a search.

    Each price starts at minus the node's least cost. So these pairs have a cost plus price of 0,
    and no pair has less.
    """
    entries = np.flatnonzero((side.first <= nearest) & (nearest < side.stop))
    entries = entries[stable_order(nearest[entries])]
    owner = nearest[entries]
    rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
    # A node with few such partners may lose them all, and would then search by itself, more slowly.
    supply = np.bincount(owner, duals.capacity[node[entries]], len(duals.price))
    is_listed = (rank < np.diff(duals.start)[owner]) & (supply >= _SPARE_SUPPLY * duals.capacity)[
        owner
    ]
    entries = entries[is_listed]
    owner = owner[is_listed]
    places = duals.start[owner] + rank[is_listed]
    duals.partner[places] = node[entries]
    duals.cost[places] = cost[entries]
    duals.size[:] = np.bincount(owner, minlength=len(duals.price))
    duals.bound[owner] = 0


def _pool_per_query(network: Network) -> Ints:
    """For each node, how many whole units of the pool its stratum has for each query."""
    queries, pool = (side.nodes for side in network.sides)
    strata = np.concatenate([side.search.roots for side in network.sides])
    demand = np.bincount(strata[queries], network.count[queries], strata.max() + 1)
    supply = np.bincount(strata[pool], network.count[pool], strata.max() + 1)
    ratios: Ints = (supply // np.maximum(demand, 1)).astype(np.int64)[strata]
    return ratios


def _nearest_partners(network: Network, progress: Progress) -> Duals:
    """Shortlists at a price of 0: of one partner, or of several where costs are made to tie."""
    count = network.count
    floor = np.full(len(count), -network.longest_path)
    length = _MOST_TIED_PARTNERS if network.costs.base else 1
    duals = new_duals(count, count, floor, network.longest_path, length)
    for half, side in enumerate(network.sides):
        duals.price[:] = 0
        reprice(side, duals, side.nodes, stage(progress, half / 2, (half + 1) / 2))
    return duals


def _entries(duals: Duals) -> tuple[Ints, Ints]:
    """Every entry of the shortlists: whose it is, and its place."""
    node = np.repeat(np.arange(len(duals.size)), duals.size)
    return node, np.arange(len(node)) + (duals.start - offsets(duals.size))[node]


def _in_proportion(totals: Ints, owner: Ints, sizes: Ints) -> Ints:
    """Divide each total into whole parts, in proportion to the ``sizes`` of its sorted entries."""
    before = offsets(sizes)
    owner_edges = before[offsets(np.bincount(owner, minlength=len(totals)))]
    start = owner_edges[owner]
    whole = owner_edges[owner + 1] - start
    up_to_start = totals[owner] * (before[:-1] - start) // whole
    up_to_end = totals[owner] * (before[1:] - start) // whole
    parts: Ints = up_to_end - up_to_start
    return parts
