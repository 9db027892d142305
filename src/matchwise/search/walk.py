"""Walk a tree with a packet of queries: filter in float32, then decide in float64."""

from typing import Any, NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.search.compiled import aligned, frozen, lean_kernel, subroutine
from matchwise.search.lanes import (
    NARROW,
    TILE,
    WIDE,
    add_product,
    at_most,
    bit_count,
    first_bits,
    greater,
    lesser,
    load_narrow,
    load_tile,
    load_wide,
    lowest_bit,
    minus,
    narrow,
    store,
    subtract_product,
    wide,
    without_lowest,
)
from matchwise.search.problem import Limits, Units
from matchwise.search.ranks import kth_smallest, sort_pairs
from matchwise.search.sketch import Singles, Sketch
from matchwise.search.tree import (
    AXIS,
    CHILD,
    DEPTH,
    START,
    STOP,
    Places,
    Tree,
    build,
    column_length,
    safe_half,
)

PACKET = WIDE
_UNBOUNDED = 3e38  # Finite, so that the infinitely far box of an empty node is passed over.


class Exact(NamedTuple):
    """One side as it was given, in the one layout that kernels are compiled for."""

    points: Floats
    windows: Floats
    avoid: Ints


class Search(NamedTuple):
    """A pool's tree, and the queries for it.

    A row of ``probes`` is a query's sketch, followed by the two ends of each of its windows.
    It starts from node ``roots[q]``, and `find_homes` puts its own leaf in ``homes[q]``.
    """

    tree: Tree
    pool: Exact
    queries: Exact
    probes: Singles
    margins: Floats
    roots: Ints
    homes: Ints
    widths: Floats
    radius: float
    slack: float
    tolerance: float
    scale: float
    relative: float


class Packet(NamedTuple):
    """Room for one walk. Each query has a lane, and collects its candidates in a row of ``found``.

    ``squares`` are the candidates' squared float32 distances, and ``bounds`` the greatest that
    can still matter. A lane's bound is tightened when its size reaches ``due``.
    """

    probes: Singles
    halves: Singles
    bounds: Singles
    sizes: Ints
    due: Ints
    found: Places
    squares: Singles
    leaf: Singles
    stack: Ints


def prepare(queries: Sketch, pool: Sketch, limits: Limits) -> Search:
    """Build the pool's tree, and lay out the queries for it."""
    asked, offered = _exact(queries.units), _exact(pool.units)
    widths = np.array(limits.widths[: offered.windows.shape[1]], np.float64)
    roots, strata = np.zeros(len(queries.units), np.int64), 1
    if queries.units.strata is not None and pool.units.strata is not None:
        roots = queries.units.strata.astype(np.int64)
        strata = 1 + int(max(roots.max(), pool.units.strata.max()))
    tree = build(pool, widths, strata)
    probes = queries.rows
    if len(widths) or asked.avoid.size:
        reach = widths * (1 + 1e-15)
        ends = [queries.round_windows(asked.windows + sign * reach) for sign in (-1, 1)]
        probes = np.hstack([probes, *ends])
        # Codes that float32 would confuse are left to the exact check.
        codes = probes[:, asked.points.shape[1] + len(widths) : queries.rows.shape[1]]
        codes[abs(codes) >= 2**24] = np.nan
    homes = np.empty_like(roots)
    numbers = limits.radius, limits.slack, limits.tolerance, pool.scale, pool.relative
    return Search(
        tree, offered, asked, probes, queries.margins, roots, homes, widths, *map(float, numbers)
    )


def _exact(units: Units) -> Exact:
    absent = np.empty((len(units), 0))
    return Exact(
        frozen(units.points, np.float64),
        frozen(absent if units.windows is None else units.windows, np.float64),
        frozen(absent if units.avoid is None else units.avoid, np.int64),
    )


def new_packet(search: Search, lanes: int, room: int) -> Packet:
    """A packet for up to ``lanes`` queries, with ``room`` candidates each."""
    room += 2 * WIDE
    return Packet(
        aligned(search.probes.shape[1] * PACKET),
        aligned(PACKET),
        aligned(PACKET),
        np.empty(lanes, np.int64),
        np.empty(lanes, np.int64),
        np.empty((lanes, room), np.int32),
        np.empty(lanes * room + WIDE, np.float32),
        aligned(WIDE),
        np.empty((search.tree.nodes[:, DEPTH].max() + PACKET + 2, 2), np.int64),
    )


@lean_kernel
def find_homes(search: Search, asking: Ints) -> None:
    nodes, cuts = search.tree.nodes, search.tree.cuts
    for i in range(len(asking)):
        q = asking[i]
        node = search.roots[q]
        while nodes[node, CHILD]:
            node = nodes[node, CHILD] + (search.probes[q, nodes[node, AXIS]] > cuts[node])
        search.homes[q] = node


@subroutine
def walk(search: Search, packet: Packet, asking: Ints, first: int, lanes: int, k: int) -> bool:
    """Collect candidates for the queries ``asking[first:first + lanes]``, all of one stratum.

    They include the ``k`` nearest and their ties. False means that the packet has too little room.
    """
    nodes, cuts, boxes, offsets, live, blocks, order = search.tree
    probes, halves, bounds, sizes, due, found, squares, leaf, stack = packet
    dimensions, windows = search.pool.points.shape[1], len(search.widths)
    columns, room = boxes.shape[2], found.shape[1]

    # Each query sees its own leaf first, so that it starts from the root with a tight bound.
    stack[0, 0], stack[0, 1] = search.roots[asking[first]], first_bits(lanes)
    height = 1
    for lane in range(lanes):
        q = asking[first + lane]
        for j in range(search.probes.shape[1]):
            probes[j * PACKET + lane] = search.probes[q, j]
        square = 0.0
        for j in range(dimensions):
            square += search.probes[q, j] * search.probes[q, j]
        halves[lane] = square * safe_half(dimensions)
        bounds[lane] = _bound(search.radius * search.scale, search.margins[q], search.relative)
        sizes[lane], due[lane] = 0, k
        if height == 1 or stack[height - 1, 0] != search.homes[q]:
            stack[height, 0], stack[height, 1] = search.homes[q], 0
            height += 1
        stack[height - 1, 1] |= 1 << lane
    at_home, misses = True, 0

    while height:
        height -= 1
        at_home &= height > 0
        node = stack[height, 0]
        active = _reaching(boxes, node, probes, bounds, stack[height, 1], dimensions, windows)
        if not active:
            continue
        child = nodes[node, CHILD]
        if child:
            left = active & at_most(load_wide(probes, nodes[node, AXIS] * PACKET), cuts[node])
            near = 0 if 2 * bit_count(left) >= bit_count(active) else 1
            stack[height, 0], stack[height + 1, 0] = child + 1 - near, child + near
            stack[height, 1] = stack[height + 1, 1] = active
            height += 2
            continue

        start, offset = nodes[node, START], offsets[node]
        length = column_length(nodes[node, STOP] - start)
        # Screening pays while most scans find nothing.
        misses = min(misses + bit_count(active), 200)
        if misses > 100 and bit_count(active) > 2:
            active = _screen(
                packet, blocks, offset, length, live[node], active, dimensions, columns
            )
        while active:
            lane = lowest_bit(active)
            active = without_lowest(active)
            total = wide(0.0)
            for j in range(dimensions):
                probe = probes[np.uint64(j * PACKET + lane)]
                gap = minus(load_wide(blocks, offset + j * length), probe)
                total = add_product(total, gap, gap)
            hits = at_most(total, bounds[lane]) & live[node]
            if not hits:
                continue
            q, misses = asking[first + lane], max(misses - 3, 0)
            if search.homes[q] == node and not at_home:
                continue

            store(leaf, 0, total)
            for j in range(dimensions, columns):
                values = load_wide(blocks, offset + j * length)
                if j < dimensions + windows:
                    low = (columns + j - dimensions) * PACKET + lane
                    hits &= at_most(probes[low], values)
                    hits &= at_most(values, probes[low + windows * PACKET])
                else:
                    code = probes[j * PACKET + lane]
                    hits &= ~(at_most(values, code) & at_most(code, values))
            size = sizes[lane]
            while hits:
                i = lowest_bit(hits)
                hits = without_lowest(hits)
                if columns == dimensions or _allowed(search, q, order[start + i]):
                    found[lane, size], squares[lane * room + size] = start + i, leaf[i]
                    size += 1
            if size >= due[lane] or size > room - WIDE:
                size = _tighten(search, packet, q, lane, size, k)
                due[lane] = size + 1 + size // 4
                if size > room - WIDE - size // 4:
                    return False
            sizes[lane] = size
    return True


@subroutine
def _reaching(
    boxes: Singles,
    node: int,
    probes: Singles,
    bounds: Singles,
    active: int,
    dimensions: int,
    windows: int,
) -> int:
    """Those active lanes for which the node's box might hold a candidate."""
    columns, reaching = boxes.shape[2], 0
    for first in range(0, PACKET, NARROW):
        if not (active >> first) & first_bits(NARROW):
            continue
        total = narrow(0.0)
        for j in range(dimensions):
            probe = load_narrow(probes, j * PACKET + first)
            gap = minus(probe, greater(lesser(probe, boxes[node, 1, j]), boxes[node, 0, j]))
            total = add_product(total, gap, gap)
        reaching |= at_most(total, load_narrow(bounds, first)) << first
    for j in range(dimensions, columns):
        least, greatest = boxes[node, 0, j], boxes[node, 1, j]
        if j < dimensions + windows:
            low = (columns + j - dimensions) * PACKET
            reaching &= at_most(load_wide(probes, low), greatest)
            reaching &= at_most(least, load_wide(probes, low + windows * PACKET))
        else:
            code = load_wide(probes, j * PACKET)
            reaching &= ~(at_most(greatest, code) & at_most(code, least))
    return reaching & active


@subroutine
def _screen(
    packet: Packet,
    blocks: Singles,
    offset: int,
    length: int,
    live: int,
    active: int,
    dimensions: int,
    columns: int,
) -> int:
    """Those active lanes that might have a candidate in a leaf, by dot products, four at a time.

    This needs half the arithmetic of taking differences, but is too coarse to rank candidates.
    """
    probes, halves, bounds, passed = packet.probes, packet.halves, packet.bounds, 0
    while active:
        a, active = _next_lane(active, active)
        b, active = _next_lane(active, a)
        c, active = _next_lane(active, a)
        d, active = _next_lane(active, a)
        for first in range(0, WIDE, TILE):
            to_a = to_b = to_c = to_d = load_tile(blocks, offset + columns * length + first)
            for j in range(dimensions):
                values = load_tile(blocks, offset + j * length + first)
                to_a = subtract_product(to_a, values, probes[np.uint64(j * PACKET + a)])
                to_b = subtract_product(to_b, values, probes[np.uint64(j * PACKET + b)])
                to_c = subtract_product(to_c, values, probes[np.uint64(j * PACKET + c)])
                to_d = subtract_product(to_d, values, probes[np.uint64(j * PACKET + d)])
            passed |= _passes(to_a, bounds[a], halves[a], live >> first) << a
            passed |= _passes(to_b, bounds[b], halves[b], live >> first) << b
            passed |= _passes(to_c, bounds[c], halves[c], live >> first) << c
            passed |= _passes(to_d, bounds[d], halves[d], live >> first) << d
    return passed


@subroutine
def _next_lane(active: int, otherwise: int) -> tuple[int, int]:
    return (lowest_bit(active) if active else otherwise) & (PACKET - 1), without_lowest(active)


@subroutine
def _passes(totals: Any, bound: np.float32, half: np.float32, live: int) -> int:
    return 1 if at_most(totals, np.float32(0.5) * bound - half) & live else 0


@subroutine
def _allowed(search: Search, q: int, row: int) -> bool:
    allowed = True
    for j in range(len(search.widths)):
        allowed &= (
            abs(search.pool.windows[row, j] - search.queries.windows[q, j]) <= search.widths[j]
        )
    for j in range(search.pool.avoid.shape[1]):
        allowed &= search.pool.avoid[row, j] != search.queries.avoid[q, j]
    return allowed


@subroutine
def _bound(distance: float, margin: float, relative: float) -> float:
    """The greatest squared float32 distance that a unit within ``distance`` can show."""
    reach = distance * (1 + relative) + margin
    square = reach * reach * (1 + 1e-6)
    return square if square < _UNBOUNDED else _UNBOUNDED


@subroutine
def _tighten(search: Search, packet: Packet, q: int, lane: int, size: int, k: int) -> int:
    """Lower a lane's bound to what its k-th candidate proves, and return how many remain."""
    found, squares = packet.found, packet.squares
    start, margin = lane * found.shape[1], search.margins[q]
    kth = np.float64(kth_smallest(squares, start, size, k))
    farthest = (np.sqrt(kth) + margin) / (1 - search.relative) + search.slack * search.scale
    tied = np.sqrt(farthest * farthest + search.tolerance * search.scale * search.scale)
    bound = np.float32(_bound(tied, margin, search.relative))
    if bound >= packet.bounds[lane]:
        return size
    packet.bounds[lane] = bound
    kept = 0
    for i in range(size):
        square = squares[start + i]
        found[lane, kept], squares[start + kept] = found[lane, i], square
        kept += square <= bound
    return kept


@subroutine
def measure(
    search: Search, packet: Packet, q: int, lane: int, index: Ints, distance: Floats, start: int
) -> int:
    """Write a lane's candidates within the radius, nearest first, and return where they end."""
    points, asked = search.pool.points, search.queries.points
    stop = start + packet.sizes[lane]
    for i in range(stop - start):
        row = search.tree.order[packet.found[lane, i]]
        square = 0.0
        for j in range(points.shape[1]):
            gap = points[row, j] - asked[q, j]
            square += gap * gap
        index[start + i], distance[start + i] = row, np.sqrt(square)
    sort_pairs(distance, index, start, stop)
    while stop > start and distance[stop - 1] > search.radius:
        stop -= 1
    return stop
