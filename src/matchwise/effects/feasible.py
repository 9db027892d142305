"""The effect split into a part that matches support and a part that a model extrapolates."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats
from matchwise.data.clusters import with_singletons
from matchwise.data.covariates import to_variable
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS, attained
from matchwise.design.links import Links
from matchwise.design.strata.unmatched import Unmatched
from matchwise.diagnostics.feasible import Split, default_split, describe_split, well_matched
from matchwise.display import Displayable
from matchwise.effects.analysis import Analysis, require_design
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import NAMED
from matchwise.effects.effect import Effect
from matchwise.effects.estimation import Estimation
from matchwise.effects.outcomes.columns import read_later
from matchwise.effects.outcomes.reading import read_complete
from matchwise.effects.sensitivity.model_dependence import ModelDependence, dependence_of
from matchwise.effects.several import effect_table
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like
from matchwise.io.reading import Decision
from matchwise.options import require_choice
from matchwise.stats.estimate import Estimate, effective_count

_ABOUT_MATCHES = ("extrapolation", "correction_reverses_sign")
_UNCHOSEN = Finding(
    "unchosen_rule",
    "Being no one's nearest neighbour does not show poor overlap: it happens to about 44% of "
    "units in equal, identical groups. Prefer split='l1' or a distance.",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FeasibleSplit(Displayable):
    """The effect on well-matched targets, on the rest, and on all of them.

    Parameters
    ----------
    fsatt
        From the design's own matches.
    nfsatt
        Extrapolated by a regression on the whole of the other group; None if no target needs it.
    satt
        The two, weighted by their numbers of targets.
    table
        A row for each, with its ``share`` of the targets and its ``model_dependence``.
    feasible
        For each row of the data, whether it is a well-matched target.
    split
        The rule that said which targets are well matched.
    """

    split: Split
    fsatt: Effect
    nfsatt: Effect | None
    satt: Effect
    table: Frame
    findings: tuple[Finding, ...]
    feasible: Bools = field(repr=False)
    design: Design = field(repr=False)

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.fsatt.reading


@dataclass(frozen=True, eq=False)
class _Part:
    effect: Effect
    estimate: Estimate
    contrast: Contrast
    model: ModelDependence


def feasible_split(
    design: Design,
    outcome: str,
    *,
    split: Split | None = None,
    bias_correction: Literal["flexible", "curved", "linear", False] | None = None,
    level: float = 0.95,
) -> FeasibleSplit:
    """Estimate the effect apart for well-matched targets and the rest, then combine the two.

    Parameters
    ----------
    design, outcome, level
        As for ``estimate``.
    split
        Besides those that the design dropped, which targets are not well matched: ``"dropped"``
        for no others, ``"l1"`` for those whose histogram cell lacks the other group, a number for
        those with no match within that distance, or ``"unchosen"`` for those that are no one's
        nearest neighbour. By default ``"dropped"`` if there are any, and otherwise ``"l1"``.
    bias_correction
        As for ``estimate``. The extrapolation uses the same model, or a linear one if False.

    Returns
    -------
    FeasibleSplit
        The three effects, and which targets are well matched.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.lalonde("psid"), "treat", ["age", "education", "re75"])
    >>> mw.feasible_split(design, "re78", split=0.2).table["estimand"].to_list()
    ['FSATT', 'NFSATT', 'SATT']
    """
    require_design(design, "feasible_split")
    design.require_links("A split into well and poorly matched units")
    design.sample.require_whole("A split into well and poorly matched units")
    if bias_correction is not None and bias_correction is not False:
        require_choice("bias_correction (unless False)", bias_correction, NAMED)
    correction = Analysis.checked(design, bias_correction, None, level).correction
    split = default_split(design) if split is None else split
    good = well_matched(design, split)
    why = describe_split(split)
    if not good.any():
        raise MatchwiseError(
            f"No unit is well matched, since {why}. Give split a larger distance, or 'dropped'."
        )
    poor = np.flatnonzero(design.unit_weights.is_target & ~good)
    kept = design.without_targets(poor, why) if len(poor) else design
    parts = [_part(kept, outcome, correction, level, "FS")]
    feasible = np.zeros(len(design.sample.data), bool)
    feasible[design.sample.rows[good]] = True
    findings = [_UNCHOSEN] if split == "unchosen" else []
    rest = _rest(design, outcome, feasible[design.before.rows])
    if rest is not None:
        model = "flexible" if bias_correction is None else bias_correction or "linear"
        parts.append(_part(rest, outcome, model, level, "NFS"))
    shares = np.array([part.contrast.total for part in parts])
    shares /= shares.sum()
    whole = _combined(design, parts, shares)
    effects = [*(part.effect for part in parts), whole]
    dependences = [part.model.dependence for part in parts]
    table = effect_table(effects).drop("outcome", "p_holm")
    table.insert_column(2, pl.Series("share", [*shares, 1.0]))
    table = table.with_columns(
        model_dependence=pl.Series([*dependences, shares @ dependences]).fill_nan(None)
    )
    return FeasibleSplit(
        split=split,
        fsatt=effects[0],
        nfsatt=effects[1] if rest else None,
        satt=whole,
        table=like(table, design.sample.data),
        findings=(*findings, *_findings(parts, shares, why)),
        feasible=feasible,
        design=design,
    )


def _part(design: Design, outcome: str, correction: object, level: float, prefix: str) -> _Part:
    endpoint = read_complete(design, outcome)
    analysis = Analysis.checked(design, correction, None, level)
    effect, estimate, _, contrast = Estimation(analysis, endpoint).run()
    reading, _ = read_later(design, endpoint.columns)
    effect = replace(effect, estimand=prefix + design.target, reading=reading)
    if prefix == "NFS":
        errors = "robust" if design.sample.cluster is None else effect.inference
        effect = replace(effect, inference=f"{errors}, if the extrapolating model holds", tables={})
    return _Part(effect, estimate, contrast, dependence_of(design, endpoint.outcome))


def _rest(design: Design, outcome: str, feasible: Bools) -> Design | None:
    """The other targets, trimmed ones included, each compared with all of the other arm."""
    sample = design.before
    asking = np.isin(sample.treated, TARGET_ARMS[design.target]) & ~feasible
    if not asking.any():
        return None
    known = np.isfinite(to_variable(sample.column(outcome, "outcome")).values)
    links = Links.to_other_arm(sample.treated, targets=asking, donors=known, weights=sample.weights)
    return Design(
        sample=sample,
        method=Unmatched(),
        target=design.target,
        unit_weights=links.weights,
        structure="strata",
        links=links,
    )


def _combined(design: Design, parts: list[_Part], shares: Floats) -> Effect:
    """The parts share controls and so are correlated, as their units' influences tell."""
    first = parts[0].effect
    units = sum(part.effect.units for part in parts)
    estimand = attained(f"S{design.target}", units, design.targets_total)
    if len(parts) == 1:
        return replace(first, estimand=estimand)
    difference = float(shares @ [part.effect.estimate for part in parts])
    unit = parts[0].contrast.outcome.unit
    # Without clusters, each unit is its own.
    declared = design.before.cluster_codes
    clusters = np.arange(len(design.before)) if declared is None else with_singletons(declared)
    influence = np.zeros(clusters.max() + 1)
    weights = np.zeros(len(design.before))
    for part, share in zip(parts, shares, strict=True):
        contrast = part.contrast
        places = np.searchsorted(design.before.rows, contrast.design.sample.rows)
        estimate = (part.estimate * (contrast.outcome.unit / unit)).by_cluster(clusters[places])
        is_known = math.isfinite(estimate.variance)
        own = estimate.calibrated_influence if is_known else estimate.influence
        # Which part a target falls in is itself a matter of sampling.
        membership = contrast.weights.target / contrast.total * (estimate.value - difference / unit)
        influence[: len(own)] += share * (own + np.bincount(clusters[places], membership))
        weights[places] += share * contrast.outcome_weights / contrast.total
    has_error = any(math.isfinite(part.effect.std_error) for part in parts)
    freedom = effective_count(np.bincount(clusters, weights**2).astype(float))
    if declared is not None:
        freedom = max(freedom - 1, 1)
    whole = Estimate(difference / unit, influence, freedom, None if has_error else math.nan)
    lower, upper = whole.interval(first.level)
    return replace(
        first,
        estimand=estimand,
        estimate=difference,
        std_error=unit * float(whole.std_error),
        interval=(unit * float(lower), unit * float(upper)),
        p_value=float(whole.p_value),
        inference="combined from both parts, allowing for the units that they share",
        degrees_of_freedom=whole.degrees_of_freedom,
        mean_treated=float(shares @ [part.effect.mean_treated for part in parts]),
        mean_control=float(shares @ [part.effect.mean_control for part in parts]),
        units=units,
        details={},
        tables={},
        basis=None,
        findings=() if has_error else first.findings,
    )


def _findings(parts: list[_Part], shares: Floats, why: str) -> list[Finding]:
    findings = [
        finding.about(part.effect.estimand)
        for part in parts
        for finding in (*part.effect.findings, *part.model.findings)
        if part is parts[0] or finding.code not in _ABOUT_MATCHES
    ]
    if len(parts) == 1:
        message = "Every target is well matched, so nothing is extrapolated."
        return [Finding("all_feasible", message, severity="note"), *findings]
    rest = parts[1].effect
    message = (
        f"The {rest.estimand} is an extrapolation. It is the non-feasible sample average effect: "
        f"that on the {rest.units:,} units ({shares[1]:.1%}) that are not well matched, since "
        f"{why}. Its interval, and the combined one, hold only if the regression is right for them."
    )
    data = {"units": rest.units, "share": float(shares[1])}
    return [Finding("extrapolated", message, data), *findings]
