"""Units that get used up, and the search for the nearest one that is left.

The k-d tree holds a point for each cell: a group of identical units, or of tied ones that only
calipers and anti-exact columns set apart. A tree within each cell finds its lowest row left.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import integer, lean_kernel, subroutine
from matchwise.search.cells.tree import ALL, NONE, CellTree, allowed_in
from matchwise.search.duplicates import HASH_MULTIPLIER
from matchwise.search.neighbors.layout import Packet, Search
from matchwise.search.neighbors.ranking import rank_candidates
from matchwise.search.neighbors.splitting import Places
from matchwise.search.neighbors.tree import remove
from matchwise.search.neighbors.walk import find_homes, walk

USED_UP = 2**62
NO_LIST = -1.0
# What `choose` may give in place of a unit.
NONE_LEFT = -1
NEEDS_SEARCH = -2


class Shortlists(NamedTuple):
    """Earlier answers: for each of the other side's cells, the nearest cells of this side.

    List ``a`` has the entries ``starts[a]:stops[a]``, nearest first. It omits no cell that lies
    within the distance ``complete_to[a]``, or ties with it. A new list goes in at ``filled[0]``.
    """

    starts: Ints
    stops: Ints
    complete_to: Floats
    cells: Ints
    distance: Floats
    filled: Ints


class Available(NamedTuple):
    """The units of one side that can still be matched. The askers are the other side's units.

    Parameters
    ----------
    search
        This side's cells as the pool, and the askers' cells as the queries.
    cell_of, asker_cell
        The cell of each unit, and of each asker.
    uses
        How many more times each unit can be used.
    members, remaining, lowest
        The trees within the cells. For each node, how many units have a use left, and the lowest.
    leaf, bit
        Where each cell lies in the k-d tree.
    packet, asking, stack
        Room for one search.
    """

    search: Search
    cell_of: Ints
    asker_cell: Ints
    uses: Ints
    members: CellTree
    remaining: Ints
    lowest: Ints
    leaf: Places
    bit: Places
    lists: Shortlists
    packet: Packet
    asking: Ints
    stack: Ints


class PairSet(NamedTuple):
    """The pairs made so far, as an open-addressed hash set. An empty place holds 0.

    The key of a pair is ``1 + asker * asker_stride + unit * unit_stride``. Swapping the strides
    gives the same set as seen from the other side.
    """

    table: Ints
    asker_stride: int
    unit_stride: int


@subroutine
def use(side: Available, unit: int) -> None:
    side.uses[unit] -= 1
    if side.uses[unit]:
        return
    members = side.members
    lowest = side.lowest
    lowest[unit] = USED_UP
    side.remaining[unit] = 0
    node = members.parent[unit]
    while node >= 0:
        side.remaining[node] -= 1
        lowest[node] = min(lowest[members.left[node]], lowest[members.right[node]])
        node = members.parent[node]
    cell = side.cell_of[unit]
    if lowest[members.roots[cell]] == USED_UP:
        remove(side.search.tree, side.leaf[cell], side.bit[cell])


@subroutine
def add_pair(pairs: PairSet, asker: int, unit: int) -> None:
    place, key = _find_pair(pairs, asker, unit)
    pairs.table[place] = key


@subroutine
def choose(
    side: Available, asker: int, made: PairSet, may_search: bool
) -> tuple[int, float, bool, int]:
    """Choose the lowest of the nearest units left, skipping pairs that are already ``made``.

    Returns the unit, its distance, whether another tied, and how many searches it took.
    """
    search = side.search
    lists = side.lists
    own_cell = side.asker_cell[asker]
    complete_to = lists.complete_to[own_cell]
    start = lists.starts[own_cell]
    stop = start if complete_to == NO_LIST else lists.stops[own_cell]
    searches = integer(0)
    length = integer(1)
    while True:
        best = integer(USED_UP)
        best_distance = np.inf
        least_distance = np.inf
        tied = integer(0)
        cells_left = 0
        for entry in range(start, stop):
            distance = lists.distance[entry]
            if distance > least_distance + search.slacks[own_cell]:
                break
            root = side.members.roots[lists.cells[entry]]
            if side.lowest[root] == USED_UP:
                continue
            cells_left += 1
            lowest, tied = _lowest_allowed(side, root, asker, made, best, tied)
            if lowest < best:
                best = lowest
                best_distance = distance
                least_distance = min(least_distance, distance)
        if least_distance <= complete_to:
            return best if tied else NONE_LEFT, best_distance, tied > 1, searches
        if not may_search:
            return NEEDS_SEARCH, np.inf, False, searches

        # The list has run out, so make a longer one.
        searches += 1
        length = 4 * max(length, cells_left)
        start = lists.filled[0]
        lane = integer(0)
        side.asking[0] = own_cell
        find_homes(search, side.asking)
        walk(search, side.packet, side.asking, lane, lane + 1, length)
        stop = rank_candidates(
            search, side.packet, own_cell, lane, length, lists.cells, lists.distance, start
        )
        complete_to = lists.distance[start + length - 1] if stop - start >= length else np.inf
        # It is kept as long as that leaves room for the longest possible one.
        if stop + len(side.members.roots) <= len(lists.cells):
            lists.starts[own_cell] = start
            lists.stops[own_cell] = stop
            lists.complete_to[own_cell] = complete_to
            lists.filled[0] = stop


@subroutine
def _lowest_allowed(
    side: Available, root: int, asker: int, made: PairSet, best: int, found: int
) -> tuple[int, int]:
    """Lower ``best`` to a cell's lowest allowed row, and add to the count of those ``found``.

    Once two are found the tie is known, and only nodes with a lower row are visited.
    """
    members = side.members
    lowest = side.lowest
    stack = side.stack
    stack[0] = root
    height = 1
    while height:
        height -= 1
        node = stack[height]
        if lowest[node] == USED_UP or (found > 1 and lowest[node] > best):
            continue
        allowed = allowed_in(members, node, asker)
        if allowed == NONE:
            continue
        if allowed == ALL and len(made.table) == 1:  # No pair can be made twice.
            found += side.remaining[node]
            best = min(best, lowest[node])
            continue
        if node < len(side.uses):
            place, _ = _find_pair(made, asker, node)
            if not made.table[place]:
                found += 1
                best = min(best, node)
            continue
        left = members.left[node]
        right = members.right[node]
        is_left_first = lowest[left] < lowest[right]
        stack[height] = right if is_left_first else left
        stack[height + 1] = left if is_left_first else right
        height += 2
    return best, found


@subroutine
def _find_pair(pairs: PairSet, asker: int, unit: int) -> tuple[int, int]:
    """Where a pair is in the table, or the empty place where it would go; and its key."""
    key = 1 + asker * pairs.asker_stride + unit * pairs.unit_stride
    mask = len(pairs.table) - 1
    place = integer((np.uint64(key) * HASH_MULTIPLIER) >> np.uint64(24)) & mask
    while pairs.table[place] and pairs.table[place] != key:
        place = (place + 1) & mask
    return place, key


@lean_kernel
def find_lowest_rows(side: Available) -> None:
    """Fill in ``remaining`` and ``lowest``, and take empty cells out of the k-d tree."""
    members = side.members
    lowest = side.lowest
    for unit in range(len(side.uses)):
        lowest[unit] = unit if side.uses[unit] else USED_UP
        side.remaining[unit] = side.uses[unit] > 0
    for node in range(len(side.uses), len(lowest)):
        side.remaining[node] = (
            side.remaining[members.left[node]] + side.remaining[members.right[node]]
        )
        lowest[node] = min(lowest[members.left[node]], lowest[members.right[node]])
    for cell in range(len(members.roots)):
        if lowest[members.roots[cell]] == USED_UP:
            remove(side.search.tree, side.leaf[cell], side.bit[cell])
