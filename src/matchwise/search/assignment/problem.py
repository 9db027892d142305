"""What optimal and full matching are given, and what they give back."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints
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

    def distances(self, query: Ints, donor: Ints) -> Floats:
        return lengths(self.queries.points[query] - self.pool.points[donor])


@dataclass(frozen=True, slots=True)
class Matrix:
    """Distances with a row for each query. Infinity forbids a pair."""

    values: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def distances(self, query: Ints, donor: Ints) -> Floats:
        return self.values[query, donor]


@dataclass(frozen=True, slots=True)
class Solution:
    """Matched rows of the queries and the pool, by query and then by distance."""

    query: Ints
    donor: Ints
    distance: Floats

    @classmethod
    def of(cls, problem: Points | Matrix, query: Ints, donor: Ints) -> "Solution":
        distance = problem.distances(query, donor)
        order = np.lexsort((distance, query))
        return cls(query[order], donor[order], distance[order])


def lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]


def from_middle(points: Floats) -> Floats:
    """Each point's distance from the median of a sample of them."""
    middle = np.median(points[:: 1 + len(points) // 512], axis=0)
    # Block by block, the differences stay in the processor's cache.
    blocks = np.array_split(points, 1 + points.size // 2**15)
    return np.concatenate([lengths(block - middle) for block in blocks])
