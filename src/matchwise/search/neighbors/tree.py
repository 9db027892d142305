"""A k-d tree for each stratum, with leaves laid out for vector arithmetic."""

from typing import Any, NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import aligned, lean_kernel, subroutine
from matchwise.runtime.threads import in_parallel, spans
from matchwise.search.lanes import (
    NARROW,
    WIDE,
    first_bits,
    greater,
    lesser,
    load_narrow,
    narrow,
    store,
)
from matchwise.search.neighbors.float32 import Rounded, Singles
from matchwise.search.neighbors.splitting import (
    CHILD,
    LEAF,
    PARENT,
    START,
    STOP,
    WORTH_A_THREAD,
    Places,
    split_into_nodes,
)

# The two corners of a box.
LOW = 0
HIGH = 1


class Tree(NamedTuple):
    """Node ``s`` is the root for stratum ``s``. A left child has the values up to its parent's cut.

    Parameters
    ----------
    nodes, cuts, order
        As `split_into_nodes` gives them.
    boxes
        For each node, the ``LOW`` and ``HIGH`` value of each column.
    offsets, blocks
        A leaf's values start at ``blocks[offsets[node]]``, column after column.
    live
        For each leaf, a bit for each of its units that may still be found.
    """

    nodes: Places
    cuts: Singles
    boxes: Singles
    offsets: Ints
    live: Ints
    blocks: Singles
    order: Places


def build_tree(pool: Rounded, caliper_widths: Floats, stratum_count: int) -> Tree:
    columns = pool.rows.shape[1]
    nodes, cuts, order = split_into_nodes(pool, caliper_widths, stratum_count)
    leaves, sizes = ordered_leaves(nodes)
    room = _whole_vectors(sizes) * np.int64(columns)
    offsets = np.zeros(len(nodes), np.int64)
    offsets[leaves] = room.cumsum() - room
    tree = Tree(
        nodes=nodes,
        cuts=cuts,
        boxes=np.empty((len(nodes), 2, columns), np.float32),
        offsets=offsets,
        live=np.zeros(len(nodes), np.int64),
        blocks=aligned(room.sum() + WIDE),
        order=order,
    )

    def fill(part: slice) -> None:
        corners = np.empty((2, NARROW), np.float32)
        _fill_leaves(tree, pool.rows, leaves[part], corners)

    in_parallel(fill, spans(len(leaves), WORTH_A_THREAD // LEAF))
    _fit_branches(nodes, tree.boxes)
    return tree


def locate(tree: Tree) -> tuple[Places, Places]:
    """Each unit's leaf, and its bit in that leaf's ``live`` mask."""
    leaves, sizes = ordered_leaves(tree.nodes)
    leaf = np.empty_like(tree.order)
    bit = np.empty_like(tree.order)
    leaf[tree.order] = leaves.repeat(sizes)
    bit[tree.order] = np.arange(len(bit), dtype=np.int32) - tree.nodes[leaves, START].repeat(sizes)
    return leaf, bit


@subroutine
def remove(tree: Tree, leaf: int, bit: int) -> None:
    """Hide a unit from later searches. The boxes shrink when its leaf empties."""
    tree.live[leaf] &= ~(1 << np.int64(bit))
    if not tree.live[leaf]:
        for j in range(tree.boxes.shape[2]):
            tree.boxes[leaf, LOW, j] = np.inf
            tree.boxes[leaf, HIGH, j] = -np.inf
        node = tree.nodes[leaf, PARENT]
        while node >= 0:
            _fit_branch(tree.nodes, tree.boxes, node)
            node = tree.nodes[node, PARENT]


def _whole_vectors(size: Any) -> Any:
    """``size``, rounded up to a multiple of ``NARROW``: the room that a leaf gives each column."""
    return (size + NARROW - 1) & -NARROW


column_length = subroutine(_whole_vectors)


def ordered_leaves(nodes: Places) -> tuple[Ints, Places]:
    """The leaves from left to right, and their sizes."""
    leaves = np.flatnonzero(nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(nodes[leaves, START])]
    return leaves, nodes[leaves, STOP] - nodes[leaves, START]


@lean_kernel
def _fill_leaves(tree: Tree, rows: Singles, leaves: Ints, corners: Singles) -> None:
    """Copy the rows of ``leaves`` into their blocks, and find their boxes."""
    order = tree.order
    blocks = tree.blocks
    columns = rows.shape[1]
    for number in range(len(leaves)):
        leaf = leaves[number]
        start = tree.nodes[leaf, START]
        size = tree.nodes[leaf, STOP] - start
        tree.live[leaf] = first_bits(size)
        length = column_length(size)
        offset = tree.offsets[leaf]
        for first in range(0, columns, NARROW):
            low = narrow(np.inf)
            high = narrow(-np.inf)
            for i in range(size):
                values = load_narrow(rows, order[start + i] * columns + first)
                low = lesser(values, low)
                high = greater(values, high)
            store(corners, LOW * NARROW, low)
            store(corners, HIGH * NARROW, high)
            for j in range(first, min(first + NARROW, columns)):
                tree.boxes[leaf, LOW, j] = corners[LOW, j - first]
                tree.boxes[leaf, HIGH, j] = corners[HIGH, j - first]
                for i in range(size):
                    row = np.uint32(order[np.uint64(start + i)])
                    blocks[np.uint64(offset + j * length + i)] = rows[row, np.uint64(j)]


@subroutine
def _fit_branch(nodes: Places, boxes: Singles, node: int) -> None:
    child = nodes[node, CHILD]
    for j in range(boxes.shape[2]):
        boxes[node, LOW, j] = min(boxes[child, LOW, j], boxes[child + 1, LOW, j])
        boxes[node, HIGH, j] = max(boxes[child, HIGH, j], boxes[child + 1, HIGH, j])


@lean_kernel
def _fit_branches(nodes: Places, boxes: Singles) -> None:
    for node in range(len(nodes) - 1, -1, -1):  # Children come after their parent.
        if nodes[node, CHILD]:
            _fit_branch(nodes, boxes, node)
