"""What a reader should know before trusting the savings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.attrition import Attrition
from matchwise.data.panel import NEVER, Panel
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.baselines import FULL_YEAR_DAYS, days_in_year_before
from matchwise.energy.efficiency.homes import Homes
from matchwise.energy.efficiency.impact import SavingsEstimate
from matchwise.energy.efficiency.models import FEWEST_ALONE
from matchwise.energy.efficiency.tables.breakdowns import mean_over_months
from matchwise.energy.inputs.account import list_counts
from matchwise.energy.inputs.bills.months import days_in
from matchwise.energy.inputs.sources import holds_dates
from matchwise.findings import Finding
from matchwise.stats.least_squares import regress

# Standardised differences.
_WORSE_BY = 0.02
_BALANCED = 0.1
_LARGE_GAP = 0.25
# Standard errors; chance alone exceeds this once in a hundred studies.
_BEYOND_CHANCE = 2.58
# A home has moved out if its bills stop more than this many months before the study does.
_MOVE_OUT_MONTHS = 3
_LEAST_GAP_IN_MOVE_OUTS = 0.02
_DOMINANT_SHARE = 0.25


def on_design(analysis: Analysis, attrition: Attrition, use_as_read: Floats) -> Iterator[Finding]:
    """What is known before any savings are."""
    yield from _participants_dropped(analysis, attrition, use_as_read)
    yield from _short_baselines(analysis)
    yield from _dominant_participant(analysis)


def on_homes(
    analysis: Analysis, attrition: Attrition, estimate: SavingsEstimate, use_as_read: Floats
) -> Iterator[Finding]:
    yield from on_design(analysis, attrition, use_as_read)
    yield from _move_outs(analysis)
    impact = analysis.impact
    end = analysis.monthly.edges[-1]
    yield from on_new_solar(analysis.homes, impact.participants, impact.controls, end, "savings")
    participants = np.flatnonzero(impact.participants)
    last_day = int(analysis.monthly.edges[analysis.members.follow_up_stop.max()]) - 1
    yield from on_unenrolled(
        analysis.homes, participants, last_day, opt_in=analysis.method is not None
    )
    fewest = min(estimate.participants, estimate.controls)
    if fewest < FEWEST_ALONE:
        remark = "cannot be estimated" if fewest < 2 else "is itself uncertain"
        message = f"With only {fewest} in one group, the standard error {remark}."
        yield Finding("few_homes", message, {"homes": fewest})
    if estimate.percent is None:
        message = "Net use is near zero or negative, so savings are not given as a percentage."
        yield Finding("percent_suppressed", message, {"reference": estimate.reference_per_day})


def on_unenrolled(
    homes: Homes, participants: Ints, last_day: int, *, opt_in: bool
) -> Iterator[Finding]:
    """Homes do not leave a programme at random, so those that left by the ``last_day`` stay in."""
    column = homes.listed.column("unenrolled")
    if column is None:
        return
    if holds_dates(column):
        has_left = days_in(column) <= last_day
    else:
        # The column may hold a flag, or the reason for leaving.
        says_no = column.cast(pl.String).str.contains(r"(?i)^\s*(|0|0\.0|n|no|f|false)\s*$")
        has_left = ~says_no.fill_null(True).to_numpy()
    count = int(np.count_nonzero(has_left[participants]))
    if not count:
        return
    message = (
        f"{count:,} of the {len(participants):,} participants left the programme, as "
        f"{column.name!r} says. They still count after that, so the estimate is the effect of "
        "having enrolled."
    )
    if opt_in:
        message += (
            " To count them only while they took part, give the day of leaving as their 'closed' "
            "date."
        )
    yield Finding("unenrolled_kept", message, {"homes": count}, "note")


def on_balance(
    balance: pl.DataFrame, participants: int, controls: int, *, matched: bool
) -> Iterator[Finding]:
    if balance["smd_before"].is_null().all():
        return
    gap = mean_over_months(balance, pl.col("smd_before"))
    chance = _BEYOND_CHANCE * np.sqrt(1 / participants + 1 / controls)
    others = "candidates" if matched else "controls"
    difference = (
        f"Before enrolment, participants and {others} differed in use by {gap:+.2f} standard "
        "deviations"
    )
    if not matched:
        if abs(gap) > chance:
            message = (
                f"{difference}, more than random assignment explains. If homes chose to take part, "
                "use design='opt-in'."
            )
            yield Finding("groups_differ", message, {"smd": gap})
        return
    if abs(gap) > max(_LARGE_GAP, chance):
        message = (
            f"{difference}. Regression to the mean can then bias matched and unmatched estimates "
            "in opposite directions: read the headline beside unmatched fixed effects."
        )
        yield Finding("large_raw_gap", message, {"smd": gap})
    before = mean_over_months(balance, pl.col("smd_before").abs())
    after = mean_over_months(balance, pl.col("smd_after").abs())
    if after > before + _WORSE_BY:
        message = (
            f"Matching made balance worse: the mean absolute standardised difference went from "
            f"{before:.3f} to {after:.3f}. Euclidean distance usually suits monthly use best."
        )
        yield Finding("balance_worsened", message, {"mean_before": before, "mean_after": after})
    elif after > max(_BALANCED, chance):
        message = (
            f"The groups still differ after matching, by {after:.2f} standard deviations in the "
            "average month, so the estimate leans on the model. Add candidates, or a caliper."
        )
        yield Finding("imbalance_remains", message, {"mean_after": after})


def on_placebo(placebo: SavingsEstimate | None, unit: str) -> Iterator[Finding]:
    if placebo is not None and placebo.p_value < 0.05:
        size = f"{placebo.per_day:.3g} {unit} a day"
        message = (
            f"A placebo on months before enrolment found savings of {size} (p = "
            f"{placebo.p_value:.3f}), where there should be none. The groups were drifting apart "
            "already, so the estimate may be biased by about as much."
        )
        yield Finding("placebo_failed", message, {"per_day": placebo.per_day})


def with_other_fuels(
    own: Sequence[Finding], by_fuel: Mapping[str, Sequence[Finding]]
) -> tuple[Finding, ...]:
    """The first fuel's findings, and then what the others add, each opening with its name."""
    others = [
        finding.about(fuel.capitalize())
        for fuel, findings in by_fuel.items()
        for finding in findings
        if finding not in own
    ]
    return (*own, *others)


def has_moved_out(panel: Panel, end: int) -> Bools:
    """Whether each home's bills stop well before the month at which a study ends."""
    return np.asarray(panel.last_period < end - _MOVE_OUT_MONTHS)


def _participants_dropped(
    analysis: Analysis, attrition: Attrition, use_as_read: Floats
) -> Iterator[Finding]:
    reasons = {rule: count for rule, count in attrition.counts(True).items() if count}
    if not reasons:
        return
    monthly = analysis.monthly
    participants = np.flatnonzero(analysis.homes.treated)
    days = monthly.days[:, participants]
    billed_days = days.sum(axis=0)
    use = (np.abs(monthly.use[:, participants]) * days).sum(axis=0) / np.maximum(billed_days, 1)
    # Cleaning may have removed all of a home's bills, but it still used energy.
    use = np.where(billed_days > 0, use, use_as_read[participants])
    lost = use[~attrition.kept[participants]]
    share = float(lost.sum() / use.sum()) if lost.any() else None
    dropped = sum(reasons.values())
    total = len(participants)
    who = f"{dropped:,} of {total:,} participants"
    if share is not None:
        # The use of a home without any bill is unknown.
        who += f", with {'' if lost.all() else 'at least '}{share:.1%} of participants' daily use,"
    message = f"{who} are not in the estimate: {list_counts(reasons)}."
    if analysis.failure:
        message += f" Some could not be matched at all: {analysis.failure}"
    data = {"dropped": dropped, "total": total, "share_of_use": share, "reasons": reasons}
    yield Finding("participants_dropped", message, data)


def _short_baselines(analysis: Analysis) -> Iterator[Finding]:
    panel = analysis.monthly.panel
    days = np.concatenate(
        [
            days_in_year_before(panel, result.risk_set.cohort, result.matched)
            for result in analysis.results
        ]
    )
    short = days[days < FULL_YEAR_DAYS]
    if not len(short):
        return
    if analysis.method is None:
        handling = "Their missing months were imputed, which costs only precision."
        is_serious = False
    else:
        handling = (
            "They were matched on the months they have, which may miss how the groups differ in "
            "other seasons."
        )
        is_serious = len(short) > 0.05 * len(days)
    message = (
        f"{len(short):,} of {len(days):,} participants have less than a year of bills before "
        f"enrolment (median {np.median(short):.0f} days). {handling}"
    )
    yield Finding("short_baseline", message, {"participants": len(short)}, _severity(is_serious))


def _move_outs(analysis: Analysis) -> Iterator[Finding]:
    """Compare, wave by wave, the shares of the groups whose bills stop well before the study."""
    homes, cohort = _followed_homes(analysis)
    treated = analysis.homes.treated[homes]
    end = max(risk_set.follow_up.stop for risk_set in analysis.risk_sets)
    moved_out = has_moved_out(analysis.monthly.panel, end)[homes]
    if treated.all() or not moved_out.any():
        return
    stratum = analysis.homes.stratum[homes]
    _, wave = np.unique(cohort * (stratum.max() + 1) + stratum, return_inverse=True)
    fit = regress(moved_out, treated, absorb=[wave], clusters=homes)
    excess = float(fit.coefficients[0])
    if abs(excess) > max(_BEYOND_CHANCE * fit.std_errors[0], _LEAST_GAP_IN_MOVE_OUTS):
        own = float(moved_out[treated].mean())
        other = min(max(own - excess, 0.0), 1.0)
        message = (
            f"Bills stop early for {own:.1%} of participants and {other:.1%} of controls in the "
            "same waves. If the programme affects who leaves, the estimate may be biased."
        )
        yield Finding("uneven_move_outs", message, {"participants": own, "controls": other})


def _followed_homes(analysis: Analysis) -> tuple[Ints, Ints]:
    """The homes whose move-outs are compared, and the cohort within which each one's is."""
    treated = analysis.homes.treated
    if analysis.method is not None:
        members = analysis.members
        # Later participants that serve as controls are known to have stayed.
        in_own_group = members.treated == treated[members.units]
        return members.units[in_own_group], members.cohort[in_own_group]
    # An experiment counts everyone assigned, even those that left before any savings were measured.
    homes = np.flatnonzero(analysis.homes.dated_participants | ~treated)
    cohort = analysis.monthly.panel.cohort
    has_own_controls = np.isin(cohort[homes], cohort[~treated])
    return homes, np.where(has_own_controls, cohort[homes], NEVER)


def _dominant_participant(analysis: Analysis) -> Iterator[Finding]:
    members = analysis.members
    sizes = members.covariates["size"][members.treated]
    share = float(sizes.max() / sizes.sum())
    if share > _DOMINANT_SHARE and len(sizes) >= FEWEST_ALONE:
        home = analysis.homes.listed.ids[int(members.units[members.treated][sizes.argmax()])]
        message = (
            f"One participant, {home!r}, has {share:.0%} of participants' baseline use, so the "
            "estimate leans on that one account. If large accounts save a different share than "
            "small ones, give each class of size a segment of its own."
        )
        yield Finding("dominant_participant", message, {"id": home, "share": share})


def on_new_solar(
    homes: Homes, participants: Bools | Ints, controls: Bools | Ints, end: int, counts_as: str
) -> Iterator[Finding]:
    """About the homes in use that began net metering before the day ``end``."""
    if homes.solar_since is None:
        return
    programme_start = homes.enrolled[participants].min()
    began_during = (programme_start <= homes.solar_since) & (homes.solar_since < end)
    own = int(began_during[participants].sum())
    other = int(began_during[controls].sum())
    if own or other:
        message = (
            f"{own:,} participants and {other:,} controls began net metering after the programme "
            f"did. They were kept, so any difference in their generation counts as {counts_as}."
        )
        yield Finding("solar_added", message, {"participants": own, "controls": other})


def _severity(serious: bool) -> Literal["warning", "note"]:
    return "warning" if serious else "note"
