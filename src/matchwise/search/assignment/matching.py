"""Optimal and full matching, each put to the solver as a choice of floors."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.search.assignment.line.cover import cover_line
from matchwise.search.assignment.line.layout import Line, is_line, line_up
from matchwise.search.assignment.line.pairs import pair_on_line
from matchwise.search.assignment.market import open_market
from matchwise.search.assignment.network import Network, network_of_matrix, network_of_points
from matchwise.search.assignment.offers import reprice
from matchwise.search.assignment.solver import Progress, solve, stage
from matchwise.search.problem import Limits, Units


@dataclass(frozen=True, slots=True)
class Points:
    """Two sides, neither empty, at Euclidean distances and under limits."""

    queries: Units
    pool: Units
    limits: Limits

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.pool)

    def network(self, rounds: int) -> Network:
        return network_of_points(self.queries, self.pool, self.limits, rounds)

    def distances(self, query: Ints, donor: Ints) -> Floats:
        gaps = self.queries.points[query] - self.pool.points[donor]
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class Matrix:
    """Distances with a row for each query. Infinity forbids a pair."""

    values: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def network(self, rounds: int) -> Network:
        return network_of_matrix(self.values, rounds)

    def distances(self, query: Ints, donor: Ints) -> Floats:
        return self.values[query, donor]


@dataclass(frozen=True, slots=True)
class Pairs:
    """Matched rows of the queries and the pool, by query and then by distance."""

    query: Ints
    donor: Ints
    distance: Floats


def optimal(problem: Points | Matrix, k: int, progress: Progress = lambda _: None) -> Pairs:
    """Give each query up to ``k`` units of the pool, using none twice.

    As many queries as possible get a first match, then as many as possible a second, and so on.
    Among such matchings, this one has the least total distance.
    """
    k = min(k, problem.shape[1])
    if line := _line(problem, k):
        return _pairs(problem, *pair_on_line(line))
    network = problem.network(k)
    queries, pool = (side.nodes for side in network.sides)
    strata = np.concatenate([side.roots for side in network.sides])
    demand, supply = (
        np.bincount(strata[nodes], network.count[nodes], strata.max() + 1).astype(np.int64)
        for nodes in (queries, pool)
    )
    # A query's first match is worth k longest paths, and each further one a path less. How that
    # worth is split between the two ends is free. This split makes the scarce side do the seeking.
    served = np.minimum(supply // np.maximum(demand, 1), k)[strata]
    floor = -network.longest_path * np.concatenate([served[queries], k - served[pool]])
    capacity = np.concatenate([k * network.count[queries], network.count[pool]])
    market = open_market(network.count, capacity, floor, network.longest_path, len(capacity))
    query, donor = solve(network.sides, market, progress)
    pairs = _pairs(problem, *network.units(query, donor))
    return optimal(finer, k) if (finer := _without_giants(problem, pairs)) else pairs


def full(problem: Points | Matrix, progress: Progress = lambda _: None) -> Pairs:
    """Put each unit that has an allowed partner in some pair, at the least total distance.

    A unit left to itself takes its nearest partner, so a match saves both ends' nearest costs
    less its own, and the best cover is the matching that saves most. No cost is zero, so the
    cover has no spare pair, and falls into disjoint stars.
    """
    if line := _line(problem, 1):
        return _pairs(problem, *cover_line(line))
    network = problem.network(1)
    count = network.count
    nearest, cost = _nearest_partners(network, stage(progress, 0, 0.5))
    market = open_market(count, count, -cost, network.longest_path, len(count))
    market.price[:] = -cost
    query, donor = solve(network.sides, market, stage(progress, 0.5, 1))
    unmatched = count - np.bincount(np.concatenate([query, donor]), minlength=len(count))
    alone = np.repeat(np.arange(len(count)), unmatched * (cost > 0))
    query = np.concatenate([query, np.minimum(alone, nearest[alone])])
    donor = np.concatenate([donor, np.maximum(alone, nearest[alone])])
    pairs = _pairs(problem, *network.units(query, donor))
    return full(finer) if (finer := _without_giants(problem, pairs)) else pairs


def _line(problem: Points | Matrix, k: int) -> Line | None:
    if isinstance(problem, Points) and is_line(problem.pool):
        return line_up(problem.queries, problem.pool, k, problem.limits)
    return None


def _without_giants(problem: Points | Matrix, pairs: Pairs) -> Matrix | None:
    """A matrix to solve again, if entries meant as "never" made the grid of costs coarse.

    An entry above the total of a matching already found is in no better one.
    """
    if isinstance(problem, Points):
        return None
    values, total = problem.values, pairs.distance.sum()
    if 0 < total < values.max(where=np.isfinite(values), initial=0) / 100:
        return Matrix(np.where(values > total, np.inf, values))
    return None


def _nearest_partners(network: Network, progress: Progress) -> tuple[Ints, Ints]:
    """Each node's cheapest partner and its cost, which is 0 if it has none."""
    count, longest = network.count, network.longest_path
    market = open_market(count, count, np.full(len(count), -longest), longest, longest_shortlist=1)
    for half, side in enumerate(network.sides):
        market.price[:] = 0
        reprice(side, market, side.nodes, stage(progress, half / 2, (half + 1) / 2))
    return market.offered, market.cost * market.size


def _pairs(problem: Points | Matrix, query: Ints, donor: Ints) -> Pairs:
    distance = problem.distances(query, donor)
    order = np.lexsort((distance, query))
    return Pairs(query[order], donor[order], distance[order])
