"""Units that get used up, and the search for the nearest one that is left."""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.search.compiled import lean_kernel, subroutine
from matchwise.search.duplicates import Groups
from matchwise.search.neighbors import answer
from matchwise.search.tree import Places, locate, remove
from matchwise.search.walk import Packet, Search, find_homes, measure, new_packet, walk


class Shortlists(NamedTuple):
    """Earlier answers. Asker ``a`` has the entries ``starts[a]:stops[a]``, nearest first, which
    omit no group within ``horizons[a]`` or tied with it."""

    starts: Ints
    stops: Ints
    horizons: Floats
    index: Ints
    distance: Floats


class Stock(NamedTuple):
    """One side's units. Its tree holds a point for each group of identical units, and the askers
    are the other side's groups.

    Unit ``u`` can be used ``uses[u]`` more times. Those with a use left are linked in row order,
    from ``heads[group]`` through ``after``, and -1 ends the list. The last four fields are room
    for one search.
    """

    search: Search
    group: Ints
    uses: Ints
    heads: Places
    after: Places
    before: Places
    leaf: Places
    bit: Places
    lists: Shortlists
    packet: Packet
    asking: Ints
    index: Ints
    distance: Floats


def new_stock(search: Search, groups: Groups) -> Stock:
    """A stock to be filled with `restock`."""
    units, points = len(groups.of), len(groups.first)
    after, before = np.empty((2, units), np.int32)
    askers = len(search.roots)
    starts, stops = np.zeros((2, askers), np.int64)
    lists = Shortlists(starts, stops, np.full(askers, -1.0), np.empty(0, np.int64), np.empty(0))
    return Stock(
        search,
        groups.of,
        np.empty(units, np.int64),
        np.empty(points, np.int32),
        after,
        before,
        *locate(search.tree),
        lists,
        new_packet(search, 1, 2 * points),
        np.empty(1, np.int64),
        np.empty(points, np.int64),
        np.empty(points),
    )


def restock(full: Stock, uses: Bools | int) -> Stock:
    """Start again with these uses. Only the stock returned last stays valid."""
    tree = full.search.tree
    tree = tree._replace(boxes=tree.boxes.copy(), live=tree.live.copy())
    stock = full._replace(search=full.search._replace(tree=tree))
    stock.uses[:], stock.heads[:], stock.lists.horizons[:] = uses, -1, -1
    _link(stock)
    return stock


def shortlist(stock: Stock, askers: Ints, k: int) -> Stock:
    """Search for many askers at once, which is several times faster than one by one."""
    found = answer(stock.search, askers, k)
    starts, stops, horizons, _, _ = stock.lists
    horizons[:] = -1
    starts[askers], stops[askers], horizons[askers] = found.starts[:-1], found.starts[1:], np.inf
    cut_short = askers[np.diff(found.starts) >= k]
    horizons[cut_short] = found.distance[starts[cut_short] + k - 1]
    return stock._replace(lists=stock.lists._replace(index=found.index, distance=found.distance))


def favorites(stock: Stock, askers: Ints) -> Ints:
    """The groups that come first, among those left, on these askers' shortlists."""
    starts, stops, _, index, _ = stock.lists
    left = np.append(np.flatnonzero(stock.heads[index] >= 0), len(index))
    firsts = left[np.searchsorted(left, starts[askers])]
    return np.flatnonzero(np.bincount(index[firsts[firsts < stops[askers]]]))


@lean_kernel
def _link(stock: Stock) -> None:
    for unit in range(len(stock.uses) - 1, -1, -1):
        if stock.uses[unit]:
            group = stock.group[unit]
            stock.before[unit], stock.after[unit] = -1, stock.heads[group]
            if stock.heads[group] >= 0:
                stock.before[stock.heads[group]] = unit
            stock.heads[group] = unit
    for group in range(len(stock.heads)):
        if stock.heads[group] < 0:
            remove(stock.search.tree, stock.leaf[group], stock.bit[group])


@subroutine
def use(stock: Stock, unit: int) -> None:
    stock.uses[unit] -= 1
    if stock.uses[unit]:
        return
    group, before, after = stock.group[unit], stock.before[unit], stock.after[unit]
    if after >= 0:
        stock.before[after] = before
    if before >= 0:
        stock.after[before] = after
    else:
        stock.heads[group] = after
        if after < 0:
            remove(stock.search.tree, stock.leaf[group], stock.bit[group])


@subroutine
def slot_of(table: Ints, key: int) -> int:
    """Where a positive key is in an open-addressed set, or the empty slot where it would go."""
    slot = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(24))
    slot &= len(table) - 1
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot  # type: ignore[return-value]


@subroutine
def choose(
    stock: Stock, asker: int, barred: Ints, key: int, stride: int
) -> tuple[int, float, bool, int]:
    """The lowest of the nearest units left, or -1; its distance; whether another tied with it; and
    how many searches that took. Unit ``u`` is skipped if ``key + u * stride`` is in ``barred``."""
    search, lists = stock.search, stock.lists
    index, distance, horizon = lists.index, lists.distance, lists.horizons[asker]
    start, stop = lists.starts[asker], lists.stops[asker] if horizon >= 0 else 0
    searches = np.int64(0)
    while True:
        best, tied, least, gap = -1, 0, np.inf, np.inf
        for i in range(start, stop):
            if distance[i] > least + search.slack:
                break
            unit, enough = np.int64(stock.heads[index[i]]), tied + 2
            while unit >= 0 and tied < enough:
                if not barred[slot_of(barred, key + unit * stride)]:
                    tied, least = tied + 1, min(least, distance[i])
                    if best < 0 or unit < best:
                        best, gap = unit, distance[i]
                unit = stock.after[unit]
        if least <= horizon:
            return best, gap, tied > 1, searches

        k = np.int64(1) << (2 * searches)
        searches += 1
        index, distance, start = stock.index, stock.distance, np.int64(0)
        stock.asking[0] = asker
        find_homes(search, stock.asking)
        walk(search, stock.packet, stock.asking, start, start + 1, k)
        stop = measure(search, stock.packet, asker, start, index, distance, start)
        horizon = distance[k - 1] if stop >= k else np.inf
