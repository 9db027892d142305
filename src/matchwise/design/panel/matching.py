"""Match each risk set on its baseline, with any method."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.attrition import Attrition
from matchwise.data.covariates import Covariates, Variable
from matchwise.data.labels import Labels
from matchwise.data.panel import Panel
from matchwise.data.sample import Sample
from matchwise.design.assignment import Structure
from matchwise.design.design import Design
from matchwise.design.links import Links
from matchwise.design.match_steps import reviewed
from matchwise.design.method import Method
from matchwise.design.panel.gaps import fill_gaps
from matchwise.design.panel.members import Members
from matchwise.design.panel.risk_sets import RiskSet, evenly_spaced
from matchwise.design.separation import without_separated
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import column
from matchwise.runtime.progress import listening, tracker

# With more risk sets than this, each one's own progress would only flicker.
_MOST_WITH_OWN_PROGRESS = 3
_TREATMENT_COLUMN = "is_treated"

# Sees each risk set's design, which is too large to keep.
Inspector = Callable[[RiskSet, Design], None]


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchingInputs:
    """What a method sees of some units, over one baseline.

    Parameters
    ----------
    terms
        The ``variables`` as numbers, terms by units. Every risk set has the same terms.
    attributes
        Other columns that the method names, such as exact ones.
    weights, cluster
        Any sampling weights, and the name of the attribute that holds any clusters.
    """

    terms: Floats
    variables: tuple[Variable, ...]
    attributes: Sequence[pl.Series] = ()
    weights: Floats | None = None
    cluster: str | None = None

    def design(self, treated: Bools, method: Method, seed: int) -> Design:
        """Apply ``method``. The columns are checked already, and are not read again."""
        columns = {variable.name: variable.values for variable in self.variables}
        table = pl.DataFrame({_TREATMENT_COLUMN: treated, **columns})
        if self.attributes:
            table = table.with_columns(self.attributes)
        sample = Sample(
            data=table,
            labels=Labels(table),
            treatment=_TREATMENT_COLUMN,
            treatment_sources=(_TREATMENT_COLUMN,),
            attrition=Attrition(treated.astype(float)),
            rows=np.arange(len(treated)),
            treated=treated,
            covariates=Covariates(self.variables, sources=tuple(columns)).without_constants(),
            weights=self.weights,
            cluster=self.cluster,
        )
        assign = partial(method.assign, target="ATT", seed=seed)
        assignment, matched = without_separated(assign, sample, "ATT")
        untrimmed = None if matched is sample else sample
        design = Design.of(assignment, matched, method, "ATT", seed, untrimmed=untrimmed)
        # Balance is judged over all risk sets. A review is needed only to say why nothing matched.
        return design if design.targets_kept else reviewed(design)


class HistorySource(Protocol):
    """Supplies what units are matched on. Only a risk set's baseline periods are ever read."""

    def inputs(
        self, panel: Panel, baseline: range, units: Ints, named: Sequence[str]
    ) -> MatchingInputs:
        """``named`` are the columns that the method reads beside the covariates."""

    @property
    def summarize(self) -> Callable[[range, Floats], Mapping[str, Floats]]:
        """Turns a baseline and its terms into the members' ``covariates``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class History:
    """The past of one variable, with its gaps filled, as what units are matched on.

    Parameters
    ----------
    values
        Periods by units, of the variable whose lags are the covariates. Gaps must be finite.
    names
        For each period, what a method calls that lag.
    attributes
        A row for each unit, with any other columns that a method names.
    summarize
        Turns a baseline and its values, periods by members, into the members' ``covariates``.
    """

    values: Floats
    names: Sequence[str]
    attributes: pl.DataFrame
    summarize: Callable[[range, Floats], Mapping[str, Floats]]

    def lags(self, panel: Panel, baseline: range, units: Ints) -> Floats:
        """Periods by units, with the gaps filled."""
        lags = self.values[baseline.start : baseline.stop].take(units, axis=1)
        fill_gaps(lags, panel.usable(baseline, units))
        return lags

    def inputs(
        self, panel: Panel, baseline: range, units: Ints, named: Sequence[str]
    ) -> MatchingInputs:
        lags = self.lags(panel, baseline, units)
        names = [self.names[period] for period in baseline]
        others = [column(self.attributes, name) for name in named if name not in self.names]
        return MatchingInputs(
            terms=lags,
            variables=tuple(map(Variable, names, lags)),
            attributes=[series.gather(units) for series in others],
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BaselineMeans:
    """For each term of a risk set's baseline, the means from which balance is judged."""

    treated: Floats
    treated_squared: Floats
    candidates: Floats
    matched_treated: Floats
    matched_controls: Floats


@dataclass(frozen=True, eq=False)
class MatchedRiskSet:
    """A risk set and what came of matching it.

    Parameters
    ----------
    members, means
        None when no treated unit found a match.
    failure
        The method's refusal, if that is why. Otherwise there were no candidates.
    strata
        For each member, the stratum or exact cell within which the method compared it.
    lost
        Pairs of a reason and the treated units that it left without a match.
    structure, findings
        As the method declared them.
    """

    risk_set: RiskSet
    members: Members | None = None
    means: BaselineMeans | None = None
    failure: str | None = None
    strata: Ints | None = None
    lost: tuple[tuple[str, Ints], ...] = ()
    structure: Structure = "strata"
    findings: tuple[Finding, ...] = ()

    @property
    def matched(self) -> Ints:
        """The treated units that found a match."""
        if self.members is None:
            return np.zeros(0, np.int64)
        return self.members.units[self.members.treated]

    def remainder(self) -> RiskSet | None:
        """A risk set of the treated units without a match, if there are any.

        Where their stratum has no candidates, those of every stratum stand in.
        """
        unmatched = np.setdiff1d(self.risk_set.treated, self.matched, assume_unique=True)
        if not len(unmatched):
            return None
        remainder = replace(self.risk_set, treated=unmatched)
        if len(remainder.candidates):
            return remainder
        return replace(remainder, within=np.flatnonzero(remainder.eligible))


def match_risk_sets(
    panel: Panel,
    risk_sets: Sequence[RiskSet],
    history: HistorySource,
    method: Method | None,
    *,
    seed: int = 0,
    inspect: Inspector | None = None,
    spare: int = 0,
    may_weight: bool = False,
) -> list[MatchedRiskSet]:
    """Match each risk set apart. With no ``method``, every candidate is a control.

    Up to ``spare`` unused candidates stay among each one's members, for a regression to learn
    from. If ``may_weight``, a weighting method links each treated unit to all the controls.
    """
    if method is not None and not (method.makes_links or may_weight):
        raise links_needed(method)
    advance = tracker("Matching")
    results = []
    with listening(None) if len(risk_sets) > _MOST_WITH_OWN_PROGRESS else nullcontext():
        for risk_set in risk_sets:
            results.append(_match(panel, risk_set, history, method, seed, inspect, spare))
            advance(len(results) / len(risk_sets))
    return results


def links_needed(method: Method) -> MatchwiseError:
    """The refusal of a method that gives weights alone."""
    return MatchwiseError(
        f"The method {type(method).__name__} weights units without matching them, but this study "
        "must know whose control is whose, to pass its weight on when it leaves. Give a matching "
        "method as method=, or leave that out."
    )


def _match(
    panel: Panel,
    risk_set: RiskSet,
    history: HistorySource,
    method: Method | None,
    seed: int,
    inspect: Inspector | None,
    spare: int,
) -> MatchedRiskSet:
    treated_count = len(risk_set.treated)
    units = np.concatenate([risk_set.treated, risk_set.candidates])
    if len(units) == treated_count:
        return MatchedRiskSet(risk_set)
    treated = np.arange(len(units)) < treated_count
    named = () if method is None else method.columns
    inputs = history.inputs(panel, risk_set.baseline, units, named)

    result = MatchedRiskSet(risk_set)
    linked = np.arange(len(units))
    strata = np.zeros(len(units), np.int64)
    if method is None or not (named or _varies(inputs.terms)):
        links = Links.of_strata(strata, treated, (True,), inputs.weights)
    else:
        try:
            design = inputs.design(treated, method, seed)
        except MatchwiseError as error:
            # One small risk set that defeats the method must not stop the others.
            return MatchedRiskSet(risk_set, failure=str(error))
        if inspect is not None:
            inspect(risk_set, design)
        linked = design.sample.rows
        links, strata = _links_and_strata(design)
        lost = [(reason, units[rows[treated[rows]]]) for reason, rows in design.attrition.removals]
        result = replace(
            result, lost=tuple(lost), structure=design.structure, findings=design.findings
        )

    weights = np.zeros(len(units))
    weights[linked] = links.weights.total
    is_kept = links.weights.total > 0
    if result.structure == "weights":
        # Weights are solved again when units leave, and then any candidate may get some.
        spare = len(units)
    if spare:
        is_wanted = ~is_kept & ~treated[linked] & np.isin(strata, strata[is_kept])
        is_kept[evenly_spaced(np.flatnonzero(is_wanted), spare)] = True
    kept = np.flatnonzero(is_kept)
    used = linked[kept]
    covariates = history.summarize(risk_set.baseline, inputs.terms.take(used, axis=1))
    members = Members.of(panel, risk_set, units[used], treated[used], links.take(kept), covariates)
    means = baseline_means(inputs, weights, treated_count)
    return replace(result, members=members, means=means, strata=strata[kept])


def _links_and_strata(design: Design) -> tuple[Links, Ints]:
    strata = np.zeros(len(design.sample), np.int64)
    if design.links is None:
        weights = design.unit_weights.total
        in_use = np.where(weights > 0, 0, -1)
        return Links.of_strata(in_use, design.sample.treated, (True,), weights), strata
    if design.structure == "strata":
        strata = design.links.sets()
    elif design.space is not None and design.space.strata is not None:
        strata = design.space.strata
    return design.links, strata


def _varies(terms: Floats) -> bool:
    """Where no term varies, every candidate is a perfect match, and no distance is defined."""
    return any(np.ptp(term) for term in terms)


def baseline_means(inputs: MatchingInputs, weights: Floats, treated_count: int) -> BaselineMeans:
    """The first ``treated_count`` units are the treated ones."""
    treated, candidates = np.split(inputs.terms, [treated_count], axis=1)
    treated_weights, candidate_weights = np.split(weights, [treated_count])
    mass = np.ones(len(weights)) if inputs.weights is None else inputs.weights
    treated_mass, candidate_mass = np.split(mass, [treated_count])
    return BaselineMeans(
        treated=treated @ treated_mass / treated_mass.sum(),
        treated_squared=treated**2 @ treated_mass / treated_mass.sum(),
        candidates=candidates @ candidate_mass / candidate_mass.sum(),
        matched_treated=treated @ treated_weights / treated_weights.sum(),
        matched_controls=candidates @ candidate_weights / candidate_weights.sum(),
    )
