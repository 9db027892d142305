"""Run shortest paths, and call in the auction when they prove slow."""

from collections.abc import Callable

import numpy as np

from matchwise.arrays import Ints
from matchwise.search.assignment.auction import estimate_prices
from matchwise.search.assignment.costs import NEVER
from matchwise.search.assignment.market import Market, shuffled
from matchwise.search.assignment.offers import Side, reprice, survey
from matchwise.search.assignment.paths import Flow, empty_flow, scratch, settle

# Paths may take the work of the first shortlists, and this much more.
_GRACE = 1e7
# Every bid looks at every seat of its node, whereas one path can move them all.
_WORK_OF_A_SEAT = 200

Progress = Callable[[float], None]


def stage(progress: Progress, start: float, stop: float) -> Progress:
    return lambda share: progress(start + share * (stop - start))


def solve(sides: tuple[Side, Side], market: Market, progress: Progress) -> tuple[Ints, Ints]:
    """Return the query node and the pool node of every match."""
    allowance = _GRACE + _WORK_OF_A_SEAT * np.square(market.capacity, dtype=float).sum()
    flow = _by_paths(sides, market, allowance, stage(progress, 0, 0.6))
    if flow is None:
        estimate_prices(sides, market, stage(progress, 0.6, 0.9))
        flow = _by_paths(sides, market, np.inf, stage(progress, 0.9, 1))
        assert flow is not None
    progress(1.0)
    queries = sides[0].nodes
    node = np.repeat(queries, flow.degree[queries])
    entry = flow.start[node] + np.arange(len(node)) - np.searchsorted(node, node)
    return np.repeat(node, flow.amount[entry]), np.repeat(flow.partner[entry], flow.amount[entry])


def _by_paths(
    sides: tuple[Side, Side], market: Market, allowance: float, progress: Progress
) -> Flow | None:
    """Satisfy the queries and then the pool, starting from the pool's prices and no matches.

    Give up once the work exceeds that of the first shortlists by ``allowance``.
    """
    flow, state = empty_flow(market), scratch(market)
    effort = work = 0
    for side, start in zip(sides, (0, 0.5), strict=True):
        # Shortlists hold only while the prices on them rise, and those of the last pass fell.
        market.size[:], market.bound[:] = 0, -NEVER
        sources = side.nodes
        if side is sides[1]:
            sources = sources[market.price[sources] > market.floor[sources]]
        effort += reprice(
            side, market, sources[flow.load[sources] == 0], stage(progress, start, start + 0.3)
        )
        sources = shuffled(sources[flow.load[sources] < market.capacity[sources]])
        done = 0
        while done < len(sources):
            limit = float(effort + allowance - work)
            if limit <= 0:
                return None
            survey(side, market.price)
            more, spent = settle(side, market, flow, state, sources[done:], limit)
            done, work = done + more, work + spent
            progress(start + 0.3 + 0.2 * done / len(sources))
    return flow
