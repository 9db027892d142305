"""Cox's model with the treatment as its only term, weighted, with Efron's handling of ties."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.stats.newton import rising_root
from matchwise.stats.survival.life_table import COMPETING, EVENT, Exits, LifeTable, reciprocal


@dataclass(frozen=True, eq=False)
class CoxModel:
    """``tables`` are the life tables of the controls and the treated, on the times of ``exits``.

    With ``followed``, each arm's chance of being still uncensored at each time, this is Fine and
    Gray's model: a unit with a competing event stays at risk, as long as it would be followed.
    """

    exits: Exits
    treated: Bools
    tables: tuple[LifeTable, LifeTable]
    followed: tuple[Floats, Floats] | None = None

    @cached_property
    def log_ratio(self) -> float:
        """NaN unless each arm has an event while the other is still at risk."""
        control_risk, treated_risk = self._at_risk
        control_events, treated_events = self._events
        if not (treated_events @ control_risk > 0 and control_events @ treated_risk > 0):
            return math.nan
        observed = treated_events.sum()

        def excess(log_ratio: float) -> tuple[float, float]:
            shares = self._treated_shares(log_ratio)
            expected = self._event_weights * shares
            return expected.sum() - observed, float(expected @ (1 - shares))

        return rising_root(excess)

    @cached_property
    def information(self) -> float:
        return float(self._information_by_time.sum())

    def scores(self, by_time: Floats | float = 1.0) -> Floats:
        """Each unit's score residual, for unit weight, with each time counted by ``by_time``."""
        count = len(self.exits.times)
        residuals = np.zeros((2, 3, count))
        # A unit without weight may outlive all those that have any. Its event then says nothing.
        is_compared = self._at_risk.any(axis=0)
        for arm in (0, 1):
            expected, spared = by_time * self._expected_by_time[arm]
            residuals[arm] = -self.exits.so_far(expected)
            surprise = np.where(is_compared, arm - self._treated_share_by_time, 0)
            residuals[arm, EVENT] += by_time * surprise + spared
            if self.followed is not None:
                discounted = self.followed[arm] * expected
                later = self.exits.from_here(discounted) - discounted
                residuals[arm, COMPETING] -= later * reciprocal(self.followed[arm])
        scores: Floats = residuals.take(self._cells)
        return scores

    def trend_scores(self) -> Floats:
        """The scores for a log ratio that changes in step with the share of events so far."""
        progress = self._events.sum(axis=0).cumsum()
        return self.scores(progress - self._information_by_time @ progress / self.information)

    @cached_property
    def _cells(self) -> Ints:
        rows: Ints = 3 * self.treated + self.exits.status
        return rows * len(self.exits.times) + self.exits.step

    @cached_property
    def _events(self) -> Floats:
        return np.array([table.leaving[EVENT] for table in self.tables])

    @cached_property
    def _at_risk(self) -> Floats:
        at_risk = np.array([table.at_risk for table in self.tables])
        for arm, followed in enumerate(self.followed or ()):
            competing = self.tables[arm].leaving[COMPETING] * reciprocal(followed)
            at_risk[arm] += followed * (self.exits.so_far(competing) - competing)
        return at_risk

    @cached_property
    def _tie_counts(self) -> Ints:
        count = len(self.exits.times)
        steps = [
            table.exits.step[(table.exits.status == EVENT) & (table.weights > 0)]
            for table in self.tables
        ]
        return np.bincount(np.concatenate(steps), minlength=count)

    @cached_property
    def _event_steps(self) -> Ints:
        """The time of each event, in order. The arrays below have an entry for each event too."""
        return np.repeat(np.arange(len(self.exits.times)), self._tie_counts)

    @cached_property
    def _gone_shares(self) -> Floats:
        """Tied events happen in an unknown order, so each finds this share of the others gone."""
        first = self._tie_counts.cumsum() - self._tie_counts
        earlier = np.arange(len(self._event_steps)) - first[self._event_steps]
        shares: Floats = earlier / self._tie_counts[self._event_steps]
        return shares

    @cached_property
    def _event_weights(self) -> Floats:
        steps = self._event_steps
        weights: Floats = self._events.sum(axis=0)[steps] / self._tie_counts[steps]
        return weights

    @cached_property
    def _exposed(self) -> Floats:
        """Each arm's weight at risk."""
        steps = self._event_steps
        gone = self._gone_shares * self._events.take(steps, axis=1)
        exposed: Floats = self._at_risk.take(steps, axis=1) - gone
        return exposed

    def _treated_shares(self, log_ratio: float) -> Floats:
        """The chance that each event befalls a treated unit."""
        treated = math.exp(log_ratio) * self._exposed[1]
        shares: Floats = treated / (treated + self._exposed[0])
        return shares

    @cached_property
    def _fitted_shares(self) -> Floats:
        return self._treated_shares(self.log_ratio)

    @cached_property
    def _information_by_time(self) -> Floats:
        shares = self._fitted_shares
        return self._by_time(self._event_weights * shares * (1 - shares))

    @cached_property
    def _treated_share_by_time(self) -> Floats:
        treated = math.exp(self.log_ratio) * self._at_risk[1]
        untied = treated * reciprocal(treated + self._at_risk[0])
        tied = self._by_time(self._fitted_shares) / self._tie_counts.clip(1)
        shares: Floats = np.where(self._tie_counts > 0, tied, untied)
        return shares

    @cached_property
    def _expected_by_time(self) -> Floats:
        """For each arm, the score expected of a unit at risk, and the part that an event spares."""
        ratio = math.exp(self.log_ratio)
        hazard = self._event_weights / (ratio * self._exposed[1] + self._exposed[0])
        by_arm = (-hazard * self._fitted_shares, ratio * hazard * (1 - self._fitted_shares))
        return np.array(
            [[self._by_time(each), self._by_time(each * self._gone_shares)] for each in by_arm]
        )

    def _by_time(self, by_event: Floats) -> Floats:
        return np.bincount(self._event_steps, by_event, len(self.exits.times)).astype(
            float, copy=False
        )
