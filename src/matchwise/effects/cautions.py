"""Reasons to doubt an effect or its standard error, or to give none."""

import math
from dataclasses import replace

import numpy as np

from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS
from matchwise.diagnostics.balance.verdict import covariate_imbalance
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.inference import NO_VARIANCE, Inferred
from matchwise.effects.scales import Measure
from matchwise.effects.variance.robust import FEW_DEGREES_OF_FREEDOM
from matchwise.findings import FOR_OVERLAP, Finding, Severity
from matchwise.stats.estimate import Estimate

# An allowance for extrapolation is worth a finding once it is this share of the sampling error.
_NOTABLE_ALLOWANCE = 0.75
_NOTABLE_COST_OF_DRAW = 0.1
_UNWEIGHTED = ("none", "linear", "curved")


def with_extrapolation(
    inferred: Inferred, contrast: Contrast, measure: Measure, unit: float
) -> Inferred:
    """Widen an interval, which counts in ``unit``, for the doubt about targets beyond the data."""
    treated_slope, control_slope = contrast.slopes(measure.link)
    of_controls, of_treated = contrast.correction.doubtful
    doubtful = treated_slope / unit * of_treated - control_slope / unit * of_controls
    allowance = float(np.linalg.norm(doubtful)) / contrast.total
    estimate = inferred.estimate
    if not allowance or not estimate.variance > NO_VARIANCE:
        return inferred
    widened = replace(estimate, stated_variance=estimate.variance + allowance**2)
    inferred = replace(inferred, estimate=widened)
    if inferred.interval is not None:
        stretch = widened.std_error / estimate.std_error
        lower, upper = estimate.value + stretch * (np.array(inferred.interval) - estimate.value)
        p_value = (
            max(inferred.p_value or 0, widened.p_value) if stretch > 1.05 else inferred.p_value
        )
        inferred = replace(inferred, interval=(lower, upper), p_value=p_value)
    if allowance < _NOTABLE_ALLOWANCE * estimate.std_error:
        return inferred
    flexible = unit * float(estimate.value)
    smooth = measure.link.gap(*contrast.smooth_means)
    if measure.is_ratio:
        ratio = math.exp(flexible)
        finding = _models_disagree("ratio", ratio, math.exp(smooth), ratio * unit * allowance)
    else:
        finding = _models_disagree("difference", flexible, smooth, unit * allowance)
    return replace(inferred, findings=(*inferred.findings, finding))


def _models_disagree(scale: str, flexible: float, smooth: float, allowance: float) -> Finding:
    evidence = (
        f"The {scale} is {flexible:.4g} with the flexible model of the outcome and {smooth:.4g} "
        "with the smooth one, and the interval is wider to allow for that."
    )
    message = (
        "The answer rests partly on extrapolation, since some units have few counterparts or none. "
        f"{evidence} {FOR_OVERLAP}"
    )
    data = {"flexible": flexible, "smooth": smooth, "allowance": allowance}
    return Finding("models_disagree", message, data, evidence=evidence)


def design_warnings(design: Design, correction: CorrectionKind) -> list[Finding]:
    """What someone who reads only the effect must still know about its design."""
    warnings = [finding for finding in design.findings if finding.severity == "warning"]
    mass = design.sample.weights
    is_weighted = mass is not None and np.ptp(mass) > 0
    if is_weighted and design.structure in ("reuse", "sets") and correction in _UNWEIGHTED:
        message = (
            "A lone match takes its target's sampling weight, and its own is ignored. If the "
            "weights depend on the outcome, use bias_correction='flexible', which honours both."
        )
        warnings.append(Finding("donor_weights_ignored", message))
    imbalance = covariate_imbalance(design)
    if not imbalance or design.method.adjusts or correction == "none":
        return [*warnings, *imbalance]
    message = (
        "The groups differ and nothing was matched or weighted, so the estimate is only as good as "
        "its model of the outcome. With method=InverseProbability() it would be doubly robust."
    )
    return [*warnings, Finding("model_alone", message, imbalance[0].data)]


def why_no_error(contrast: Contrast, variance: float) -> str:
    """Why no standard error can be given, as a clause; empty if one can."""
    design = contrast.design
    outcome = contrast.outcome
    treated_used = np.count_nonzero(design.sample.treated[contrast.used])
    controls_used = len(contrast.used) - treated_used
    if len(contrast.targets) < 2:
        return "only one unit has a match, and variation needs two"
    if min(treated_used, controls_used) < 2 and not variance > NO_VARIANCE:
        return "one group has a single unit in use"
    if min(len(design.sample.arm(not arm)) for arm in TARGET_ARMS[design.target]) < 2:
        return "one group has a single unit"
    if np.ptp(outcome.values[contrast.used]) == 0:
        return f"{outcome.name!r} is the same for every matched unit"
    if math.isnan(variance):
        return "there are too few independent units or clusters to estimate it from"
    if variance <= NO_VARIANCE:
        return "the outcomes show no variation beyond what the treatment and covariates explain"
    return ""


def cautions(contrast: Contrast, inferred: Inferred) -> list[Finding]:
    findings = [*_weak_overlap(contrast), *_sign_reversal(contrast, inferred.estimate)]
    findings += _cost_of_draw(contrast, inferred.estimate)
    if contrast.design.score is not None and not inferred.counts_score:
        message = "The standard error treats the propensity score as known, not as estimated."
        if contrast.correction.kind != "none":
            message += " After a bias correction that fits, this makes little difference."
        findings.append(Finding("score_treated_as_known", message, severity="note"))
    return findings


def _cost_of_draw(contrast: Contrast, estimate: Estimate) -> list[Finding]:
    """A drawn control's noise would have been averaged with that of the 1 / chance like it."""
    chances = contrast.design.sample.draw_chances
    squares = estimate.influence**2
    if chances is None or len(squares) != len(chances) or not squares.any():
        return []
    increase = math.sqrt(squares.sum() / (squares @ chances)) - 1
    amount = "less than 1%" if increase < 0.01 else f"about {increase:.0%}"
    message = (
        f"Only a draw of the pool's weighted controls is held, which makes the standard error "
        f"{amount} larger. With in_memory=True all of them would count."
    )
    severity: Severity = "warning" if increase > _NOTABLE_COST_OF_DRAW else "note"
    return [Finding("cost_of_draw", message, {"increase": increase}, severity)]


def _weak_overlap(contrast: Contrast) -> list[Finding]:
    freedom = contrast.degrees_of_freedom
    if not freedom < FEW_DEGREES_OF_FREEDOM <= len(contrast.targets) / 2:
        return []
    shortage = (
        f"few heavily used units carry the comparison, worth about {freedom:.1f} independent "
        "outcomes."
    )
    message = f"Overlap is weak: a {shortage} {FOR_OVERLAP}"
    data = {"degrees_of_freedom": freedom}
    return [Finding("weak_overlap", message, data, evidence=f"A {shortage}")]


def _sign_reversal(contrast: Contrast, estimate: Estimate) -> list[Finding]:
    if contrast.correction.kind == "none" or not estimate.value:
        return []
    corrected = contrast.difference
    # The estimate may be the logarithm of a ratio, whose sign is that of the difference.
    std_error = estimate.std_error * abs(corrected / estimate.value)
    signed_weights = contrast.signs * contrast.weights.total
    uncorrected = float(signed_weights @ contrast.outcome.values / contrast.total)
    if uncorrected * corrected >= 0 or min(abs(uncorrected), abs(corrected)) <= 2 * std_error:
        return []
    message = (
        "The bias correction reverses the sign of the matched difference, so the result "
        "rests on its model more than on the matches. Check the balance."
    )
    data = {"uncorrected": uncorrected * contrast.outcome.unit}
    return [Finding("correction_reverses_sign", message, data)]
