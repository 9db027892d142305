"""The units behind an effect, weighted as one regression on both arms should weigh them."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.effects.effect import Basis
from matchwise.effects.outcomes.outcome import scaled_outcome
from matchwise.stats.estimate import effective_count


@dataclass(frozen=True, eq=False)
class ComparedUnits:
    """Arrays cover ``rows`` of a sample. The outcome is in multiples of ``unit``."""

    rows: Ints
    treated: Bools
    weights: Floats
    outcome: Floats
    unit: float

    @classmethod
    def of(cls, basis: Basis) -> "ComparedUnits":
        """Each arm's weights add up to its effective sample size (Wainstein and Hazlett 2025).

        So equal weights give ordinary least squares, and units of next to no weight change nothing.
        """
        known = (basis.weights.total > 0) & np.isfinite(basis.values)
        rows = np.flatnonzero(known)
        treated = basis.design.sample.treated[rows]
        weights = basis.weights.total[rows]
        chances = basis.design.sample.draw_chances
        for arm in (treated, ~treated):
            size = effective_count(weights[arm])
            if chances is not None:
                # In the whole pool, a drawn unit's weight is spread over 1 / chance units.
                size /= np.average(chances[rows][arm], weights=(weights[arm] / weights.max()) ** 2)
            weights[arm] *= size / weights[arm].sum()
        outcome = scaled_outcome("", basis.values[rows], known[rows])
        return cls(rows, treated, weights, outcome.values, outcome.unit)

    @property
    def effective_sizes(self) -> tuple[float, float]:
        """Of the treated and of the controls."""
        return float(self.weights[self.treated].sum()), float(self.weights[~self.treated].sum())

    @property
    def outcome_sd(self) -> float:
        """The outcome's standard deviation within the arms, in its own units."""
        squares = 0.0
        for arm in (self.treated, ~self.treated):
            gaps = self.outcome[arm] - np.average(self.outcome[arm], weights=self.weights[arm])
            squares += float(self.weights[arm] @ gaps**2)
        return self.unit * float(np.sqrt(squares / self.weights.sum()))
