"""Exact nearest neighbours, ties included."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import frozen, integer, lean_kernel
from matchwise.runtime.memory import available
from matchwise.runtime.threads import in_parallel, spans, thread_count
from matchwise.search.lanes import prefetch
from matchwise.search.neighbors.float32 import round_sides
from matchwise.search.neighbors.layout import PACKET, Packet, Search, new_packet, prepare_search
from matchwise.search.neighbors.ranking import bounded, rank_candidates, ties_with
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.neighbors.splitting import START
from matchwise.search.neighbors.walk import find_homes, walk
from matchwise.search.problem import Limits, Neighbors, Units

_BYTES_PER_PAIR = 16
_PAIRS_THAT_ALWAYS_FIT = 10_000_000
_PAIRS_IN_A_PIECE = 2**20
_PAIRS_WORTH_THREADS = 500_000


class _Piece(NamedTuple):
    """The neighbours of some consecutive queries, end to end."""

    queries: slice
    rows: Ints
    distance: Floats


def nearest(
    queries: Units,
    pool: Units,
    k: int,
    limits: Limits = Limits(),  # noqa: B008
    *,
    counts: Ints | None = None,
    bounds: Floats | None = None,
    progress: Callable[[float], None] | None = None,
) -> Neighbors:
    """Find each query's ``k`` nearest allowed units, and every unit tied with the last.

    Pool row ``j`` stands for ``counts[j]`` identical units, at least one. A query with fewer than
    ``k`` allowed units gets them all. Equal distances are listed by row. An answer too large for
    memory raises MemoryError.

    ``bounds`` has a distance for each query, such as that of its ``k``-th neighbour in another
    pool. Units beyond it are left out, unless they tie with it.
    """
    if not len(queries) or not len(pool) or k < 1:
        return Neighbors.none(len(queries))
    search = prepare_search(*round_sides(queries, pool), limits)
    if bounds is not None:
        search = bounded(search, bounds)
    return neighbors_of(search, np.arange(len(queries)), k, counts, progress)


def neighbors_of(
    search: Search,
    asking: Ints,
    k: int,
    counts: Ints | None = None,
    progress: Callable[[float], None] | None = None,
    *,
    keep_ties: bool = True,
) -> Neighbors:
    """The neighbours of the queries ``asking``, in that order. Without ties, at most ``k`` each."""
    pool_size, dimensions = search.pool.points.shape
    k = int(min(k, pool_size if counts is None else counts.sum()))
    copies = frozen(() if counts is None else counts, np.int64)
    asking = np.array(asking, np.int64)
    in_parallel(lambda part: find_homes(search, asking[part]), spans(len(asking), 5_000))
    # Queries from the same corner of the tree share a packet, and so the nodes that they visit.
    order = stable_order(search.tree.nodes[search.homes[asking], START])
    asking = asking[order]
    sizes = np.zeros(len(asking), np.int64)
    budget = PairBudget(len(asking))

    def search_batch(batch: slice) -> list[_Piece]:
        pieces = []
        room = min(2 * k + 64, 2 * pool_size)
        packet = new_packet(search, room)
        done = batch.start
        while done < batch.stop:
            rest = slice(done, batch.stop)
            expected = min((batch.stop - done) * (k + 1), _PAIRS_IN_A_PIECE)
            index = np.empty(expected + packet.candidates.size, np.int64)
            distance = np.empty(len(index))
            answered, filled, needs_room = _search_until_full(
                search, packet, asking[rest], k, keep_ties, copies, sizes[rest], index, distance
            )
            budget.spend(answered, filled)
            pieces.append(_Piece(slice(done, done + answered), index[:filled], distance[:filled]))
            done += answered
            if needs_room:
                room *= 4
                packet = new_packet(search, room)
        return pieces

    found = in_parallel(search_batch, _batches(len(asking), pool_size, dimensions), progress)
    return _in_original_order(found, order, sizes)


class PairBudget:
    """Counts the pairs found, to stop before memory runs out."""

    def __init__(self, queries: int) -> None:
        self.queries = queries
        self.answered = 0
        self.pairs = 0

    def spend(self, answered: int, pairs: int) -> None:
        self.answered += answered
        self.pairs += pairs
        if self.pairs > _PAIRS_THAT_ALWAYS_FIT:
            expected = self.pairs * self.queries / self.answered
            # The first queries may be untypical, so only a tenth of the forecast is believed.
            if max(self.pairs, expected / 10) * _BYTES_PER_PAIR > available():
                raise MemoryError(f"The search would list about {expected:,.0f} pairs.")


def _batches(queries: int, pool_size: int, dimensions: int) -> list[slice]:
    """Long enough to be worth a thread, and short enough for progress even in a full scan."""
    packets = -(-queries // PACKET)
    # A packet is soon done in a small pool, or in few dimensions.
    fewest_packets = max(2, 25_000 // (pool_size + 1000), 32 // max(dimensions, 1))
    usual_packets = min(64, 1 + 300_000_000 // (1 + pool_size * dimensions))
    batches_per_thread = max(20, packets // (usual_packets * thread_count()))
    parts = spans(packets, fewest_packets, batches_per_thread)
    return [slice(part.start * PACKET, min(part.stop * PACKET, queries)) for part in parts]


def _in_original_order(batches: list[list[_Piece]], order: Ints, sizes: Ints) -> Neighbors:
    """The ``i``-th query searched was query ``order[i]``, and has ``sizes[i]`` neighbours."""
    starts = np.zeros(len(order) + 1, np.int64)
    starts[1:][order] = sizes
    np.cumsum(starts, out=starts)
    total = starts[-1]
    found = Neighbors(starts, np.empty(total, np.int64), np.empty(total))

    def copy_out(pieces: list[_Piece]) -> None:
        while pieces:  # Each piece is freed once it is copied.
            queries, rows, distance = pieces.pop()
            _scatter(order[queries], rows, distance, starts, found.index, found.distance)

    in_parallel(copy_out, batches if total > _PAIRS_WORTH_THREADS else [list(chain(*batches))])
    return found


@lean_kernel
def _search_until_full(
    search: Search,
    packet: Packet,
    asking: Ints,
    k: int,
    keep_ties: bool,
    copies: Ints,
    sizes: Ints,
    index: Ints,
    distance: Floats,
) -> tuple[int, int, bool]:
    """Answer queries until the output or the packet is full.

    Returns the queries answered, the pairs written, and whether the packet needs more room.
    """
    done = integer(0)
    filled = integer(0)
    while done < len(asking) and filled + packet.candidates.size <= len(index):
        lanes = integer(1)
        while (
            lanes < len(packet.sizes)
            and done + lanes < len(asking)
            and search.roots[asking[done + lanes]] == search.roots[asking[done]]
        ):
            lanes += 1
        if not walk(search, packet, asking, done, lanes, k):
            return done, filled, True
        for lane in range(lanes):
            if packet.sizes[lane]:
                row = search.tree.order[packet.candidates[lane, 0]]
                prefetch(search.pool.points, row * search.pool.points.shape[1])
        for lane in range(lanes):
            query = asking[done]
            stop = rank_candidates(search, packet, query, lane, k, index, distance, filled)
            # Keep the k nearest units, and then those that tie with the last.
            end = filled
            units = 0
            while end < stop and units < k:
                units += copies[index[end]] if len(copies) else 1
                end += 1
            if keep_ties and end < stop:
                kth = distance[end - 1]
                slack = search.slacks[query]
                while end < stop and ties_with(distance[end], kth, slack, search.tolerance):
                    end += 1
            sizes[done] = end - filled
            filled = end
            done += 1
    return done, filled, False


@lean_kernel
def _scatter(
    queries: Ints, index: Ints, distance: Floats, starts: Ints, to_index: Ints, to_distance: Floats
) -> None:
    """Copy the neighbours of ``queries``, which lie end to end, to their places from ``starts``."""
    source = 0
    for i in range(len(queries)):
        for place in range(starts[queries[i]], starts[queries[i] + 1]):
            to_index[place] = index[source]
            to_distance[place] = distance[source]
            source += 1
