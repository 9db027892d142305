"""Quick checks that every design gets, whatever its method."""

from functools import partial

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.moments import part_names, spreads, weighted_sums
from matchwise.data.sample import Sample, arm_name
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS
from matchwise.errors import MatchwiseError
from matchwise.findings import FOR_IMBALANCE, FOR_OVERLAP, Finding
from matchwise.io.frames import listing
from matchwise.runtime.threads import in_parallel, one_blas_thread

# A standardised difference must grow by this much, beyond chance, to count as worse.
_WORSE_BY = 0.02
_BALANCED = 0.1
_OUTSIDE_SHARE = 0.05
_FIRST_LOOK = 4096


def review(design: Design) -> list[Finding]:
    """Raise if nothing matched; otherwise list what the user should know."""
    if design.targets_kept == 0:
        reasons = "; ".join(
            f"{why} ({len(rows):,} units)" for why, rows in design.lost if len(rows)
        )
        raise MatchwiseError(
            f"Nothing matched: {reasons}. Loosen that constraint, or check that the groups overlap."
        )
    return [
        *_losses(design),
        *_overlap(design),
        *_renamed_columns(design),
        *_no_change(design),
        *_worse_balance(design),
    ]


def _losses(design: Design) -> list[Finding]:
    counts = design.sample.attrition.counts()
    findings = []
    if counts:
        step = "weighting" if design.links is None else "matching"
        total = sum(counts.values())
        rows = "1 row was" if total == 1 else f"{total:,} rows were"
        message = f"{rows} left out before {step}: {_listed(counts)}."
        findings.append(Finding("rows_excluded", message, {"reasons": counts}, "note"))
    kept = design.targets_kept
    total = design.targets_total
    if kept == total:
        return findings
    arms = TARGET_ARMS[design.target]
    who = "units" if len(arms) == 2 else f"{arm_name(arms[0])}s"
    counts = {reason: count for reason, count in design.attrition.counts(*arms).items() if count}
    gaps = _dropped_against_kept(design)
    were_excluded = any(design.sample.attrition.counts(*arms).values())
    fate = "are left out" if design.links is None or were_excluded else "have no match"
    message = (
        f"{total - kept:,} of {total:,} {who} {fate}: {_listed(counts)}. "
        f"The estimate is the feasible {design.target}, for the {kept:,} that remain."
    )
    if gaps:
        name = max(gaps, key=lambda name: abs(gaps[name]))
        message += f" The dropped differ most in {name} ({gaps[name]:+.2f} standard deviations)."
    data = {"dropped": total - kept, "total": total, "reasons": counts, "dropped_minus_kept": gaps}
    return [*findings, Finding("units_dropped", message, data)]


def _listed(counts: dict[str, int]) -> str:
    return "; ".join(f"{reason} ({count:,})" for reason, count in counts.items())


def _dropped_against_kept(design: Design) -> dict[str, float]:
    """Standardised differences, in the covariates that are known for every dropped target."""
    sample = design.before
    targets = np.flatnonzero(np.isin(sample.attrition.arm, TARGET_ARMS[design.target]))
    kept = design.weights[targets] > 0
    if kept.all():
        return {}
    contrast = np.where(kept, -1 / kept.sum(), 1 / (~kept).sum())
    gaps = {}
    for variable in sample.covariates_of_every_row().variables:
        if np.isfinite(variable.observed[targets]).all():
            sums = weighted_sums(variable, targets, contrast)
            parts = zip(part_names(variable), sums, spreads(variable, targets), strict=True)
            gaps.update({name: float(gap / spread) for name, gap, spread in parts if spread > 0})
    return gaps


def _overlap(design: Design) -> list[Finding]:
    if design.target == "ATO":
        # Its weights already pass over the units that have no counterparts.
        return []
    findings = []
    sample = design.sample
    for arm in TARGET_ARMS[design.target]:
        targets = sample.arm(arm)
        matched = targets[design.unit_weights.is_target[targets]]
        check = partial(_outside_support, targets=matched, pool=sample.arm(not arm))
        found = in_parallel(check, sample.covariates.variables)
        beyond = {name: count for counts in found for name, count in counts.items()}
        if beyond:
            evidence = (
                f"Some {arm_name(arm)}s lie where there is no {arm_name(not arm)}: in "
                f"{listing(beyond)} (up to {max(beyond.values()):,} units)."
            )
            message = f"{evidence} For them the estimate extrapolates. {FOR_OVERLAP}"
            data = {"units_beyond": beyond}
            findings.append(Finding("no_overlap", message, data, evidence=evidence))
    return findings


def _outside_support(variable: Variable, targets: Ints, pool: Ints) -> dict[str, int]:
    """Count targets in levels, or beyond the range, that the pool has."""
    if variable.filled is not None:
        targets = targets[~variable.filled[targets]]
        pool = pool[~variable.filled[pool]]
        if not len(pool):
            return {variable.name: len(targets)} if len(targets) else {}
    values = variable.values[targets]
    # The start of a large pool nearly always covers the targets, which saves reading the rest.
    for rows in (pool[:_FIRST_LOOK], pool):
        others = variable.values[rows]
        if variable.kind == "category":
            codes, counts = np.unique(values[~np.isin(values, others)], return_counts=True)
            names = (f"{variable.name}={variable.levels[int(code)]}" for code in codes)
            found = dict(zip(names, counts.tolist(), strict=True))
        else:
            low = others.min()
            high = others.max()
            outside = int(np.count_nonzero((values < low) | (values > high)))
            # Some units fall outside a small pool's range by chance alone.
            usual = 0 if low == high else (_OUTSIDE_SHARE + 4 / len(pool)) * len(values)
            found = {variable.name: outside} if outside > usual else {}
        if not found:
            break
    return found


def _renamed_columns(design: Design) -> list[Finding]:
    renamed = {role: name for role, name in design.added_columns.items() if name != role}
    if not renamed:
        return []
    clauses = [f"the design's {role} is {name!r}" for role, name in renamed.items()]
    message = (
        f"The data has its own {listing(renamed)}, so in the matched data {' and '.join(clauses)}."
    )
    return [Finding("columns_renamed", message, {"columns": renamed}, "note")]


def _no_change(design: Design) -> list[Finding]:
    sample = design.sample
    weights = design.unit_weights.total
    if design.links is None or not design.method.adjusts:
        return []
    if sample is not design.before or sample.pool is not None or not weights.all():
        return []
    factors = weights if sample.weights is None else weights / sample.weights
    if any(np.ptp(factors[sample.arm(arm)]) > 1e-9 for arm in (True, False)):
        return []
    message = (
        "Matching kept every unit at equal weight, so balance is what it was. "
        "Match with replacement."
    )
    return [Finding("nothing_changed", message)]


def _worse_balance(design: Design) -> list[Finding]:
    variables = design.before.covariates.variables
    names = [name for variable in variables for name in part_names(variable)]
    before, after = _standardised_differences(design)
    worst = int(np.argmax(after))
    is_worse_on_average = after.mean() > before.mean() + _WORSE_BY
    is_worse_at_worst = after[worst] > max(before.max() + _WORSE_BY, _BALANCED)
    if not (is_worse_on_average or is_worse_at_worst):
        return []
    action = "Weighting" if design.links is None else "Matching"
    evidence = (
        f"{action} made balance worse: the mean absolute standardised difference went from "
        f"{before.mean():.3f} to {after.mean():.3f}, and the largest from {before.max():.3f} to "
        f"{after[worst]:.3f} ({names[worst]})."
    )
    data = {"mean_before": float(before.mean()), "mean_after": float(after.mean())}
    return [Finding("balance_worsened", f"{evidence} {FOR_IMBALANCE}", data, evidence=evidence)]


def _standardised_differences(design: Design) -> tuple[Floats, Floats]:
    """Absolute differences in means before and after, in the targets' standard deviations."""
    sample = design.before
    weights = design.unit_weights.total if sample is design.sample else design.weights[sample.rows]
    # Where weighting keeps everyone, a slice saves copying each covariate.
    used = slice(None) if weights.all() else np.flatnonzero(weights > 0)
    after = _contrast(sample, used, weights[used])
    before = _contrast(sample, slice(None), sample.pool_weights)
    arms = TARGET_ARMS[design.target]
    reference = slice(None) if len(arms) == 2 else sample.arm(arms[0])

    def differences(variable: Variable) -> Floats:
        if variable.filled is not None:
            return _observed_differences(variable, sample, weights, reference)
        spread = spreads(variable, reference)
        if not spread.all():
            spread = np.where(spread > 0, spread, spreads(variable, slice(None)))
        gaps = [weighted_sums(variable, slice(None), before), weighted_sums(variable, used, after)]
        sizes: Floats = np.abs(gaps) / spread
        return sizes

    with one_blas_thread():
        sizes_before, sizes_after = np.hstack(in_parallel(differences, sample.covariates.variables))
    return sizes_before, sizes_after


def _observed_differences(
    variable: Variable, sample: Sample, weights: Floats, reference: Ints | slice
) -> Floats:
    """The same over the units that have a value; 0 if a group has none to compare."""
    is_observed = ~np.isnan(variable.observed)
    before = is_observed * (1.0 if sample.weights is None else sample.weights)
    after = is_observed * weights
    if not (after[sample.treated].any() and after[~sample.treated].any()):
        return np.zeros((2, 1))
    in_reference = np.arange(len(sample))[reference]
    spread = spreads(variable, in_reference[is_observed[reference]])
    if not spread.all():
        spread = spreads(variable, np.flatnonzero(is_observed))
    gaps = [[_contrast(sample, slice(None), stage) @ variable.values] for stage in (before, after)]
    sizes: Floats = np.abs(gaps) / spread
    return sizes


def _contrast(sample: Sample, rows: Ints | slice, weights: Floats | None) -> Floats:
    """The coefficients that give the treated mean minus the control mean."""
    treated = sample.treated[rows]
    if weights is None:
        count = np.count_nonzero(treated)
        return np.where(treated, 1 / count, -1 / (len(treated) - count))
    total = weights[treated].sum()
    contrast: Floats = weights * np.where(treated, 1 / total, -1 / (weights.sum() - total))
    return contrast
