"""First shortlists, for many nodes at once.

While all partners have one price, the cheapest are the nearest. The neighbour search
finds those several times faster than a priced search for each node would.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from matchwise.arrays import Bools, Ints
from matchwise.runtime.kernels import lean_kernel
from matchwise.runtime.threads import in_parallel, spans
from matchwise.search.assignment.costs import NEVER, Costs, cost_of
from matchwise.search.assignment.duals import Duals, two_best
from matchwise.search.assignment.pricing import (
    Side,
    renew_shortlist,
    scan_for_shortlists,
    take_snapshot,
)
from matchwise.search.neighbors.nearest import neighbors_of
from matchwise.search.neighbors.tree import ordered_leaves

# This many nodes get a priced search in any case, to measure the work of one.
_SAMPLED = 32
# Two ways of summing a distance's squares differ by less than this.
_LESS_ROUNDING = 1 - 1e-12
_WORK_OF_A_TASK = 5e7
# With fewer, a leaf is so quick to load that sharing it gains nothing.
_FEWEST_DIMENSIONS_TO_SCAN = 16


def reprice(side: Side, duals: Duals, nodes: Ints, progress: Callable[[float], None]) -> float:
    """Give unmatched ``nodes`` their least valid prices, and shortlists if they have none.

    Return about the work that a priced search for each of them would take.
    """
    if not len(nodes):
        return 0
    take_snapshot(side, duals.price)
    # Neighbours read the same leaves, which then stay in the processor's cache.
    nodes = nodes[np.argsort(side.places[nodes - side.first])]
    sample = nodes[:: 1 + len(nodes) // _SAMPLED].copy()
    duals.bound[sample] = -NEVER
    work_of_one = _reprice(side, duals, sample) / len(sample)

    unlisted = nodes[duals.bound[nodes] == -NEVER]
    by_distance = unlisted[_wants_nearest(side, duals, unlisted)]
    share_by_distance = len(by_distance) / max(len(unlisted), 1)
    if len(by_distance):
        _list_nearest(side, duals, by_distance, lambda done: progress(done * share_by_distance))
    unlisted = unlisted[duals.bound[unlisted] == -NEVER]
    _search_by_price(
        side,
        duals,
        unlisted,
        work_of_one,
        lambda done: progress(share_by_distance + done * (1 - share_by_distance)),
    )
    in_parallel(lambda part: _reprice(side, duals, nodes[part]), _tasks(nodes, work_of_one))
    return work_of_one * len(nodes)


def _tasks(nodes: Ints, work_of_one: float) -> list[slice]:
    per_thread = max(20, int(work_of_one * len(nodes) / _WORK_OF_A_TASK))
    return spans(len(nodes), _SAMPLED, per_thread)


def _search_by_price(
    side: Side, duals: Duals, nodes: Ints, work_of_one: float, progress: Callable[[float], None]
) -> None:
    if not len(nodes):
        return
    dimensions = side.costs.points.shape[1]
    # The order of the leaves, unlike their numbers, is the same on any threads.
    leaves, _ = ordered_leaves(side.search.tree.nodes)
    search: Callable[[Ints], object] = partial(_reprice, side, duals)
    if dimensions >= _FEWEST_DIMENSIONS_TO_SCAN and len(leaves) * dimensions < work_of_one:
        search = partial(scan_for_shortlists, side, duals, leaves)
    in_parallel(search, [nodes[part] for part in _tasks(nodes, work_of_one)], progress)


def _wants_nearest(side: Side, duals: Duals, nodes: Ints) -> Bools:
    """Whether each node's cheapest partners are its nearest, and its list is of usual length."""
    costs = side.costs
    prices = duals.price[side.across :][: len(side.search.tree.order)]
    if costs.matrix.size or costs.base or np.ptp(prices) or not len(nodes):
        return np.zeros(len(nodes), bool)
    can_afford = prices[0] < -duals.floor[nodes]
    lengths = np.diff(duals.start)[nodes]
    wants: Bools = can_afford & (lengths <= np.median(lengths))
    return wants


def _list_nearest(side: Side, duals: Duals, nodes: Ints, progress: Callable[[float], None]) -> None:
    # The last neighbour bounds all the rest. So a list of one needs a second, to prove its first.
    k = max(int(np.diff(duals.start)[nodes].max()), 2)
    queries = nodes - side.first
    found = neighbors_of(side.search, queries, k, progress=progress, keep_ties=False)
    is_cut_short = np.diff(found.starts) == k
    farthest = found.distance[found.starts[1:][is_cut_short] - 1]
    least_cost = (farthest * side.costs.scale.per_distance * _LESS_ROUNDING).astype(np.int64)
    bounds = -duals.floor[nodes]
    bounds[is_cut_short] = np.minimum(bounds[is_cut_short], least_cost + duals.price[side.across])
    duals.bound[nodes] = bounds
    partners = found.index + side.across
    in_parallel(
        lambda part: _fill(side.costs, duals, nodes[part], found.starts[part.start :], partners),
        spans(len(nodes), 2000),
    )


@lean_kernel
def _fill(costs: Costs, duals: Duals, nodes: Ints, starts: Ints, partners: Ints) -> None:
    """Copy into each node's shortlist as many of its ``partners`` as are allowed and fit."""
    for i, node in enumerate(nodes):
        entry = duals.start[node]
        for partner in partners[starts[i] : starts[i + 1]]:
            cost = cost_of(costs, node, partner)
            if cost == NEVER:
                continue
            if entry < duals.start[node + 1]:
                duals.partner[entry] = partner
                duals.cost[entry] = cost
                entry += 1
            else:
                duals.bound[node] = min(duals.bound[node], cost + duals.price[partner])
        duals.size[node] = entry - duals.start[node]


@lean_kernel
def _reprice(side: Side, duals: Duals, nodes: Ints) -> int:
    """Search for those nodes whose shortlists may lack the best partner. Return the work."""
    work = 0
    for node in nodes:
        _, best, _ = two_best(duals, node)
        if duals.bound[node] < min(best, -duals.floor[node]):
            work += renew_shortlist(side, duals, node)
            _, best, _ = two_best(duals, node)
        duals.price[node] = max(duals.floor[node], -best)
    return work
