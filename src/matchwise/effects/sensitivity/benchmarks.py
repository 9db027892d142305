"""How strong a confounder would be if it were some multiple of a measured covariate.

A design balances its covariates, so under its weights none of them predicts the treatment. As
Wainstein and Hazlett (2025) propose, a benchmark's strength is therefore measured under
weights that ignore it, just as the design's weights ignore the confounder.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats
from matchwise.design.design import Design
from matchwise.distances.embedding import whitened
from matchwise.effects.sensitivity.compared import ComparedUnits
from matchwise.effects.sensitivity.omitted_variable import (
    ROUNDING,
    Regressors,
    Unexplained,
    WeightedRegression,
)
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing, resolve
from matchwise.stats.binary_regression import expit, fit_binary


class Strength(NamedTuple):
    """A confounder's partial R². Both are NaN if none can be that strong."""

    r2_treatment: float
    r2_outcome: float


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One covariate, or several together. ``terms`` names the regressors that hold them."""

    name: str
    terms: frozenset[str]
    design: Design

    @classmethod
    def named(cls, name: str, design: Design) -> "Benchmark":
        """Find a covariate, or those of a sum such as ``"re74 + re75"``."""
        regressors = Regressors.of(design.sample, design.method.exact_columns)
        sources = (*design.sample.covariates.sources, *design.method.exact_columns)
        choices = list(dict.fromkeys([*regressors.names, *sources]))
        wanted = [name] if name in choices else [part.strip() for part in name.split("+")]
        try:
            chosen = [resolve(part, choices) for part in wanted]
        except MatchwiseError:
            raise MatchwiseError(
                f"benchmark={name!r} should name covariates or exact columns of the design. "
                f"Choose from {listing(choices, 20)}."
            ) from None
        terms = (
            term
            for term in regressors.names
            if term in chosen or not _columns_in(term, sources).isdisjoint(chosen)
        )
        return cls(" + ".join(chosen), frozenset(terms), design)

    def strengths(
        self, regression: WeightedRegression, multiples: Sequence[float]
    ) -> list[Strength]:
        """The strongest that a confounder can be at each multiple of the benchmark.

        The list is empty if the benchmark adds nothing to the regression's other terms.
        """
        full = regression.unexplained
        reduced = regression.regressors.without(self.terms).unexplained(regression.units)
        if reduced.rank == full.rank:
            return []
        weighted_r2 = max(1 - full.treatment / reduced.treatment, 0)
        ignored_r2 = weighted_r2
        explained = max(reduced.outcome - full.outcome, 0)
        if self.design.method.adjusts:
            odds = self._squared_gap * reduced.treatment
            ignored_r2 = odds / (1 + odds)
            outcome = regression.basis.values / regression.units.unit
            explained = max(explained, self._outcome_explained(outcome))
        outcome_share = explained / full.outcome
        return [_bound(each, ignored_r2, weighted_r2, outcome_share) for each in multiples]

    @cached_property
    def _regressors(self) -> Regressors:
        return Regressors.of(self.design.before, self.design.method.exact_columns)

    @cached_property
    def _ignoring_weights(self) -> Floats:
        """Overlap weights from the other covariates, for the units before trimming and matching.

        They give no say to units unlike the other arm, and serve designs that cannot be run again.
        """
        sample = self.design.before
        others = self._regressors.without(self.terms).columns(np.arange(len(sample)))
        points = whitened(others).points(by_column=True)
        # The slight penalty keeps the fit finite when covariates separate the arms.
        mass = sample.pool_weights
        log_odds = fit_binary(points, sample.treated, weights=mass, penalty=0.01).index
        weights = expit(np.where(sample.treated, -log_odds, log_odds))
        return weights if mass is None else weights * mass

    def _with_and_without(self, outcome: Floats) -> tuple[Unexplained, Unexplained]:
        """Regressions under the weights that ignore the benchmark, where ``outcome`` is known."""
        weights = self._ignoring_weights
        rows = np.flatnonzero((weights > 0) & np.isfinite(outcome))
        units = ComparedUnits(
            rows, self.design.before.treated[rows], weights[rows], outcome[rows], 1.0
        )
        others = self._regressors.without(self.terms)
        return self._regressors.unexplained(units), others.unexplained(units)

    @cached_property
    def _squared_gap(self) -> float:
        """The squared standardised difference in the benchmark, given the other covariates.

        Unlike an R², it does not depend on the arms' sizes, so it carries over to other weights.
        """
        full, reduced = self._with_and_without(np.zeros(len(self.design.before)))
        return max(1 / max(full.treatment, ROUNDING) - 1 / max(reduced.treatment, ROUNDING), 0)

    def _outcome_explained(self, outcome: Floats) -> float:
        """The variance that the benchmark explains, before balancing narrows its range."""
        before = self.design.before
        untrimmed = np.full(len(before), np.nan)
        untrimmed[np.isin(before.rows, self.design.sample.rows)] = outcome
        full, reduced = self._with_and_without(untrimmed)
        return reduced.outcome - full.outcome


def _bound(
    multiple: float, ignored_r2: float, weighted_r2: float, outcome_share: float
) -> Strength:
    """The R² are the benchmark's with the treatment, when weights ignore it and when they do not.

    ``outcome_share`` is the variance that it explains in the outcome, over that left unexplained.
    """
    claimed_r2 = multiple * ignored_r2
    r2_treatment = claimed_r2 / (1 - weighted_r2)
    if r2_treatment >= 1:
        return Strength(math.nan, math.nan)
    # Given the treatment, two causes of it are correlated even if they were not before.
    induced_r2 = claimed_r2 / (1 - claimed_r2) * weighted_r2 / (1 - weighted_r2)
    factor = (math.sqrt(multiple) + math.sqrt(induced_r2)) ** 2 / (1 - induced_r2)
    return Strength(r2_treatment, min(factor * outcome_share, 1.0))


def _columns_in(term: str, sources: Collection[str]) -> set[str]:
    """The columns that a term such as ``I(age**2)`` or ``age:sex=F`` reads."""
    longest_first = sorted(sources, key=len, reverse=True)
    names = "|".join(map(re.escape, longest_first))
    return set(re.findall(rf"(?<![\w.=])(?:{names})(?![\w.])", term))
