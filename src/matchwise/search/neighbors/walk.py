"""Walk a tree with a packet of queries, collecting candidates by their float32 distances."""

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import integer, lean_kernel, subroutine
from matchwise.search.calipers import within_caliper
from matchwise.search.lanes import (
    WIDE,
    add_product,
    at_most,
    bit_count,
    first_bits,
    least_among,
    load_wide,
    lowest_bit,
    minus,
    prefetch,
    store,
    wide,
    without_lowest,
)
from matchwise.search.neighbors.bundles import BUNDLE
from matchwise.search.neighbors.filters import lanes_near_box, perhaps_allowed, screen_branch
from matchwise.search.neighbors.float32 import LARGEST
from matchwise.search.neighbors.layout import PACKET, Packet, Search
from matchwise.search.neighbors.ranking import tie_limit
from matchwise.search.neighbors.screen import fill_screen, screen_limit
from matchwise.search.neighbors.sorting import kth_smallest
from matchwise.search.neighbors.splitting import AXIS, CHILD, START, STOP
from matchwise.search.neighbors.tree import column_length

_UNBOUNDED = 3e38  # Finite, so that the infinitely far box of an empty node is passed over.

# The columns of a packet's stack.
_NODE = 0
_LANES = 1

# Branches are screened while most scans find nothing. Until then, going leaf by leaf, nearest
# first, lowers the bounds sooner. Each scan adds one to a count of misses, and one that finds
# something takes several off.
_MISSES_TO_SCREEN = 16
_MOST_MISSES = 200
_MISSES_FORGIVEN = 3

_DESCENDING_TOGETHER = 16


@lean_kernel
def find_homes(search: Search, asking: Ints) -> None:
    """Record the leaf that each of the queries ``asking`` falls in."""
    nodes = search.tree.nodes
    cuts = search.tree.cuts
    homes = search.homes
    # Several queries go down a level at a time, so that their waits for memory overlap.
    for first in range(0, len(asking), _DESCENDING_TOGETHER):
        stop = min(first + _DESCENDING_TOGETHER, len(asking))
        for i in range(first, stop):
            homes[asking[i]] = search.roots[asking[i]]
        is_descending = True
        while is_descending:
            is_descending = False
            for i in range(first, stop):
                query = np.uint64(asking[i])
                node = np.uint64(homes[query])
                if nodes[node, CHILD]:
                    goes_right = search.query_rows[query, nodes[node, AXIS]] > cuts[node]
                    homes[query] = nodes[node, CHILD] + goes_right
                    is_descending = True


@subroutine
def walk(search: Search, packet: Packet, asking: Ints, first: int, lanes: int, k: int) -> bool:
    """Collect candidates for the queries ``asking[first:first + lanes]``, all of one stratum.

    They include the ``k`` nearest and their ties. False means that the packet has too little room.
    """
    nodes, cuts, boxes, offsets, live, blocks, _ = search.tree
    queries = packet.queries
    bounds = packet.bounds
    stack = packet.stack
    dimensions = search.pool.points.shape[1]
    calipers = len(search.calipers.widths)

    height = _load_packet(search, packet, asking, first, lanes, k)
    is_visiting_homes = True
    misses = 0
    futile_tests = integer(0)
    while height:
        height -= 1
        is_visiting_homes &= height > 0
        node = stack[height, _NODE]
        active = stack[height, _LANES]
        active = lanes_near_box(boxes, node, queries, bounds, active, dimensions, calipers)
        if not active:
            continue
        bundle = search.bundles.branches[node, BUNDLE]
        if bundle >= 0 and misses > lanes + _MISSES_TO_SCREEN:
            leaves, screened, futile_tests = screen_branch(
                search, packet, node, active, futile_tests
            )
            misses = min(misses, _MOST_MISSES) + screened
            while leaves:
                i = lowest_bit(leaves)
                leaves = without_lowest(leaves)
                stack[height, _NODE] = search.bundles.leaves[bundle, i]
                stack[height, _LANES] = packet.leaf_lanes[i]
                height += 1
            continue
        child = nodes[node, CHILD]
        if child:
            # The child that most lanes fall in is visited first.
            left = active & at_most(load_wide(queries, nodes[node, AXIS] * PACKET), cuts[node])
            nearer = 0 if 2 * bit_count(left) >= bit_count(active) else 1
            stack[height, _NODE] = child + 1 - nearer
            stack[height, _LANES] = active
            stack[height + 1, _NODE] = child + nearer
            stack[height + 1, _LANES] = active
            height += 2
            continue

        offset = offsets[node]
        length = column_length(nodes[node, STOP] - nodes[node, START])
        misses += bit_count(active)
        while active:
            lane = lowest_bit(active)
            active = without_lowest(active)
            squares = wide(0.0)
            for j in range(dimensions):
                value = queries[np.uint64(j * PACKET + lane)]
                gap = minus(load_wide(blocks, offset + j * length), value)
                squares = add_product(squares, gap, gap)
            hits = at_most(squares, bounds[lane]) & live[node]
            if not hits:
                continue
            misses = max(misses - _MISSES_FORGIVEN, 0)
            query = asking[first + lane]
            if search.homes[query] == node and not is_visiting_homes:
                continue  # It has these candidates already.
            if k == 1 and boxes.shape[2] == dimensions:
                # With no rule to forbid it, the nearest hit rules out most others at once.
                _lower_bound(search, packet, query, lane, least_among(squares, hits))
                hits &= at_most(squares, bounds[lane])
            store(packet.leaf_squares, 0, squares)
            if not _collect(search, packet, query, lane, node, hits, k):
                return False
    return True


@subroutine
def _collect(
    search: Search, packet: Packet, query: int, lane: int, leaf: int, hits: int, k: int
) -> bool:
    """Add the allowed ``hits`` to a lane's candidates. False means that it has too little room."""
    tree = search.tree
    dimensions = search.pool.points.shape[1]
    calipers = len(search.calipers.widths)
    columns = tree.boxes.shape[2]
    room = packet.candidates.shape[1]
    start = tree.nodes[leaf, START]
    length = column_length(tree.nodes[leaf, STOP] - start)
    hits &= perhaps_allowed(
        packet.queries, lane, tree.blocks, tree.offsets[leaf], length, dimensions, calipers, columns
    )
    size = integer(packet.sizes[lane])
    while hits:
        i = lowest_bit(hits)
        hits = without_lowest(hits)
        if columns == dimensions or _is_allowed(search, query, tree.order[start + i]):
            packet.candidates[lane, size] = start + i
            packet.squares[lane * room + size] = packet.leaf_squares[i]
            size += 1
    if size >= packet.tighten_at[lane] or size > room - WIDE:
        size = _tighten(search, packet, query, lane, size, k)
        packet.tighten_at[lane] = size + 1 + size // 4
        if size > room - WIDE - size // 4:
            return False
    packet.sizes[lane] = size
    return True


@subroutine
def _load_packet(
    search: Search, packet: Packet, asking: Ints, first: int, lanes: int, k: int
) -> int:
    """Put the queries in their lanes, and return the height of the stack.

    The root goes at the bottom and the queries' own leaves above it. So each query sees its own
    leaf first, and starts from the root with a tight bound.
    """
    stack = packet.stack
    rows = search.query_rows
    dimensions = search.pool.points.shape[1]
    stack[0, _NODE] = search.roots[asking[first]]
    stack[0, _LANES] = first_bits(lanes)
    height = 1
    for lane in range(lanes):
        query = asking[first + lane]
        prefetch(search.slacks, query)
        prefetch(search.queries.points, query * dimensions)
        for j in range(rows.shape[1]):
            packet.queries[j * PACKET + lane] = rows[query, j]
        radius = search.radii[query] * search.scale
        packet.bounds[lane] = _bound(radius, search.margins[query], search.relative)
        packet.sizes[lane] = 0
        packet.tighten_at[lane] = k
        if height == 1 or stack[height - 1, _NODE] != search.homes[query]:
            stack[height, _NODE] = search.homes[query]
            stack[height, _LANES] = 0
            height += 1
        stack[height - 1, _LANES] |= 1 << lane
    if len(search.bundles.screens):
        fill_screen(
            packet.screen, integer(0), packet.queries, integer(0), integer(PACKET), dimensions
        )
        for lane in range(lanes):
            limit = screen_limit(packet.screen, lane, float(packet.bounds[lane]), dimensions)
            packet.screen_limits[lane] = limit
    return height


@subroutine
def _is_allowed(search: Search, query: int, row: int) -> bool:
    pool = search.pool
    queries = search.queries
    allowed = True
    for j in range(len(search.calipers.widths)):
        allowed &= within_caliper(
            search.calipers, j, queries.caliper_values[query, j], pool.caliper_values[row, j]
        )
    for j in range(pool.anti_exact.shape[1]):
        allowed &= pool.anti_exact[row, j] != queries.anti_exact[query, j]
    return allowed


@subroutine
def _bound(distance: float, margin: float, relative: float) -> float:
    """The greatest squared float32 distance that a unit within ``distance`` can show."""
    longest = distance * (1 + relative) + margin
    square = longest * longest * (1 + 1e-6)
    return square if square < _UNBOUNDED else _UNBOUNDED


@subroutine
def _lower_bound(search: Search, packet: Packet, query: int, lane: int, square: np.float32) -> None:
    """Lower a lane's bound to what is proved by a k-th candidate at this squared distance."""
    margin = search.margins[query]
    kth = np.sqrt(np.float64(square))
    if kth + margin >= LARGEST / 2:
        return  # A unit may have been clipped, and be farther than it shows.
    true_kth_at_most = (kth + margin) / (1 - search.relative) / search.scale
    farthest_tie = tie_limit(true_kth_at_most, search.slacks[query], search.tolerance)
    bound = np.float32(_bound(farthest_tie * search.scale, margin, search.relative))
    if bound < packet.bounds[lane]:
        packet.bounds[lane] = bound
        if len(search.bundles.screens):
            dimensions = search.pool.points.shape[1]
            packet.screen_limits[lane] = screen_limit(packet.screen, lane, float(bound), dimensions)


@subroutine
def _tighten(search: Search, packet: Packet, query: int, lane: int, size: int, k: int) -> int:
    """Drop the candidates that a lane's k-th rules out, and return how many remain."""
    candidates = packet.candidates
    squares = packet.squares
    start = lane * candidates.shape[1]
    _lower_bound(search, packet, query, lane, kth_smallest(squares, start, size, k))
    bound = packet.bounds[lane]
    kept = 0
    for i in range(size):
        square = squares[start + i]
        candidates[lane, kept] = candidates[lane, i]
        squares[start + kept] = square
        kept += square <= bound
    return kept
