"""Tests that rule out many units, or a box for many queries, at once.

A mask has a bit for each lane of a packet, unit of a leaf, or leaf of a bundle. A row's columns are
its ``dimensions`` coordinates, then its ``calipers`` values, then its anti-exact codes.
"""

import numpy as np

from matchwise.runtime.kernels import integer, subroutine
from matchwise.search.lanes import (
    TILE,
    WIDE,
    add_product,
    at_most,
    bit_count,
    first_bits,
    greater,
    lesser,
    load_tile,
    load_wide,
    lowest_bit,
    minus,
    tile,
    wide,
    without_lowest,
)
from matchwise.search.neighbors.bundles import BUNDLE, FIRST_LEAF, LEAF_COUNT
from matchwise.search.neighbors.float32 import Singles
from matchwise.search.neighbors.layout import PACKET, Packet, Search
from matchwise.search.neighbors.screen import screen_leaf
from matchwise.search.neighbors.tree import HIGH, LOW

# Once this many lanes in a row were near every leaf of a branch, only one in so many is tested.
_FUTILE_TESTS = 32
_TEST_ONE_IN = 16


@subroutine
def lanes_near_box(
    boxes: Singles,
    node: int,
    queries: Singles,
    bounds: Singles,
    active: int,
    dimensions: int,
    calipers: int,
) -> int:
    """Those active lanes for which the node's box might hold a candidate."""
    columns = boxes.shape[2]
    near = 0
    for first in range(0, PACKET, TILE):
        if not (active >> first) & first_bits(TILE):
            continue
        squares = tile(0.0)
        for j in range(dimensions):
            values = load_tile(queries, j * PACKET + first)
            nearest_in_box = greater(lesser(values, boxes[node, HIGH, j]), boxes[node, LOW, j])
            gap = minus(values, nearest_in_box)
            squares = add_product(squares, gap, gap)
        near |= at_most(squares, load_tile(bounds, first)) << first
    for j in range(dimensions, columns):
        least = boxes[node, LOW, j]
        greatest = boxes[node, HIGH, j]
        if j < dimensions + calipers:
            low_ends = (columns + j - dimensions) * PACKET
            high_ends = low_ends + calipers * PACKET
            near &= at_most(load_wide(queries, low_ends), greatest)
            near &= at_most(least, load_wide(queries, high_ends))
        else:
            # The box is ruled out if all its units have the query's own code.
            codes = load_wide(queries, j * PACKET)
            near &= ~(at_most(greatest, codes) & at_most(codes, least))
    return near & active


@subroutine
def screen_branch(
    search: Search, packet: Packet, branch: int, active: int, futile_tests: int
) -> tuple[int, int, int]:
    """Test all the leaves of a bundle's branch, first by their boxes and then by their screens.

    Returns a mask of the leaves that some lanes pass, which are left in ``packet.leaf_lanes``.
    Also returns how many scans the screens stood in for, and the new count of futile tests.
    """
    bundles = search.bundles
    leaf_lanes = packet.leaf_lanes
    dimensions = search.pool.points.shape[1]
    calipers = len(search.calipers.widths)
    bundle = bundles.branches[branch, BUNDLE]
    own = first_bits(bundles.branches[branch, LEAF_COUNT]) << bundles.branches[branch, FIRST_LEAF]

    for i in range(WIDE):
        leaf_lanes[i] = 0
    lanes_near_all = integer(0)
    waiting = integer(0)
    while active:
        lane = lowest_bit(active)
        active = without_lowest(active)
        near = own
        futile_tests += 1
        if futile_tests < _FUTILE_TESTS or futile_tests % _TEST_ONE_IN == 0:
            near &= _leaves_near_lane(bundles.boxes, bundle, packet, lane, dimensions, calipers)
        waiting |= near
        if near == own:
            lanes_near_all |= 1 << lane
            continue
        futile_tests = 0
        while near:
            leaf_lanes[lowest_bit(near)] |= 1 << lane
            near = without_lowest(near)

    passed = 0
    screened = 0
    first = bundles.first_screen[bundle]
    while waiting:
        i = lowest_bit(waiting)
        waiting = without_lowest(waiting)
        coming = first + lowest_bit(waiting)
        lanes = lanes_near_all | int(leaf_lanes[i])
        live = search.tree.live[bundles.leaves[bundle, i]]
        screened += bit_count(lanes)
        leaf_lanes[i] = screen_leaf(
            packet.screen, packet.screen_limits, lanes, bundles.screens, first + i, live, coming
        )
        if leaf_lanes[i]:
            passed |= 1 << i
    return passed, screened, futile_tests


@subroutine
def _leaves_near_lane(
    boxes: Singles, bundle: int, packet: Packet, lane: int, dimensions: int, calipers: int
) -> int:
    """Those leaves of a bundle whose boxes might hold a candidate for one lane."""
    queries = packet.queries
    columns = boxes.shape[2]
    lows = (2 * bundle + LOW) * columns * WIDE
    highs = (2 * bundle + HIGH) * columns * WIDE
    squares = wide(0.0)
    for j in range(dimensions):
        value = queries[np.uint64(j * PACKET + lane)]
        below_high = lesser(value, load_wide(boxes, highs + j * WIDE))
        gap = minus(value, greater(below_high, load_wide(boxes, lows + j * WIDE)))
        squares = add_product(squares, gap, gap)
    near = at_most(squares, packet.bounds[lane])
    for j in range(dimensions, dimensions + calipers):
        low_end = (columns + j - dimensions) * PACKET + lane
        high_end = low_end + calipers * PACKET
        near &= at_most(queries[low_end], load_wide(boxes, highs + j * WIDE))
        near &= at_most(load_wide(boxes, lows + j * WIDE), queries[high_end])
    return int(near)


@subroutine
def perhaps_allowed(
    queries: Singles,
    lane: int,
    blocks: Singles,
    offset: int,
    length: int,
    dimensions: int,
    calipers: int,
    columns: int,
) -> int:
    """A leaf's units, less those that a lane's calipers or anti-exact codes certainly forbid."""
    allowed = -1  # Every bit is set.
    for j in range(dimensions, columns):
        values = load_wide(blocks, offset + j * length)
        if j < dimensions + calipers:
            low_end = (columns + j - dimensions) * PACKET + lane
            high_end = low_end + calipers * PACKET
            allowed &= at_most(queries[low_end], values)
            allowed &= at_most(values, queries[high_end])
        else:
            code = queries[j * PACKET + lane]
            allowed &= ~(at_most(values, code) & at_most(code, values))
    return allowed
