"""A k-d tree for each stratum, with leaves laid out for vector arithmetic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Floats, Ints
from matchwise.search.compiled import (
    aligned,
    in_parallel,
    lean_kernel,
    spans,
    subroutine,
    thread_count,
)
from matchwise.search.lanes import (
    NARROW,
    WIDE,
    add_product,
    at_most,
    claim,
    first_bits,
    greater,
    lesser,
    load_narrow,
    load_wide,
    lowest_bit,
    minus,
    narrow,
    plus,
    store,
    without_lowest,
)
from matchwise.search.problem import Units
from matchwise.search.ranks import kth_smallest, stable_order
from matchwise.search.sketch import Singles, Sketch

Places = NDArray[np.int32]

# The columns of `Tree.nodes`. A node holds `order[START:STOP]`. Its children are CHILD and
# CHILD + 1, and a leaf's CHILD is 0. A root's PARENT is -1.
START, STOP, CHILD, AXIS, PARENT, DEPTH = range(6)

LEAF = WIDE
_EVEN = 8 * LEAF  # Nodes up to this size are split by count, to fill their leaves.
_WORTH_A_THREAD = 8_000


class Tree(NamedTuple):
    """Node ``s`` is the root for stratum ``s``. A left child has the values up to its parent's cut.

    ``boxes[node]`` holds the least and greatest value of each column. A leaf's values start at
    ``blocks[offsets[node]]``, column after column, then a `safe_half` of each squared length.
    ``live[node]`` has a bit for each of its units that may still be found.
    """

    nodes: Places
    cuts: Singles
    boxes: Singles
    offsets: Ints
    live: Ints
    blocks: Singles
    order: Places


def build(pool: Sketch, widths: Floats, strata: int) -> Tree:
    rows = pool.rows
    size, columns = rows.shape
    dimensions = pool.units.points.shape[1]
    # Only the part that gets used is ever backed by memory.
    nodes = np.empty((strata + 2 * size, 6), np.int32)
    cuts = np.empty(len(nodes), np.float32)
    order = _plant_roots(pool.units, nodes[:strata])
    used = np.array([strata])
    spare = np.empty(size, np.int32)

    def split(tops: Ints, largest: int) -> None:
        sums = np.empty((2, columns + NARROW), np.float32)
        keys, stack = np.empty(_EVEN + WIDE, np.float32), np.empty(64, np.int64)
        _split(
            rows,
            dimensions,
            widths,
            order,
            spare,
            nodes,
            cuts,
            used,
            tops,
            largest,
            sums,
            keys,
            stack,
        )

    def split_all(largest: int) -> None:
        sizes = nodes[: used[0], STOP] - nodes[: used[0], START]
        tops = np.flatnonzero((nodes[: used[0], CHILD] == 0) & (sizes > largest))
        tops = tops[np.argsort(-sizes[tops])]
        tasks = min(len(tops), 16 * thread_count(), 1 + size // _WORTH_A_THREAD)
        in_parallel(lambda task: split(tops[task::tasks].copy(), largest), range(tasks))

    # Each pass leaves enough subtrees to keep more threads busy in the next.
    for share in (0.7, 0.25 / thread_count()):
        if size > 2 * _WORTH_A_THREAD:
            split_all(int(share * size))
    split_all(LEAF)
    nodes, cuts = nodes[: used[0]].copy(), cuts[: used[0]].copy()
    return _lay_out(rows, dimensions, nodes, cuts, order)


def _plant_roots(units: Units, roots: Places) -> Places:
    roots[:] = 0
    roots[:, PARENT] = -1
    if units.strata is None:
        roots[0, STOP] = len(units)
        return np.arange(len(units), dtype=np.int32)
    roots[:, STOP] = np.bincount(units.strata, minlength=len(roots)).cumsum()
    roots[1:, START] = roots[:-1, STOP]
    return stable_order(units.strata).astype(np.int32)


def _lay_out(rows: Singles, dimensions: int, nodes: Places, cuts: Singles, order: Places) -> Tree:
    columns = rows.shape[1]
    leaves = np.flatnonzero(nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(nodes[leaves, START])]
    sizes = nodes[leaves, STOP] - nodes[leaves, START]
    room = ((sizes + NARROW - 1) & -NARROW) * np.int64(columns + 1)
    offsets, live = np.zeros((2, len(nodes)), np.int64)
    offsets[leaves] = room.cumsum() - room
    boxes = np.empty((len(nodes), 2, columns), np.float32)
    tree = Tree(nodes, cuts, boxes, offsets, live, aligned(room.sum() + WIDE), order)

    def fill(part: slice) -> None:
        _fill_leaves(tree, rows, dimensions, leaves[part], np.empty((2, NARROW), np.float32))

    in_parallel(fill, spans(len(leaves), _WORTH_A_THREAD // LEAF))
    _fit_branches(nodes, boxes)
    return tree


@lean_kernel
def _split(
    rows: Singles,
    dimensions: int,
    widths: Floats,
    order: Places,
    spare: Places,
    nodes: Places,
    cuts: Singles,
    used: Ints,
    tops: Ints,
    largest: int,
    sums: Singles,
    keys: Singles,
    stack: Ints,
) -> None:
    """Split the nodes ``tops`` and their descendants until none has over ``largest`` units."""
    for top in range(len(tops)):
        stack[0], height = tops[top], 1
        while height:
            height -= 1
            node = stack[height]
            start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
            size = stop - start
            if size <= largest:
                continue
            step = size >> (5 if size < 4096 else 8)
            axis, cut = _widest(rows, dimensions, widths, order, start, stop, step, sums)
            if axis < 0:
                axis, cut = _widest(
                    rows, dimensions, widths, order, start, stop, step // step, sums
                )
            middle = start
            if axis >= 0:
                if size <= _EVEN:
                    cut = _even_cut(rows, order, start, size, axis, keys)
                middle = _partition(rows, order, spare, start, stop, axis, cut, keys)
            if middle in (start, stop):  # The rows are alike, so any halves will do.
                axis, middle = 0, start + (size + LEAF) // (2 * LEAF) * LEAF
            child = claim(used, 2)
            nodes[node, CHILD], nodes[node, AXIS], cuts[node] = child, axis, cut
            for new in range(child, child + 2):
                nodes[new, START] = start if new == child else middle
                nodes[new, STOP] = middle if new == child else stop
                nodes[new, CHILD], nodes[new, PARENT] = 0, node
                nodes[new, DEPTH] = nodes[node, DEPTH] + 1
            # The smaller child goes first, which bounds the stack.
            smaller = 1 if stop - middle < middle - start else 0
            stack[height], stack[height + 1] = child + 1 - smaller, child + smaller
            height += 2


@subroutine
def _widest(
    rows: Singles,
    dimensions: int,
    widths: Floats,
    order: Places,
    start: int,
    stop: int,
    step: int,
    sums: Singles,
) -> tuple[int, np.float32]:
    """The column to split and its mean, judged by every ``step``-th row; -1 if none varies."""
    columns = rows.shape[1]
    count = (stop - start + step - 1) // step
    for first in range(0, dimensions + len(widths), NARROW):
        origin = load_narrow(rows, order[start] * columns + first)
        total, squares = narrow(0.0), narrow(0.0)
        for i in range(count):
            gap = minus(load_narrow(rows, order[start + i * step] * columns + first), origin)
            total, squares = plus(total, gap), add_product(squares, gap, gap)
        store(sums, first, total)
        store(sums, sums.shape[1] + first, squares)
    axis, best = -1, 0.0
    for j in range(dimensions + len(widths)):
        variance = sums[1, j] / count - (sums[0, j] / count) ** 2
        if j >= dimensions:
            # A window goes before any coordinate while the node is several windows wide.
            excess = variance / (widths[j - dimensions] ** 2 + 1e-60)
            variance = excess * 1e100 if excess > 1 else 0.0
        if variance > best:
            axis, best = j, variance
    if axis < 0:
        return axis, np.float32(0)
    return axis, np.float32(rows[order[start], axis] + sums[0, axis] / count)


@subroutine
def _even_cut(
    rows: Singles, order: Places, start: int, size: int, axis: int, keys: Singles
) -> np.float32:
    """The cut that comes nearest to giving each side whole leaves, without parting equal values."""
    for i in range(size):
        keys[i] = rows[order[start + i], axis]
    leaves = (size + LEAF - 1) // LEAF
    wanted = size * (leaves // 2) // leaves
    cut = kth_smallest(keys, start - start, size, wanted)
    under = through = 0
    for i in range(size):
        under += keys[i] < cut
        through += keys[i] <= cut
    if through == size or (under > 0 and wanted - under < through - wanted):
        return np.nextafter(cut, np.float32(-np.inf))  # type: ignore[no-any-return]
    return cut


@subroutine
def _partition(
    rows: Singles,
    order: Places,
    spare: Places,
    start: int,
    stop: int,
    axis: int,
    cut: np.float32,
    keys: Singles,
) -> int:
    """Move the rows up to ``cut`` to the front, and return where they end."""
    left = right = first = start
    while first < stop:
        # Gathering apart from moving lets the cache misses overlap.
        count = min(WIDE, stop - first)
        for i in range(count):
            keys[i] = rows[np.uint32(order[np.uint64(first + i)]), np.uint64(axis)]
        low = at_most(load_wide(keys, 0), cut) & first_bits(count)
        high = ~low & first_bits(count)
        while high:
            spare[np.uint64(right)] = order[np.uint64(first + lowest_bit(high))]
            high, right = without_lowest(high), right + 1
        while low:
            order[np.uint64(left)] = order[np.uint64(first + lowest_bit(low))]
            low, left = without_lowest(low), left + 1
        first += WIDE
    for i in range(right - start):
        order[np.uint64(left + i)] = spare[np.uint64(start + i)]
    return left


@subroutine
def safe_half(dimensions: int) -> float:
    """One half, less the share of two rows' squared lengths that their dot product can be off."""
    return 0.5 - (dimensions + 4) * 2.0**-22


@subroutine
def column_length(size: int) -> int:
    """The room that a leaf of ``size`` units gives each column."""
    return (size + NARROW - 1) & -NARROW


@lean_kernel
def _fill_leaves(tree: Tree, rows: Singles, dimensions: int, leaves: Ints, ends: Singles) -> None:
    nodes, _, boxes, offsets, live, blocks, order = tree
    columns = rows.shape[1]
    for number in range(len(leaves)):
        leaf = leaves[number]
        start, size = nodes[leaf, START], nodes[leaf, STOP] - nodes[leaf, START]
        live[leaf] = first_bits(size)
        length, offset = column_length(size), offsets[leaf]
        for first in range(0, columns, NARROW):
            low, high = narrow(np.inf), narrow(-np.inf)
            for i in range(size):
                values = load_narrow(rows, order[start + i] * columns + first)
                low, high = lesser(values, low), greater(values, high)
            store(ends, 0, low)
            store(ends, NARROW, high)
            for j in range(first, min(first + NARROW, columns)):
                boxes[leaf, 0, j], boxes[leaf, 1, j] = ends[0, j - first], ends[1, j - first]
                for i in range(size):
                    row = np.uint32(order[np.uint64(start + i)])
                    blocks[np.uint64(offset + j * length + i)] = rows[row, np.uint64(j)]
        for first in range(0, length, NARROW):
            squares = narrow(0.0)
            for j in range(dimensions):
                values = load_narrow(blocks, offset + j * length + first)
                squares = add_product(squares, values, values)
            halves = add_product(narrow(0.0), squares, safe_half(dimensions))
            store(blocks, offset + columns * length + first, halves)


@subroutine
def _fit_branch(nodes: Places, boxes: Singles, node: int) -> None:
    child = nodes[node, CHILD]
    for j in range(boxes.shape[2]):
        boxes[node, 0, j] = min(boxes[child, 0, j], boxes[child + 1, 0, j])
        boxes[node, 1, j] = max(boxes[child, 1, j], boxes[child + 1, 1, j])


@lean_kernel
def _fit_branches(nodes: Places, boxes: Singles) -> None:
    for node in range(len(nodes) - 1, -1, -1):  # Children come after their parent.
        if nodes[node, CHILD]:
            _fit_branch(nodes, boxes, node)


def locate(tree: Tree) -> tuple[Places, Places]:
    """Each unit's leaf, and its bit in that leaf's ``live`` mask."""
    leaves = np.flatnonzero(tree.nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(tree.nodes[leaves, START])]
    starts = tree.nodes[leaves, START]
    sizes = tree.nodes[leaves, STOP] - starts
    leaf, bit = np.empty((2, len(tree.order)), np.int32)
    leaf[tree.order] = leaves.repeat(sizes)
    bit[tree.order] = np.arange(len(bit), dtype=np.int32) - starts.repeat(sizes)
    return leaf, bit


@subroutine
def remove(tree: Tree, leaf: int, bit: int) -> None:
    """Hide a unit from later searches. The boxes shrink when its leaf empties."""
    tree.live[leaf] &= ~(1 << np.int64(bit))
    if not tree.live[leaf]:
        for j in range(tree.boxes.shape[2]):
            tree.boxes[leaf, 0, j], tree.boxes[leaf, 1, j] = np.inf, -np.inf
        node = tree.nodes[leaf, PARENT]
        while node >= 0:
            _fit_branch(tree.nodes, tree.boxes, node)
            node = tree.nodes[node, PARENT]
