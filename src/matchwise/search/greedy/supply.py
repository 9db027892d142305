"""Keep one side ready to be chosen from: renew its shortlists, and prune its tree."""

from collections.abc import Callable

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.search.cells.tree import STACK_HEIGHT, CellTree
from matchwise.search.greedy.available import (
    NO_LIST,
    USED_UP,
    Available,
    Shortlists,
    find_lowest_rows,
)
from matchwise.search.neighbors.bundles import bundle_leaves
from matchwise.search.neighbors.float32 import Rounded
from matchwise.search.neighbors.layout import Search, new_packet
from matchwise.search.neighbors.nearest import neighbors_of
from matchwise.search.neighbors.splitting import PARENT
from matchwise.search.neighbors.tree import build_tree, locate

# A tree is rebuilt when under this share of its cells are left, unless they are very few.
_SHARE_TO_REBUILD = 0.6
_FEWEST_TO_REBUILD = 500


class Supply:
    """Holds ``available``, the side as kernels read it. ``cells`` are the pool of ``search``.

    It needs a `refill`, and then `renew_shortlists`, before any choice.
    """

    def __init__(
        self, search: Search, cells: Rounded, members: CellTree, cell_of: Ints, asker_cell: Ints
    ) -> None:
        list_count = len(search.roots)
        lists = Shortlists(
            starts=np.zeros(list_count, np.int64),
            stops=np.zeros(list_count, np.int64),
            complete_to=np.full(list_count, NO_LIST),
            cells=np.empty(0, np.int64),
            distance=np.empty(0),
            filled=np.zeros(1, np.int64),
        )
        leaf, bit = locate(search.tree)
        self._cells = cells
        self._unused = Available(
            search=search,
            cell_of=cell_of,
            asker_cell=asker_cell,
            uses=np.empty(len(cell_of), np.int64),
            members=members,
            remaining=np.empty(len(members.parent), np.int64),
            lowest=np.empty(len(members.parent), np.int64),
            leaf=leaf,
            bit=bit,
            lists=lists,
            packet=new_packet(search, 2 * len(members.roots), lanes=1),
            asking=np.empty(1, np.int64),
            stack=np.empty(STACK_HEIGHT, np.int64),
        )
        self.available = self._unused

    def refill(self, uses: Bools | int) -> None:
        """Start again with these uses."""
        search = self._unused.search
        tree = search.tree._replace(boxes=search.tree.boxes.copy(), live=search.tree.live.copy())
        self.available = self._unused._replace(search=search._replace(tree=tree))
        self.available.uses[:] = uses
        self.available.lists.complete_to[:] = NO_LIST
        find_lowest_rows(self.available)

    def renew_shortlists(
        self, asking: Ints, length: int, fewest: int, progress: Callable[[float], None]
    ) -> None:
        """Keep lists for the cells ``asking`` alone, and renew those with under ``fewest`` left.

        Searching for many at once is several times faster than one by one.
        """
        self._prune_tree()
        side = self.available
        lists = side.lists
        owner, place = self._entries_left(asking)
        sizes = np.bincount(owner, minlength=len(asking))
        complete_to = lists.complete_to[asking]
        is_stale = (sizes < fewest) & (complete_to < np.inf)
        found = neighbors_of(side.search, asking[is_stale], length, progress=progress)
        lists.complete_to[:] = NO_LIST

        # The lists that are kept go first, without their used-up entries.
        kept = asking[~is_stale]
        kept_places = place[~is_stale[owner]]
        lists.stops[kept] = sizes[~is_stale].cumsum()
        lists.starts[kept] = lists.stops[kept] - sizes[~is_stale]
        lists.complete_to[kept] = complete_to[~is_stale]

        renewed = asking[is_stale]
        lists.starts[renewed] = len(kept_places) + found.starts[:-1]
        lists.stops[renewed] = len(kept_places) + found.starts[1:]
        is_cut_short = np.diff(found.starts) >= length
        last_asked_for = found.starts[:-1][is_cut_short] + length - 1
        lists.complete_to[renewed] = np.inf
        lists.complete_to[renewed[is_cut_short]] = found.distance[last_asked_for]

        filled = len(kept_places) + len(found.index)
        lists.filled[0] = filled
        # There is room for some single searches, and always for one that lists every cell.
        room = filled + 8 * len(asking) + 10_000 + len(side.members.roots)
        cells = np.empty(room, np.int64)
        distance = np.empty(room)
        np.concatenate([lists.cells[kept_places], found.index], out=cells[:filled])
        np.concatenate([lists.distance[kept_places], found.distance], out=distance[:filled])
        self.available = side._replace(lists=lists._replace(cells=cells, distance=distance))

    def likely_choices(self, asking: Ints) -> tuple[Ints, Floats]:
        """The cells that are likely to be chosen, and each list's distance to its first choice.

        Likely are first choices, and the whole of a list whose first choice is contested.
        """
        lists = self.available.lists
        owner, place = self._entries_left(asking)
        cells = lists.cells[place]
        is_first = np.diff(owner, prepend=-1) > 0
        times_wanted = np.bincount(cells[is_first], minlength=len(self._cells.units))
        is_contested = np.zeros(len(asking), bool)
        is_contested[owner[is_first]] = times_wanted[cells[is_first]] > 1
        times_wanted[cells[is_contested[owner]]] = 1
        first_distance = np.zeros(len(lists.starts))
        first_distance[asking[owner[is_first]]] = lists.distance[place[is_first]]
        return np.flatnonzero(times_wanted), first_distance

    def _prune_tree(self) -> None:
        """Rebuild the tree if it has thinned out, since a search scans the used-up cells too."""
        side = self.available
        old = side.search.tree
        left = np.flatnonzero(side.lowest[side.members.roots] != USED_UP)
        if not _FEWEST_TO_REBUILD < len(left) < _SHARE_TO_REBUILD * len(old.order):
            return
        stratum_count = int(np.count_nonzero(old.nodes[:, PARENT] < 0))
        tree = build_tree(self._cells.take(left), side.search.calipers.widths, stratum_count)
        leaf = np.empty_like(side.leaf)
        bit = np.empty_like(side.bit)
        leaf[left], bit[left] = locate(tree)
        search = side.search._replace(
            tree=tree._replace(order=left[tree.order].astype(tree.order.dtype)),
            bundles=bundle_leaves(tree, self._cells.units.points.shape[1]),
        )
        packet = new_packet(search, 2 * len(left), lanes=1)
        self.available = side._replace(search=search, leaf=leaf, bit=bit, packet=packet)

    def _entries_left(self, asking: Ints) -> tuple[Ints, Ints]:
        """Each entry of these lists whose cell is not used up: whose it is, and its place."""
        side = self.available
        lists = side.lists
        starts = lists.starts[asking]
        sizes = np.where(lists.complete_to[asking] == NO_LIST, 0, lists.stops[asking] - starts)
        owner = np.arange(len(asking)).repeat(sizes)
        entries_before = sizes.cumsum() - sizes
        place = np.arange(len(owner)) + (starts - entries_before)[owner]
        is_left = side.lowest[side.members.roots[lists.cells[place]]] != USED_UP
        return owner[is_left], place[is_left]
