"""Effects within the levels of a column or a condition, from the design's own matches."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from matchwise.arrays import Bools, Ints
from matchwise.data.covariates import MISSING_LEVEL, Variable, category, is_name
from matchwise.data.expression import Expression
from matchwise.data.treatment import is_condition
from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS, attained
from matchwise.design.links import Links
from matchwise.effects.analysis import Analysis
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.effect import Effect
from matchwise.effects.estimation import Estimation
from matchwise.effects.inference import Variance
from matchwise.effects.outcomes.endpoint import Endpoint, NotEstimable
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing
from matchwise.runtime import memory
from matchwise.runtime.progress import listening, tracker
from matchwise.stats.estimate import Estimate

MOST_SUBGROUPS = 50


class Subgroups:
    """The design's targets, divided by ``name``, which reads the columns in ``sources``."""

    def __init__(self, design: Design, name: str, *, within_sets: bool = False) -> None:
        """``within_sets`` leaves out the matches that lie outside their target's subgroup."""
        self.design = design
        self.column, self.sources = _read(design, name)
        by_row = np.nan_to_num(self.column.values, nan=-1).astype(np.int64)
        self.codes: Ints = by_row[design.sample.rows]
        is_asked = np.isin(design.attrition.arm, TARGET_ARMS[design.target]) & (by_row >= 0)
        self.totals = np.bincount(by_row[is_asked], minlength=len(self.column.levels))
        self.parts: dict[int, Assignment] = {}
        for code in np.flatnonzero(self.totals).tolist():
            part = _restricted(design, self.codes == code, within_sets)
            if part is not None:
                self.parts[code] = part
        if not self.parts:
            raise MatchwiseError(
                f"No level of {self.column.name!r} has both treated units and controls in one "
                "stratum. Choose another column for by."
            )

    def effects(self, analysis: Analysis, endpoint: Endpoint) -> tuple[list[Effect], float]:
        """Each subgroup's effect, and the p-value of a test that they are equal."""
        if outcomes := [name for name in self.sources if name in endpoint.columns]:
            raise MatchwiseError(
                f"by cannot be the outcome {outcomes[0]!r}. Use a column fixed earlier."
            )
        analysis = replace(analysis, subgroups=self.codes)
        memory.require(
            24 * len(self.codes) * len(self.parts),
            f"Comparing {len(self.parts)} subgroups",
            "Group their levels.",
        )
        advance = tracker("Estimating subgroups")
        effects = []
        results = []
        for code, part in self.parts.items():
            estimation = Estimation(analysis, endpoint, part)
            try:
                with listening(None):
                    results.append(estimation.run())
                effect = results[-1].effect
            except NotEstimable as error:
                effect = estimation.not_estimable(error)
            total = int(self.totals[code])
            estimand = attained(self.design.target, effect.units, total)
            level = self.column.levels[code]
            effect = replace(effect, by=self.column.name, subgroup=level)
            details = {**effect.details, "matches_outside": self._share_outside([code])}
            effects.append(replace(effect, units_total=total, estimand=estimand, details=details))
            advance(len(effects) / len(self.parts))
        if not isinstance(analysis.inference, Variance):
            return effects, math.nan
        estimates = [each.estimate * (each.unit / results[0].unit) for each in results]
        return effects, _equality_p_value(estimates, analysis.clusters)

    def findings(self, correction: CorrectionKind) -> list[Finding]:
        name = self.column.name
        findings = []
        present = np.flatnonzero(self.totals)
        if absent := [self.column.levels[code] for code in present if code not in self.parts]:
            message = f"No unit has a match where {name!r} is {listing(absent)}."
            findings.append(Finding("empty_subgroups", message, {"levels": absent}))
        share = self._share_outside(self.parts)
        if share > 0.01:
            consequence = "the estimates lean on a model of how subgroups differ"
            if correction == "none":
                consequence = "any difference between subgroups passes for an effect, uncorrected"
            most = max(self._share_outside([code]) for code in self.parts)
            how = f"with exact={name!r}" if self.sources == (name,) else "exactly on its answer"
            message = (
                f"For {name!r}, {share:.0%} of matches lie outside their unit's subgroup, and up "
                f"to {most:.0%} for one level. So {consequence}. To compare like with like, match "
                f"{how}."
            )
            findings.append(Finding("matches_cross_subgroups", message, {"share": share}))
        return findings

    def _share_outside(self, codes: Iterable[int]) -> float:
        """Of the matches of these subgroups' targets, by weight."""
        donors = {code: self.parts[code].unit_weights.donor for code in codes}
        outside = sum(weights[self.codes != code].sum() for code, weights in donors.items())
        return (
            float(outside / sum(weights.sum() for weights in donors.values())) if outside else 0.0
        )


def divisions(design: Design, by: str | Sequence[str], *, within_sets: bool) -> list[Subgroups]:
    """The subgroups of each column or condition, once."""
    names: Sequence[Any] = by if isinstance(by, list | tuple) else [by]
    if not names:
        raise MatchwiseError("by is empty. Name a column, or leave it out.")
    found = [Subgroups(design, name, within_sets=within_sets) for name in names]
    return list({each.column.name: each for each in found}.values())


def _read(design: Design, name: str) -> tuple[Variable, tuple[str, ...]]:
    """Each row's subgroup, and the columns that tell it."""
    if not is_name(name):
        raise MatchwiseError(
            f"by should be columns' names or conditions, not a {type(name).__name__}."
        )
    sample = design.sample
    reader = sample.reader()
    if is_condition(str(name), reader):
        holds = Expression(name, reader, "subgroup column").condition()
        variable = Variable(name, holds, "category", ("no", "yes"))
    else:
        variable = category(reader.series(name, "subgroup column"))
    if set(reader.names_read) & set(sample.treatment_sources):
        raise MatchwiseError("by cannot be the treatment. Match with estimand='ATT' or 'ATC'.")
    if len(variable.levels) > MOST_SUBGROUPS:
        raise MatchwiseError(
            f"{variable.name!r} has {len(variable.levels):,} levels, and by allows "
            f"{MOST_SUBGROUPS}. Add a column that groups them."
        )
    is_missing = np.isnan(variable.values[sample.rows])
    if sample.marks_gaps and is_missing.any():
        codes = np.nan_to_num(variable.values, nan=len(variable.levels))
        levels = (*variable.levels, MISSING_LEVEL)
        return Variable(variable.name, codes, "category", levels), reader.names_read
    if gaps := np.count_nonzero(is_missing & design.unit_weights.is_target):
        raise MatchwiseError(
            f"The subgroup column {variable.name!r} is missing for {gaps:,} matched units. "
            "Match with missing='indicator' to make them a subgroup."
        )
    return variable, reader.names_read


def _restricted(design: Design, inside: Bools, within_sets: bool) -> Assignment | None:
    """The comparison for the targets ``inside``; None if none of them has one.

    Matched targets keep their matches. Strata and weights shrink to their members ``inside``.
    """
    sample = design.sample
    if design.links is None:
        weights = design.unit_weights.among(inside, sample.treated)
        return None if weights is None else replace(design, unit_weights=weights)
    if design.structure == "strata":
        strata = np.where(inside, design.links.sets(), -1)
        links = Links.of_strata(strata, sample.treated, TARGET_ARMS[design.target], sample.weights)
    elif within_sets:
        links = design.links.among(inside)
    else:
        links = design.links.for_targets(inside)
    return design.with_links(links) if len(links.source) else None


def _equality_p_value(estimates: list[Estimate], clusters: Ints | None) -> float:
    """A Wald test. Subgroups are correlated through the matches and the model that they share.

    They are also correlated through any clusters that they share.
    """
    from scipy.special import fdtrc

    usable = [estimate for estimate in estimates if math.isfinite(estimate.std_error)]
    if len(usable) < 2:
        return math.nan
    if clusters is not None:
        usable = [estimate.by_cluster(clusters) for estimate in usable]
    together = Estimate.side_by_side(usable)
    together = together / together.std_error.max()
    successive = np.diff(np.eye(len(usable)), axis=0)
    gaps = successive @ together.value
    covariance = successive @ together.covariance @ successive.T
    statistic = gaps @ np.linalg.pinv(covariance, hermitian=True) @ gaps
    freedom = min(together.degrees_of_freedom.min(), 1e9)
    if clusters is not None:
        # Hotelling's test, since a whole covariance matrix is estimated from the clusters.
        left = freedom - len(gaps) + 1
        if left <= 0:
            return math.nan
        statistic *= left / freedom
        freedom = left
    return float(fdtrc(len(gaps), freedom, statistic / len(gaps)))
