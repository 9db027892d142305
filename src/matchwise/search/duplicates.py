"""Groups of identical rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Groups:
    """``of[i]`` is the group of the i-th row given; group ``g`` has ``counts[g]`` rows like
    ``first[g]``."""

    of: Ints
    first: Ints
    counts: Ints


def group_identical(columns: Sequence[Floats | Ints], rows: Ints) -> Groups:
    """Group those ``rows`` that are equal in every column. ``first`` holds row numbers."""
    table = np.column_stack([column[rows] for column in columns]) + 0.0
    _, first, of, counts = np.unique(
        table, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    return Groups(of.ravel(), rows[first], counts)
