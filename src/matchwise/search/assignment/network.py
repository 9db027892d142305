"""Units gathered into nodes of identical ones, and the way back from nodes to units."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.search.assignment.costs import between_points, from_matrix
from matchwise.search.assignment.market import offsets
from matchwise.search.assignment.offers import Side, both_sides
from matchwise.search.duplicates import group_units
from matchwise.search.problem import Limits, Units


@dataclass(frozen=True, slots=True)
class Nodes:
    """The ``count`` of each node's units, and the units node by node, as rows of their side."""

    count: Ints
    members: Ints

    def units(self, query: Ints, donor: Ints) -> tuple[Ints, Ints]:
        """Turn pairs of nodes, in any order, into pairs of rows. A node's units take turns."""
        order = np.lexsort((donor, query))
        return self._deal(query[order]), self._deal(donor[order])

    def _deal(self, nodes: Ints) -> Ints:
        order = np.argsort(nodes, kind="stable")
        turn = np.empty_like(order)
        turn[order] = np.arange(len(nodes))
        turn -= offsets(np.bincount(nodes, minlength=len(self.count)))[nodes]
        return self.members[offsets(self.count)[nodes] + turn % self.count[nodes]]


@dataclass(frozen=True, slots=True)
class Network(Nodes):
    """The queries' nodes and then the pool's, ready for searching from either side."""

    sides: tuple[Side, Side]

    @property
    def longest_path(self) -> int:
        return self.sides[0].costs.grid.longest_path


def network_of_points(queries: Units, pool: Units, limits: Limits, rounds: int) -> Network:
    groups = [group_units(queries), group_units(pool)]
    queries, pool = queries.take(groups[0].first), pool.take(groups[1].first)
    return Network(
        np.concatenate([side.counts for side in groups]),
        np.concatenate([np.argsort(side.of, kind="stable") for side in groups]),
        both_sides(queries, pool, limits, between_points(queries, pool, limits, rounds)),
    )


def network_of_matrix(matrix: Floats, rounds: int) -> Network:
    # With every unit at one point, the trees rule out partners by their price alone.
    queries, pool = (Units(np.zeros((size, 1))) for size in matrix.shape)
    return Network(
        np.ones(sum(matrix.shape), np.int64),
        np.concatenate([np.arange(size) for size in matrix.shape]),
        both_sides(queries, pool, Limits(), from_matrix(matrix, queries, pool, rounds)),
    )
