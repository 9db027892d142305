"""Differences in differences on a panel design, with errors clustered across all its cohorts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.risk_sets import by_code
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.panel.changes import ChangeModel, Contributions, sharing_slopes
from matchwise.effects.variance.absorbed_noise import WHOLE_ARM
from matchwise.runtime.progress import tracker
from matchwise.stats.estimate import Estimate, effective_count

Role = Literal["effect", "pre-trend", "anticipation", "matched on", "base"]


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanEffect:
    """The mean effect on some treated members, at one horizon or over several.

    ``estimate`` has an influence value for each cluster. ``treated`` and ``controls`` count
    members, ``without_match`` the treated whose matches had all left, and ``left_out`` those of
    them that do not count. ``cohorts`` lists those of the treated.
    """

    estimate: Estimate
    treated: int
    controls: int
    without_match: int
    left_out: int
    cohorts: tuple[int, ...]


class HorizonEffects:
    """Estimates horizon after horizon, and keeps the total over those from 0 on."""

    def __init__(
        self, design: PanelDesign, outcome: Floats, kind: CorrectionKind, matched_on: range
    ) -> None:
        """``outcome`` is periods by units. The design read it at the horizons ``matched_on``."""
        self.design = design
        self.outcome = outcome
        self.kind = kind
        self.matched_on = matched_on
        self.models = self._models(kind)
        members = [model.members for model in self.models]
        self.units = np.concatenate([each.units for each in members])
        self.treated = np.concatenate([each.treated for each in members])
        self.cohort = np.concatenate([each.cohort for each in members])
        self.clusters = design.table.clusters[self.units]
        self.total = Contributions.zeros(len(self.units))
        self._treated_outcomes = 0.0

    def role(self, horizon: int) -> Role:
        base = self.design.base_horizon
        if horizon >= 0:
            return "effect"
        if horizon >= base:
            return "base" if horizon == base else "anticipation"
        return "matched on" if horizon in self.matched_on else "pre-trend"

    def at(self, horizons: Iterable[int]) -> dict[int, MeanEffect]:
        """Those horizons at which anyone can be compared."""
        horizons = list(horizons)
        advance = tracker("Estimating")
        found = {}
        for done, horizon in enumerate(horizons):
            # A correction would set a lag that it adjusts for to zero, and hide its imbalance.
            models = self._uncorrected if self.role(horizon) == "matched on" else self.models
            parts: list[Contributions] = []
            for model in models:
                advance((done + len(parts) / len(models)) / len(horizons))
                parts.append(model.contributions(horizon))
            shares = Contributions.joined(parts)
            targets = np.flatnonzero(self.treated & (shares.weight > 0))
            if not len(targets):
                continue
            found[horizon] = self._mean(shares, self.treated, self.cohort, self.clusters)
            if horizon >= 0:
                self.total += shares
                outcomes = self.outcome[self.cohort[targets] + horizon, self.units[targets]]
                self._treated_outcomes += float(shares.weight[targets] @ outcomes)
        advance(1)
        return found

    def overall(self) -> MeanEffect:
        return self._mean(self.total, self.treated, self.cohort, self.clusters)

    def mean_treated(self) -> float:
        """The treated members' mean outcome, over the periods behind ``overall``."""
        return self._treated_outcomes / float(self.total.weight[self.treated].sum())

    def by_cohort(self) -> dict[int, MeanEffect]:
        found = {}
        for cohort, rows in by_code(np.flatnonzero(self.total.weight != 0), self.cohort).items():
            treated = self.treated[rows]
            if treated.any():
                shares = self.total.take(rows)
                found[cohort] = self._mean(shares, treated, self.cohort[rows], self.clusters[rows])
        return found

    @cached_property
    def _uncorrected(self) -> list[ChangeModel]:
        return self._models("none")

    def _models(self, kind: CorrectionKind) -> list[ChangeModel]:
        groups = sharing_slopes(self.design)
        return [ChangeModel(self.design, layers, self.outcome, kind) for layers in groups]

    def _mean(
        self, shares: Contributions, treated: Bools, cohort: Ints, clusters: Ints
    ) -> MeanEffect:
        """A treated member's error is about the mean of all cohorts, so their shares count too."""
        count = self.design.table.clusters.max() + 1
        target_weights = shares.weight * treated
        total = target_weights.sum()
        value = shares.value.sum() / total
        influence = np.bincount(clusters, shares.noise - value * target_weights, count) / total
        of_treated = np.bincount(clusters, target_weights, count) / total
        of_controls = np.bincount(clusters, shares.weight - target_weights, count) / total
        freedom = max(effective_count(of_treated**2 + of_controls**2) - 1, 1)
        estimate = Estimate(float(value), influence, freedom)
        # A cluster pulls the mean of its arm towards itself, which hides that share of its error.
        is_clustered = self.design.table.columns.cluster is not None
        leverage = np.maximum(of_treated, of_controls) if is_clustered else of_treated
        if leverage.max() > WHOLE_ARM:
            estimate = replace(estimate, stated_variance=np.nan)
        elif is_clustered or self.kind != "none":
            estimate = replace(estimate, influence=influence / np.sqrt(1 - leverage))
        is_target = target_weights > 0
        return MeanEffect(
            estimate=estimate,
            treated=int(np.count_nonzero(is_target)),
            controls=int(np.count_nonzero(shares.is_donor)),
            without_match=int(np.count_nonzero(shares.has_no_match)),
            left_out=int(np.count_nonzero(shares.has_no_match & ~is_target)),
            cohorts=tuple(np.flatnonzero(np.bincount(cohort[is_target])).tolist()),
        )
