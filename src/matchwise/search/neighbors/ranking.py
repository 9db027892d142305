"""Rank a query's candidates by their float64 distances."""

from typing import Any

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import subroutine
from matchwise.search.neighbors.layout import Packet, Search
from matchwise.search.neighbors.sorting import sort_pairs


@subroutine
def rank_candidates(
    search: Search,
    packet: Packet,
    query: int,
    lane: int,
    k: int,
    index: Ints,
    distance: Floats,
    start: int,
) -> int:
    """Write a lane's candidates within the radius, nearest first, and return where they end.

    The ``k`` nearest and their ties are all there, and perhaps a few more.
    """
    size = packet.sizes[lane]
    if not size:
        return start
    pool_points = search.pool.points
    query_points = search.queries.points
    order = search.tree.order
    exact = packet.distances
    buckets = packet.buckets

    least = np.inf
    greatest = 0.0
    for i in range(size):
        row = order[packet.candidates[lane, i]]
        square = 0.0
        for j in range(pool_points.shape[1]):
            gap = pool_points[row, j] - query_points[query, j]
            square += gap * gap
        exact[i] = np.sqrt(square)
        buckets[i] = 0
        least = min(least, exact[i])
        greatest = max(greatest, exact[i])

    # A bucket sort: count the candidates in equal ranges of distance.
    width = max((greatest - least) / (size - 0.5), 1e-300)
    for i in range(size):
        buckets[np.uint64((exact[i] - least) / width)] += 1

    # Turn counts into places in the output, as far as the k nearest and their ties can lie.
    stop = start
    fullest = 0
    farthest_needed = np.inf
    buckets_used = 0
    while buckets_used < size and least + (buckets_used - 1) * width <= farthest_needed:
        count = buckets[buckets_used]
        buckets[buckets_used] = stop
        buckets_used += 1
        stop += count
        fullest = max(fullest, count)
        if stop - start >= k:
            kth_at_most = least + (buckets_used + 1) * width
            limit = tie_limit(kth_at_most, search.slacks[query], search.tolerance)
            farthest_needed = min(farthest_needed, limit)

    for i in range(size):
        bucket = np.int64((exact[i] - least) / width)
        if bucket < buckets_used:
            index[buckets[bucket]] = order[packet.candidates[lane, i]]
            distance[buckets[bucket]] = exact[i]
            buckets[bucket] += 1
    sort_pairs(distance, index, start, stop, fullest)
    while stop > start and distance[stop - 1] > search.radii[query]:
        stop -= 1
    return stop


@subroutine
def ties_with(distance: float, nearer: float, slack: float, tolerance: float) -> bool:
    return distance * distance <= (nearer + slack) * (nearer + slack) + tolerance


def _tie_limit(distance: Any, slack: Any, tolerance: float) -> Any:
    """No distance beyond this ties with ``distance``. For numbers or arrays."""
    return np.sqrt((distance + slack) * (distance + slack) + tolerance) * (1 + 1e-15)


tie_limit = subroutine(_tie_limit)


def bounded(search: Search, bounds: Floats) -> Search:
    """The same search, for units within each query's bound or tied with it."""
    farthest_ties = _tie_limit(bounds, search.slacks, search.tolerance)
    return search._replace(radii=np.minimum(search.radii, farthest_ties))
