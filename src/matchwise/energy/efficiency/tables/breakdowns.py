"""Savings by month, cohort and segment, and the two groups' use month by month."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from matchwise.design.panel.balance import balance_by_lag
from matchwise.design.panel.matching import MatchedRiskSet
from matchwise.design.panel.risk_sets import RiskSet
from matchwise.effects.panel.event_study import event_study
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.impact import SavingsEstimate

# The columns that name a row of a table, and its estimate if there is one.
LabelledEstimate = tuple[Mapping[str, Any], SavingsEstimate | None]

_MONTHS_BETWEEN_WAVES = 3
_GAP_COLUMNS = {
    "months_since_enrolment": pl.Int64,
    "month": pl.String,
    "participants": pl.Int64,
    "participant_use": pl.Float64,
    "control_use": pl.Float64,
    "gap": pl.Float64,
    "adjusted_gap": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
}


def table_of(estimates: Iterable[LabelledEstimate]) -> pl.DataFrame:
    """A row for each estimate that exists."""
    rows = [{**labels, **estimate.row()} for labels, estimate in estimates if estimate is not None]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.with_columns(pl.col(pl.Null).cast(pl.Float64)).fill_nan(None)


def by_month(analysis: Analysis) -> pl.DataFrame:
    rows = []
    for month in sorted({month for risk_set in analysis.risk_sets for month in risk_set.follow_up}):
        impact = analysis.impact_under(analysis.options.model, month)
        rows.append(({"month": analysis.monthly.label(month)}, analysis.summarize(impact)))
    return table_of(rows)


def by_cohort(analysis: Analysis) -> pl.DataFrame:
    return _by_label(analysis, "cohort", lambda risk_set: analysis.monthly.label(risk_set.cohort))


def by_segment(analysis: Analysis) -> pl.DataFrame:
    names = analysis.homes.segment_names
    return _by_label(analysis, "segment", lambda risk_set: names[risk_set.subgroup])


def _by_label(analysis: Analysis, column: str, label_of: Callable[[RiskSet], str]) -> pl.DataFrame:
    """Savings for each group of risk sets that share a label."""
    groups: dict[str, list[MatchedRiskSet]] = defaultdict(list)
    for result in analysis.results:
        groups[label_of(result.risk_set)].append(result)
    labels = sorted(groups)
    # A single group is the headline, which is estimated already.
    impacts = [analysis.impact]
    if len(labels) > 1:
        apart = [replace(analysis, results=groups[label]).impact for label in labels]
        impacts = analysis.reconciled(apart, analysis.impact)
    return table_of(
        ({column: label}, analysis.summarize(impact))
        for label, impact in zip(labels, impacts, strict=True)
    )


def gap_by_wave(sides: Mapping[bool, Analysis]) -> pl.DataFrame:
    """`gap_table` for each wave, of the ``sides`` that are matched (True) and not (False)."""
    unmatched = sides[False]
    wave_of = _wave_labeller(unmatched)
    tables = []
    for wave in sorted(set(map(wave_of, unmatched.risk_sets))):
        for is_matched, analysis in sides.items():
            results = [result for result in analysis.results if wave_of(result.risk_set) == wave]
            part = replace(analysis, results=results)
            table = gap_table(part) if part.stack.layers else pl.DataFrame(schema=_GAP_COLUMNS)
            tables.append(table.with_columns(wave=pl.lit(wave), matched=is_matched))
    return pl.concat(tables)


def _wave_labeller(analysis: Analysis) -> Callable[[RiskSet], str]:
    """Without a column of waves, a pause in enrolment starts one, named by its first month."""
    labels = analysis.homes.wave_labels
    if labels is not None:
        # A risk set never spans waves.
        return lambda risk_set: str(labels[int(risk_set.treated[0])])
    cohorts = np.unique([risk_set.cohort for risk_set in analysis.risk_sets])
    starts = cohorts[np.diff(cohorts, prepend=-np.inf) > _MONTHS_BETWEEN_WAVES]

    label = analysis.monthly.label
    return lambda risk_set: label(starts.max(where=starts <= risk_set.cohort, initial=starts[0]))


def gap_table(analysis: Analysis) -> pl.DataFrame:
    """Both groups' mean use and the gap between them, by months since enrolment.

    The interval is for the gap among homes of equal baseline use. The plain gap's would mostly
    reflect homes' sizes, which matching has already made alike.
    """
    monthly = analysis.monthly
    members = analysis.members
    first_cohort = int(members.cohort.min())
    has_one_cohort = first_cohort == members.cohort.max()
    adjust_for = ["mean"]
    size = None
    if analysis.options.model == "proportional":
        adjust_for = ["relative_mean", "relative_log_size"]
        size = members.covariates["size"]
    rows = []
    for gap in event_study(monthly.panel, members, monthly.use, adjust_for, size):
        low, high = gap.adjusted.interval(analysis.options.level)
        rows.append(
            {
                "months_since_enrolment": gap.horizon,
                "month": monthly.label(first_cohort + gap.horizon) if has_one_cohort else None,
                "participants": gap.treated_count,
                "participant_use": gap.treated_mean,
                "control_use": gap.control_mean,
                "gap": gap.treated_mean - gap.control_mean,
                "adjusted_gap": gap.adjusted.value,
                "low": low,
                "high": high,
            }
        )
    return pl.DataFrame(rows, schema=_GAP_COLUMNS).fill_nan(None)


def balance_table(analysis: Analysis) -> pl.DataFrame:
    """Baseline use before and after matching, by months since enrolment.

    Both standardised differences divide by the standard deviation of all participants.
    """
    balance = balance_by_lag(analysis.results)
    table = {
        "months_since_enrolment": balance.horizon,
        "participants": balance.treated_count,
        "participant_use": balance.treated_mean,
        "gap_before": balance.gap_before,
        "gap_after": balance.gap_after,
        "smd_before": balance.gap_before / balance.treated_sd,
        "smd_after": balance.gap_after / balance.treated_sd,
    }
    return pl.DataFrame(table).fill_nan(None)


def mean_over_months(balance: pl.DataFrame, value: pl.Expr) -> float:
    """The mean over a balance table's months, each counting by its participants."""
    weight = pl.col("participants").filter(value.is_not_null())
    mean = balance.select((value * pl.col("participants")).sum() / weight.sum()).item()
    return float(mean)
