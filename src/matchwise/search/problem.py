"""What a search is given and what it gives back."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True)
class Units:
    """One side of a search: the queries, or the pool. Every array has a row for each unit.

    Parameters
    ----------
    points
        Coordinates, compared by Euclidean distance.
    strata
        Codes from 0 that the two units of a pair must share.
    caliper_values
        Values in which a pair may differ by at most ``Limits.widths``, column by column.
    anti_exact
        Codes in which a pair must differ, in every column.
    slack
        The rounding in each unit's distances beyond ``Limits.slack``. It widens the radius too.
    """

    points: Floats
    strata: Ints | None = None
    caliper_values: Floats | None = None
    anti_exact: Ints | None = None
    slack: Floats | None = None

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Ints) -> "Units":
        return Units(
            self.points.take(rows, axis=0),
            None if self.strata is None else self.strata[rows],
            None if self.caliper_values is None else self.caliper_values[rows],
            None if self.anti_exact is None else self.anti_exact[rows],
            None if self.slack is None else self.slack[rows],
        )

    @property
    def has_rules(self) -> bool:
        """Whether units at one point of one stratum can differ in whom they may pair with."""
        return self.caliper_values is not None or self.anti_exact is not None

    @property
    def is_line(self) -> bool:
        """Whether, within a stratum, one coordinate is all that sets the units apart."""
        return self.points.shape[1] == 1 and not self.has_rules

    @property
    def caliper_table(self) -> Floats:
        """``caliper_values``, with no columns if there are none."""
        return np.empty((len(self), 0)) if self.caliper_values is None else self.caliper_values

    @property
    def anti_exact_table(self) -> Ints:
        """``anti_exact``, with no columns if there are none."""
        return np.empty((len(self), 0), np.int64) if self.anti_exact is None else self.anti_exact

    def plus_slack(self, distance: float) -> Floats:
        """For each unit, ``distance`` plus its own ``slack``."""
        return np.full(len(self), float(distance)) if self.slack is None else distance + self.slack


@dataclass(frozen=True, slots=True)
class Limits:
    """How far apart a pair may be, bounds included, and which distances count as equal.

    Parameters
    ----------
    widths
        The widest gap allowed in each of ``Units.caliper_values``.
    radius
        The greatest distance allowed.
    slack, tolerance
        A distance ``d`` ties with a smaller ``e`` when ``d**2 <= (e + slack)**2 + tolerance``.
        The slack stands for rounding, and the query's own is added. The tolerance is the user's.
    precisions
        The relative rounding of each caliper's values. By default they are exact.
    """

    widths: tuple[float, ...] = ()
    radius: float = np.inf
    slack: float = 0.0
    tolerance: float = 0.0
    precisions: tuple[float, ...] = ()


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


def offsets(sizes: Ints | Bools) -> Ints:
    """Where stretches of these sizes start when laid end to end, and then where the last stops."""
    return np.concatenate([[0], np.cumsum(sizes)])
