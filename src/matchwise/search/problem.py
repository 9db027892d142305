"""What a search is given and what it gives back."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Units:
    """One side of a search. Every array has a row for each unit.

    Parameters
    ----------
    points
        Coordinates, compared by Euclidean distance.
    strata
        Codes from 0 that the two units of a pair must share.
    windows
        Values in which a pair may differ by at most ``Limits.widths``, column by column.
    avoid
        Codes in which a pair must differ, in every column.
    """

    points: Floats
    strata: Ints | None = None
    windows: Floats | None = None
    avoid: Ints | None = None

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Ints) -> "Units":
        return Units(
            self.points.take(rows, axis=0),
            None if self.strata is None else self.strata[rows],
            None if self.windows is None else self.windows[rows],
            None if self.avoid is None else self.avoid[rows],
        )


@dataclass(frozen=True, slots=True)
class Limits:
    """How far apart a pair may be, bounds included, and which distances count as equal.

    A distance ``d`` ties with a smaller ``e`` when ``d**2 <= (e + slack)**2 + tolerance``.
    ``slack`` stands for rounding in the coordinates; ``tolerance`` is the user's.
    """

    widths: tuple[float, ...] = ()
    radius: float = np.inf
    slack: float = 0.0
    tolerance: float = 0.0


@dataclass(frozen=True, slots=True)
class Neighbors:
    """Pool rows ``index[starts[q]:starts[q + 1]]`` belong to query ``q``, nearest first."""

    starts: Ints
    index: Ints
    distance: Floats

    @classmethod
    def none(cls, queries: int) -> "Neighbors":
        return cls(np.zeros(queries + 1, np.int64), np.zeros(0, np.int64), np.zeros(0))

    @property
    def query(self) -> Ints:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
