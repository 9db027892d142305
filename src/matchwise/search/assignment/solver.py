"""Run shortest paths, and call in the auction when they prove slow."""

from collections.abc import Callable

import numpy as np

from matchwise.arrays import Ints
from matchwise.search.assignment.auction import estimate_prices
from matchwise.search.assignment.costs import NEVER
from matchwise.search.assignment.market import Market, shuffled
from matchwise.search.assignment.offers import Side, reprice, survey
from matchwise.search.assignment.paths import Flow, empty_flow, scratch, settle

# Paths may take this many times the work of the first shortlists, and a little more.
_PATIENCE, _GRACE = 2, 1e7


def solve(
    sides: tuple[Side, Side], market: Market, progress: Callable[[float], None]
) -> tuple[Ints, Ints]:
    """Return the query node and the pool node of every match."""
    queries, pool = (side.nodes for side in sides)
    # A bid looks at every seat of a node, whereas one path can move them all.
    few_seats = np.square(market.capacity, dtype=float).sum() < 20 * len(queries) * len(pool)
    flow = _by_paths(sides, market, few_seats, progress)
    if flow is None:
        estimate_prices(sides, market, progress)
        flow = _by_paths(sides, market, False, lambda _: None)
        assert flow is not None
    progress(1.0)
    node = np.repeat(queries, flow.degree[queries])
    entry = flow.start[node] + np.arange(len(node)) - np.searchsorted(node, node)
    return np.repeat(node, flow.amount[entry]), np.repeat(flow.partner[entry], flow.amount[entry])


def _by_paths(
    sides: tuple[Side, Side], market: Market, may_give_up: bool, progress: Callable[[float], None]
) -> Flow | None:
    """Satisfy the queries and then the pool, starting from the pool's prices and no matches."""
    flow, state = empty_flow(market), scratch(market)
    effort = work = 0
    for side in sides:
        # The last side's prices have fallen, which voids its place on any shortlist.
        market.size[:], market.bound[:] = 0, -NEVER
        sources = side.nodes
        if side is sides[1]:
            sources = sources[market.price[sources] > market.floor[sources]]
        effort += reprice(side, market, sources[flow.load[sources] == 0])
        sources = shuffled(sources[flow.load[sources] < market.capacity[sources]])
        done = 0
        while done < len(sources):
            if may_give_up and work > _PATIENCE * effort + _GRACE:
                return None
            survey(side, market.price)
            budget = side.work_between_surveys
            more, spent = settle(side, market, flow, state, sources[done:], budget)
            done, work = done + more, work + spent
            progress(done / len(sources))
    return flow
