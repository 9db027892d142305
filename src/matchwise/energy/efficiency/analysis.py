"""One way of analysing the bills: risk sets, a method and the matches that it made."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from matchwise.design.method import Method
from matchwise.design.panel.matching import Inspector, MatchedRiskSet, match_risk_sets
from matchwise.design.panel.members import Members
from matchwise.design.panel.risk_sets import RiskSet
from matchwise.design.stack import Stack
from matchwise.energy.efficiency.adjustments import MemberTotals
from matchwise.energy.efficiency.homes import Homes
from matchwise.energy.efficiency.impact import Impact, SavingsEstimate, summarize_impact
from matchwise.energy.efficiency.matching import history_of
from matchwise.energy.efficiency.models import FEWEST_ALONE, MonthlyFits, estimate_impact, stack_of
from matchwise.energy.efficiency.options import Model, Options
from matchwise.energy.efficiency.usage.climate import Climate
from matchwise.energy.efficiency.usage.monthly import MonthlyUse

_MOST_PLACEBO_MONTHS = 3


@dataclass(frozen=True, eq=False)
class Analysis:
    """The inputs, and what came of matching. ``method`` is None if every candidate is a control.

    Analyses of some of the same matches, such as one cohort's or one year's, share their ``fits``.
    """

    homes: Homes
    monthly: MonthlyUse
    climate: Climate | None
    options: Options
    method: Method | None = None
    results: Sequence[MatchedRiskSet] = ()
    fits: MonthlyFits = field(default_factory=MonthlyFits)

    def matching(
        self, risk_sets: Sequence[RiskSet], method: Method | None, inspect: Inspector | None = None
    ) -> "Analysis":
        """Another analysis of the same bills."""
        results = match_risk_sets(
            self.monthly.panel,
            risk_sets,
            history_of(self.homes, self.monthly),
            method,
            seed=self.options.seed,
            inspect=inspect,
        )
        return replace(self, method=method, results=results, fits=MonthlyFits())

    @property
    def risk_sets(self) -> list[RiskSet]:
        return [result.risk_set for result in self.results]

    @property
    def failure(self) -> str | None:
        """Why the first risk set in which nobody found a match failed."""
        for result in self.results:
            if result.members is None:
                return result.failure or "No control shares their segment and their billed months."
        return None

    @cached_property
    def stack(self) -> Stack[Members]:
        return stack_of(self.results, len(self.homes))

    @property
    def members(self) -> Members:
        return self.stack.pooled

    @cached_property
    def totals(self) -> MemberTotals:
        return MemberTotals.of(self.members, self.monthly)

    @cached_property
    def impact(self) -> Impact:
        return self.impact_under(self.options.model)

    @cached_property
    def extrapolated(self) -> Impact:
        """Savings of the participants who found no match, from a model of the controls."""
        remainders = [result.remainder() for result in self.results]
        rest = self.matching([rest for rest in remainders if rest is not None], None)
        model: Model = "proportional" if self.options.model == "proportional" else "lagged"
        return estimate_impact(rest.stack, self.monthly, model, extrapolate=True)

    @cached_property
    def unmatched(self) -> "Analysis":
        return self if self.method is None else self.matching(self.risk_sets, None)

    def placebo(self) -> SavingsEstimate | None:
        """Redo the analysis as if the programme had begun a third of the baseline earlier."""
        placebos = []
        for risk_set in self.risk_sets:
            if len(risk_set.baseline) > 1:
                third = max(len(risk_set.baseline) // 3, 1)
                placebos.append(risk_set.placebo(min(third, _MOST_PLACEBO_MONTHS)))
        return self.summarize(self.matching(placebos, self.method).impact)

    def check_weather(self) -> None:
        """Refuse weather with holes now, rather than when a later table needs it."""
        if self.climate is not None:
            panel = self.monthly.panel
            for rows in chain(self.members.baseline(panel), self.members.follow_up(panel)):
                self.climate.degrees(rows.period, rows.unit)

    def impact_under(self, model: Model, month: int | None = None) -> Impact:
        # No table repeats the regressions of another model.
        fits = self.fits if model == self.options.model else None
        return estimate_impact(
            self.stack, self.monthly, model, self.climate, month=month, fits=fits
        )

    def reconciled(self, parts: Sequence[Impact], whole: Impact) -> list[Impact]:
        """Make separate estimates for the ``parts`` of a ``whole`` add up to it.

        They fall short or over where they shared a regression in the whole, and so had other
        slopes. The remainder, with its error, goes to the homes of that regression by their use.
        """
        is_pooled = np.zeros(len(self.homes), bool)
        for result in self.results:
            is_pooled[result.matched] = len(result.matched) < FEWEST_ALONE
        use = np.array([part.gross or part.days for part in parts])
        if not use.any():
            return list(parts)
        pooled = [is_pooled[part.participants].mean() if part.days else 0.0 for part in parts]
        weights = use * pooled if any(pooled) else use
        total = sum(parts[1:], parts[0])
        return [
            replace(
                part,
                saved=part.saved + (whole.saved - total.saved) * share,
                days=part.days + (whole.days - total.days) * share,
                reference=part.reference + (whole.reference - total.reference) * share,
            )
            for part, share in zip(parts, (weights / weights.sum()).tolist(), strict=True)
        ]

    def summarize(self, impact: Impact) -> SavingsEstimate | None:
        """None when nobody could be compared."""
        return summarize_impact(impact, self.options.level) if impact.days else None
