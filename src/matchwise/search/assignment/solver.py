"""Run shortest paths, and call in the auction when they prove slow."""

from collections.abc import Callable, Iterator

import numpy as np

from matchwise.search.assignment.auction import estimate_prices
from matchwise.search.assignment.duals import Duals, forget_shortlists, shuffled
from matchwise.search.assignment.network import NodeMatches
from matchwise.search.assignment.paths import NetworkFlow, empty_flow, new_dijkstra, satisfy
from matchwise.search.assignment.pricing import Side, take_snapshot
from matchwise.search.assignment.shortlists import reprice

# Paths may take the work of one search for each node, and this much more.
_GRACE = 1e7
# Every bid looks at every slot of its node, whereas one path can move them all.
_WORK_OF_A_SLOT = 200

Progress = Callable[[float], None]


def stage(progress: Progress, start: float, stop: float) -> Progress:
    """Report one stage's progress as the part of the whole from ``start`` to ``stop``."""
    return lambda share: progress(start + share * (stop - start))


def open_ended_stages(progress: Progress) -> Iterator[Progress]:
    """Stages whose number is not known in advance. Each takes a fifth of what is left."""
    start = 0.0
    while True:
        stop = start + (1 - start) / 5
        yield stage(progress, start, stop)
        start = stop


def solve(sides: tuple[Side, Side], duals: Duals, progress: Progress) -> NodeMatches:
    """Find the matching of greatest worth. The first of ``sides`` may come with shortlists."""
    allowance = _GRACE + _WORK_OF_A_SLOT * np.square(duals.capacity, dtype=float).sum()
    flow = _by_paths(sides, duals, allowance, stage(progress, 0, 0.6))
    if flow is None:
        estimate_prices(sides, duals, stage(progress, 0.6, 0.9))
        forget_shortlists(duals)
        flow = _by_paths(sides, duals, np.inf, stage(progress, 0.9, 1))
        assert flow is not None
    progress(1.0)
    queries = np.arange(sides[0].costs.query_count)
    node = np.repeat(queries, flow.degree[queries])
    place_in_node = np.arange(len(node)) - np.searchsorted(node, node)
    entry = flow.start[node] + place_in_node
    return NodeMatches(node, flow.partner[entry], flow.amount[entry])


def _by_paths(
    sides: tuple[Side, Side], duals: Duals, allowance: float, progress: Progress
) -> NetworkFlow | None:
    """Satisfy one side and then the other, starting from the second's prices and no matches.

    Give up once the work exceeds that of one search for each node by ``allowance``.
    """
    flow = empty_flow(duals)
    dijkstra = new_dijkstra(duals)
    work_left = allowance
    for side, start in zip(sides, (0, 0.5), strict=True):
        sources = side.nodes
        if side is sides[1]:
            # Shortlists hold only while the prices on them rise, and the first side's fell.
            forget_shortlists(duals)
            sources = sources[duals.price[sources] > duals.floor[sources]]
        unmatched = sources[flow.load[sources] == 0]
        work_left += reprice(side, duals, unmatched, stage(progress, start, start + 0.3))
        sources = shuffled(sources[flow.load[sources] < duals.capacity[sources]])
        done = 0
        while done < len(sources):
            if work_left <= 0:
                return None
            take_snapshot(side, duals.price)
            satisfied, work = satisfy(side, duals, flow, dijkstra, sources[done:], float(work_left))
            done += satisfied
            work_left -= work
            progress(start + 0.3 + 0.2 * done / len(sources))
    return flow
