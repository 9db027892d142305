"""What a sample knows of all its controls, when they are too many to hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matchwise.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Means, standard deviations (divisor n - 1) and correlations of some columns.

    ``size`` counts the units, and ``mass`` adds up their weights.
    """

    mean: Floats
    sd: Floats
    correlation: Floats
    size: int
    mass: float

    def of_first(self, count: int) -> "Moments":
        """The moments of the first ``count`` columns."""
        correlation = self.correlation[:count, :count]
        return Moments(self.mean[:count], self.sd[:count], correlation, self.size, self.mass)


class Draw(NamedTuple):
    """How the controls that are held represent the others. Arrays cover the rows of the data.

    Parameters
    ----------
    stands_for
        How many units of the pool each row counts as, when the pool is described.
    chances
        The chance that each row had of being held.
    is_random
        Marks the treated, and a simple random sample of the controls.
    """

    stands_for: Floats
    chances: Floats
    is_random: Bools


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool:
    """The statistics that a method would have learned from every unit, the treated included.

    Parameters
    ----------
    size
        The number of units.
    effective_controls
        Kish's effective number of controls, under any sampling weights.
    weighted_controls
        How many controls would have a weight, if the design holds only a draw of them.
    moments
        Of the covariates, as numbers.
    sds, edges
        The standard deviations that calipers count, and the edges of quantile bins, by name.
    ranks, rank_moments
        For the rank-based distance: each covariate's ranks in the pool, for the rows of the data.
    """

    size: int
    effective_controls: float
    moments: Moments
    weighted_controls: int | None = None
    draw: Draw | None = None
    sds: Mapping[str, float] = field(default_factory=dict)
    edges: Mapping[str, Floats] = field(default_factory=dict)
    ranks: Sequence[Floats] = ()
    rank_moments: Moments | None = None
