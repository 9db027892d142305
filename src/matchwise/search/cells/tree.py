"""A balanced tree over the members of each cell, to find those that a unit may pair with."""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import frozen, lean_kernel, subroutine
from matchwise.search.calipers import Calipers, calipers_of, within_caliper
from matchwise.search.duplicates import Groups
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.problem import Limits, offsets

# How many of a node's members a unit may pair with. SOME means that its children must be asked.
NONE, SOME, ALL = range(3)

# No tree is deep enough to need a taller stack.
STACK_HEIGHT = 128


class RuleValues(NamedTuple):
    """One side's caliper values, and its anti-exact codes as numbered by `number_families`."""

    caliper_values: Floats
    families: Ints


class CellTree(NamedTuple):
    """Node ``i`` is the leaf for row ``i``. Branches follow, and a parent follows its children.

    Parameters
    ----------
    roots
        Each cell's root.
    left, right, parent
        Each node's relatives, or -1.
    start, stop
        With the members in the tree's order, the places that each node covers.
    low, high
        For each node, the least and greatest value of each caliper's column.
    family_starts, family_places
        In anti-exact column ``j``, the places of family ``f`` are listed in ascending order in
        ``family_places[j]``, from ``family_starts[j, f]`` to ``family_starts[j, f + 1]``.
    askers
        The values of the other side's units.
    """

    roots: Ints
    left: Ints
    right: Ints
    parent: Ints
    start: Ints
    stop: Ints
    low: Floats
    high: Floats
    family_starts: Ints
    family_places: Ints
    calipers: Calipers
    askers: RuleValues


def rule_values(caliper_values: Floats, families: Ints) -> RuleValues:
    return RuleValues(frozen(caliper_values, np.float64), frozen(families, np.int64))


def build_cell_tree(
    cells: Groups, members: RuleValues, askers: RuleValues, limits: Limits
) -> CellTree:
    size = len(cells.of)
    node_count = 2 * size - len(cells.counts)
    caliper_count = members.caliper_values.shape[1]
    order = _tree_order(cells, members)

    family_count = 1 + max(members.families.max(initial=0), askers.families.max(initial=0))
    family_starts = np.empty((members.families.shape[1], family_count + 1), np.int64)
    family_places = np.empty((members.families.shape[1], size), np.int64)
    for column, families in enumerate(members.families.T):
        family_starts[column] = offsets(np.bincount(families, minlength=family_count))
        family_places[column] = stable_order(families[order])

    tree = CellTree(
        roots=np.empty(len(cells.counts), np.int64),
        left=np.full(node_count, -1),
        right=np.full(node_count, -1),
        parent=np.full(node_count, -1),
        start=np.empty(node_count, np.int64),
        stop=np.empty(node_count, np.int64),
        low=np.empty((node_count, caliper_count)),
        high=np.empty((node_count, caliper_count)),
        family_starts=family_starts,
        family_places=family_places,
        calipers=calipers_of(limits),
        askers=askers,
    )
    tree.low[:size] = members.caliper_values
    tree.high[:size] = members.caliper_values
    _link_nodes(tree, order, offsets(cells.counts))
    return tree


@subroutine
def allowed_in(tree: CellTree, node: int, asker: int) -> int:
    """Whether ``asker`` may pair with NONE, SOME or ALL of a node. A leaf is never SOME."""
    answer = ALL
    for column in range(tree.low.shape[1]):
        value = tree.askers.caliper_values[asker, column]
        low = tree.low[node, column]
        high = tree.high[node, column]
        if not within_caliper(tree.calipers, column, value, min(max(value, low), high)):
            return NONE
        if not (
            within_caliper(tree.calipers, column, value, low)
            and within_caliper(tree.calipers, column, value, high)
        ):
            answer = SOME
    for column in range(len(tree.family_places)):
        family = tree.askers.families[asker, column]
        first = _first_relative(tree, column, family, tree.start[node])
        relatives_left = tree.family_starts[column, family + 1] - first
        if relatives_left and tree.family_places[column, first] < tree.stop[node]:
            # Places ascend, so relatives fill the node if that many of them end within it.
            size = tree.stop[node] - tree.start[node]
            last = first + size - 1
            if size <= relatives_left and tree.family_places[column, last] < tree.stop[node]:
                return NONE
            answer = SOME
    return answer


@subroutine
def _first_relative(tree: CellTree, column: int, family: int, place: int) -> int:
    """Bisect for the first of a family's entries that lies at ``place`` or later."""
    low = tree.family_starts[column, family]
    high = tree.family_starts[column, family + 1]
    while low < high:
        middle = (low + high) // 2
        if tree.family_places[column, middle] < place:
            low = middle + 1
        else:
            high = middle
    return int(low)


def _tree_order(cells: Groups, members: RuleValues) -> Ints:
    """The rows cell by cell, sorted so that halving a stretch splits it by a rule's column."""
    if len(cells.counts) == len(cells.of):
        return np.arange(len(cells.of))
    keys: list[Floats | Ints] = list(members.caliper_values.T) or list(members.families.T[:1])
    if not keys:
        return stable_order(cells.of)
    order = np.argsort(keys[0])
    order = order[stable_order(cells.of[order])]
    # Several calipers take turns, as in a k-d tree.
    edges = offsets(cells.counts)
    depth = 0
    while len(keys) > 1 and len(edges) <= len(order):
        edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
        depth += 1
        stretch = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        order = order[np.lexsort((keys[depth % len(keys)][order], stretch))]
    return order


@lean_kernel
def _link_nodes(tree: CellTree, order: Ints, edges: Ints) -> None:
    """Halve each cell's stretch of ``order`` down to single rows. Branches count downwards."""
    unused = len(tree.parent) - 1
    for cell in range(len(tree.roots)):
        tree.roots[cell], unused = _new_node(tree, order, edges[cell], edges[cell + 1], unused)
    for node in range(len(tree.parent) - 1, len(order) - 1, -1):
        middle = (tree.start[node] + tree.stop[node]) // 2
        tree.left[node], unused = _new_node(tree, order, tree.start[node], middle, unused)
        tree.right[node], unused = _new_node(tree, order, middle, tree.stop[node], unused)
        tree.parent[tree.left[node]] = node
        tree.parent[tree.right[node]] = node
    for node in range(len(order), len(tree.parent)):
        left = tree.left[node]
        right = tree.right[node]
        for column in range(tree.low.shape[1]):
            tree.low[node, column] = min(tree.low[left, column], tree.low[right, column])
            tree.high[node, column] = max(tree.high[left, column], tree.high[right, column])


@subroutine
def _new_node(tree: CellTree, order: Ints, start: int, stop: int, unused: int) -> tuple[int, int]:
    """The node for a stretch, and the highest branch that is still unused."""
    if stop - start == 1:
        node = int(order[start])
    else:
        node = unused
        unused -= 1
    tree.start[node] = start
    tree.stop[node] = stop
    return node, unused
