"""Nearest neighbours, with tied units named in nested groups rather than one by one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.runtime.kernels import integer, lean_kernel, subroutine
from matchwise.search.cells import grouping
from matchwise.search.cells.tree import (
    ALL,
    SOME,
    STACK_HEIGHT,
    CellTree,
    allowed_in,
    build_cell_tree,
    rule_values,
)
from matchwise.search.duplicates import group_units, one_of_each
from matchwise.search.neighbors.float32 import round_sides
from matchwise.search.neighbors.layout import prepare_search
from matchwise.search.neighbors.nearest import PairBudget, nearest, neighbors_of
from matchwise.search.neighbors.ranking import bounded, ties_with
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.problem import Limits, Neighbors, Units, offsets

_FIRST_LIST_LENGTH = 4


class _CellLists(NamedTuple):
    """The ``length`` nearest cells and their ties, for the cells of some queries.

    The ``i``-th query has the entries from ``starts[i]`` to ``stops[i]``.
    """

    length: int
    starts: Ints
    stops: Ints
    cells: Ints
    distance: Floats


class _Wanted(NamedTuple):
    """``k`` units within each query's bound, with ties. A tree's node holds ``units[node]``."""

    k: int
    bounds: Floats
    units: Ints
    slacks: Floats
    tolerance: float


def nearest_groups(
    queries: Units,
    pool: Units,
    k: int,
    limits: Limits,
    counts: Ints,
    progress: Callable[[float], None] | None = None,
    *,
    bounds: Floats | None = None,
) -> tuple[Neighbors, Ints | None]:
    """As `nearest`, but where ties are many, an index past the pool's rows is a group of them.

    The second result then gives the group that each row and each group lies inside, or -1.
    """
    cells = grouping.find_cells(queries, pool, limits, grouping.FEW_TIES)
    if cells is None:
        found = nearest(queries, pool, k, limits, counts=counts, bounds=bounds, progress=progress)
        return found, None
    query_families, pool_families = grouping.number_families(queries, pool)
    cells = grouping.split_by_large_families(cells, query_families, pool_families)
    query_cells = group_units(cells.queries)
    pool_cells = group_units(cells.pool)
    rounded = round_sides(
        one_of_each(cells.queries, query_cells), one_of_each(cells.pool, pool_cells)
    )
    bounds = np.full(len(queries), np.inf) if bounds is None else np.array(bounds, np.float64)
    cell_bounds = np.zeros(len(query_cells.first))
    np.maximum.at(cell_bounds, query_cells.of, bounds)
    search = bounded(prepare_search(*rounded, cells.limits), cell_bounds)
    tree = build_cell_tree(
        pool_cells,
        rule_values(pool.caliper_table, pool_families),
        rule_values(queries.caliper_table, query_families),
        limits,
    )
    slacks = search.slacks[query_cells.of]
    wanted = _Wanted(int(k), bounds, _units_in_nodes(tree, counts), slacks, search.tolerance)

    # First count each query's nodes. One whose list of cells runs out gets a longer one.
    sizes = np.full(len(queries), -1)
    stack = np.empty(STACK_HEIGHT, np.int64)
    passes = []
    # Queries of one cell read the same trees, which then stay in the processor's cache.
    waiting = stable_order(query_cells.of)
    length = _FIRST_LIST_LENGTH
    while len(waiting):
        asking, position = np.unique(query_cells.of[waiting], return_inverse=True)
        near = neighbors_of(search, asking, length)
        starts = near.starts[position]
        stops = near.starts[position + 1]
        lists = _CellLists(length, starts, stops, near.index, near.distance)
        _count_nodes(tree, wanted, lists, waiting, stack, sizes)
        passes.append((waiting[sizes[waiting] >= 0], _of_queries(lists, sizes[waiting] >= 0)))
        waiting = waiting[sizes[waiting] < 0]
        length *= 4

    total = int(sizes.sum())
    PairBudget(len(queries)).spend(len(queries), total)
    found = Neighbors(offsets(sizes), np.empty(total, np.int64), np.empty(total))
    for answered, lists in passes:
        _list_nodes(tree, lists, answered, stack, found.starts, found.index, found.distance)
    if progress is not None:
        progress(1.0)
    return found, tree.parent


def _of_queries(lists: _CellLists, chosen: Bools) -> _CellLists:
    return lists._replace(starts=lists.starts[chosen], stops=lists.stops[chosen])


def _units_in_nodes(tree: CellTree, counts: Ints) -> Ints:
    in_tree_order = np.empty_like(counts)
    in_tree_order[tree.start[: len(counts)]] = counts
    before = offsets(in_tree_order)
    return before[tree.stop] - before[tree.start]


@lean_kernel
def _count_nodes(
    tree: CellTree, wanted: _Wanted, lists: _CellLists, queries: Ints, stack: Ints, sizes: Ints
) -> None:
    """Set the size of each query whose list is long enough to settle its answer."""
    for i in range(len(queries)):
        query = queries[i]
        start = lists.starts[i]
        stop = lists.stops[i]
        nodes = 0
        units = 0
        kth = wanted.bounds[query]
        for entry in range(start, stop):
            distance = lists.distance[entry]
            if not ties_with(distance, kth, wanted.slacks[query], wanted.tolerance):
                break
            stack[0] = tree.roots[lists.cells[entry]]
            node, height = _next_allowed(tree, query, stack, integer(1))
            while node >= 0:
                nodes += 1
                units += wanted.units[node]
                node, height = _next_allowed(tree, query, stack, height)
            if units >= wanted.k:
                kth = min(kth, distance)
        has_every_cell = stop - start < lists.length
        if has_every_cell or kth <= lists.distance[start + lists.length - 1]:
            sizes[query] = nodes


@lean_kernel
def _list_nodes(
    tree: CellTree,
    lists: _CellLists,
    queries: Ints,
    stack: Ints,
    starts: Ints,
    index: Ints,
    distance: Floats,
) -> None:
    """Write out the nodes that `_count_nodes` counted."""
    for i in range(len(queries)):
        query = queries[i]
        place = starts[query]
        entry = lists.starts[i]
        while place < starts[query + 1]:
            stack[0] = tree.roots[lists.cells[entry]]
            node, height = _next_allowed(tree, query, stack, integer(1))
            while node >= 0:
                index[place] = node
                distance[place] = lists.distance[entry]
                place += 1
                node, height = _next_allowed(tree, query, stack, height)
            entry += 1


@subroutine
def _next_allowed(tree: CellTree, query: int, stack: Ints, height: int) -> tuple[int, int]:
    """Walk on to the next node that is allowed as a whole, or -1. Also return the new height."""
    while height:
        height -= 1
        node = stack[height]
        allowed = allowed_in(tree, node, query)
        if allowed == ALL:
            return node, height
        if allowed == SOME:
            stack[height] = tree.right[node]
            stack[height + 1] = tree.left[node]
            height += 2
    return -1, height
