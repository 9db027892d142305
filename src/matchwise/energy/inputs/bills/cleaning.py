"""Clean each meter's bills in place, until they are in order and no two overlap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.panel import NEVER
from matchwise.energy.inputs.account import CleaningAccount
from matchwise.energy.inputs.bills.bills import Bills
from matchwise.energy.inputs.bills.layouts import BillLayout
from matchwise.energy.inputs.bills.meters import sum_meters
from matchwise.energy.inputs.bills.options import BillOptions
from matchwise.energy.inputs.bills.reading import FuelBills
from matchwise.energy.inputs.bills.rules import MeterFacts, Policy, apply_rules
from matchwise.energy.inputs.bills.spacing import settle_spacing
from matchwise.energy.inputs.bills.survey import MeterSurvey, sort_and_survey
from matchwise.energy.inputs.bills.tally import COUNT, BillRule, account_of, tallied_in_pieces
from matchwise.energy.inputs.plausibility import find_registers
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.reading import Decision

# This share of whole revisions may seem to be differences, as when homes stood empty.
_MOST_SEEMING_DIFFERENCES = 0.25
_IF_CUMULATIVE = (
    "Set cumulative=True to take its differences, or cumulative=False if it is the use."
)


class Accounts(NamedTuple):
    """For each home, its group and the days of its account, which are ``NEVER`` if unknown."""

    treated: Bools
    opened: Ints
    closed: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class CleanedBills:
    """The bills that remain, with exclusive ends.

    Parameters
    ----------
    by_meter, by_home
        Each meter's bills, and each home's as if it had a single meter.
    rows_read, use_as_read
        How many rows each home had, and their mean use a day.
    """

    by_meter: Bills
    by_home: Bills
    rows_read: Ints
    use_as_read: Floats
    account: CleaningAccount
    reading: list[Decision]
    findings: list[Finding]


def clean_bills(
    read: FuelBills, layout: BillLayout, accounts: Accounts, options: BillOptions
) -> CleanedBills:
    is_cumulative = bool(options.cumulative)
    is_daily, reading = settle_spacing(read.bills, layout.lone_date, is_cumulative)
    bills = replace(read.bills, stop=read.bills.stop.copy())
    home = bills.home
    arm = accounts.treated[home].astype(np.int64)
    survey = MeterSurvey.empty(len(home))
    tallies = _tallied(partial(sort_and_survey, arm, is_cumulative, survey), bills)

    is_billed = bills.stop > bills.first
    is_register = np.zeros(len(home), bool)
    if options.cumulative is None:
        column = layout.usage_column(read.fuel)
        is_register = find_registers(survey.rises, survey.falls, column, _IF_CUMULATIVE)
    if "revised" in layout.names and not is_cumulative:
        reading += _settle_revisions(bills, survey, layout.names["revised"], options)
    infer_end_dates = options.end_inclusive is None and layout.has_both_dates
    end_inclusive = np.full(len(home), int(bool(options.end_inclusive)))
    inclusive_share = 0.0
    if infer_end_dates and is_billed.any():
        end_inclusive = _inclusive_by_vote(survey.votes)
        inclusive_share = float(end_inclusive[is_billed].mean())
        reading.append(_end_dates_decision(inclusive_share))

    largest_rate = np.zeros(len(accounts.treated))
    np.maximum.at(largest_rate, home, survey.rates)
    facts = MeterFacts(
        arm=arm,
        end_inclusive=end_inclusive,
        changes_end_dates=np.zeros(len(home), bool),
        # An account with no opening date has always been open.
        opened=np.where(accounts.opened == NEVER, -NEVER, accounts.opened)[home],
        closed=accounts.closed[home],
        is_register=is_register,
        is_secondary=survey.rates < largest_rate[home],
    )
    policy = Policy(
        sum_repeats=options.corrections == "sum",
        whole_revisions=options.corrections == "last" or is_cumulative,
        infer_end_dates=infer_end_dates,
        cumulative=is_cumulative,
        is_electricity=read.fuel == "electricity",
        caltrack=options.caltrack and not is_daily,
        typical_rate=float(np.median(largest_rate[home[is_billed]])) if is_billed.any() else 0.0,
    )
    tallies += _tallied(partial(apply_rules, facts, policy), bills)
    by_home = bills
    if bills.has_several_meters:
        by_home = sum_meters(bills, survey.since, arm, policy.is_electricity, tallies)

    account = account_of(tallies, read.unit)
    counts = tallies[:, COUNT].sum(axis=0).astype(np.int64)
    return CleanedBills(
        by_meter=bills,
        by_home=by_home,
        rows_read=read.bills.counts,
        use_as_read=np.bincount(home, survey.rates * ~is_register).astype(float),
        account=account,
        reading=reading,
        findings=[
            *account.findings("bills_cleaned"),
            *_on_rules(counts, account.read.readings),
            *_on_meters(
                int(is_register.sum()), inclusive_share, int(facts.changes_end_dates.sum())
            ),
        ],
    )


def _settle_revisions(
    bills: Bills, survey: MeterSurvey, column: str, options: BillOptions
) -> list[Decision]:
    """If many revisions seem to be differences, so may any be, and only the user can say."""
    revisions = int(survey.revisions.sum())
    differences = int(survey.differences.sum())
    if options.corrections == "last" or differences <= _MOST_SEEMING_DIFFERENCES * revisions:
        return []
    if options.corrections == "drop":
        raise MatchwiseError(
            f"Of {revisions:,} rows that revise a bill by {column!r}, {differences:,} seem to be "
            "only the difference from it. Set corrections='sum' to add every revision to its "
            "bill, or corrections='last' if each is the whole bill."
        )
    rank = bills.arrays.rank
    # With one revision for all, the rows of a period are summed like any others.
    rank[rank > 0] &= 1
    message = f"Revisions by {column!r} were added to their bills, as corrections='sum' asks."
    data = {"revisions": revisions}
    return [Decision(code="revisions_added", message=message, changes_values=True, data=data)]


def _tallied(kernel: Callable[..., None], bills: Bills) -> Floats:
    """Run a kernel on all the meters, some at a time, and add up its tallies."""

    run = partial(kernel, bills.arrays, bills.first, bills.stop)
    return tallied_in_pieces(run, len(bills.first), "Cleaning bills")


def _on_rules(counts: Ints, total: int) -> Iterator[Finding]:
    """The rules that may need the user's attention, given how many bills met each."""
    remarks = [
        (
            BillRule.CONFLICT,
            "bills_conflict",
            "disagree with another for the same home and days, so those periods were dropped. If "
            "the later row is a correction, set corrections='last'. If they are separate meters, "
            "name their column with columns={'meter': NAME}, or set corrections='sum'.",
            0,
        ),
        (
            BillRule.EXTREME,
            "extreme_bills",
            "were dropped as misreads: each is over ten times both the typical home's daily use "
            "and most of its own meter's bills.",
            total / 1000,
        ),
        (
            BillRule.METER_MISSING,
            "meter_missing",
            "were dropped because another of the home's meters has no bill for their days, which "
            "would look like a saving. If a meter was removed for good, give it bills of 0.",
            total / 100,
        ),
        (
            BillRule.NEGATIVE,
            "negative_use",
            "have negative use, as with solar panels. They were kept.",
            total,
        ),
    ]
    for rule, code, remark, most_for_a_note in remarks:
        count = int(counts[rule])
        if count:
            severity: Literal["warning", "note"] = "warning" if count > most_for_a_note else "note"
            yield Finding(code, f"{count:,} bills {remark}", {"bills": count}, severity)


def _on_meters(registers: int, inclusive_share: float, changing: int) -> Iterator[Finding]:
    if registers:
        message = (
            f"The values of {registers:,} meters only ever rise, so they were taken for cumulative "
            "registers and left out. cumulative=False keeps them."
        )
        yield Finding("cumulative_meters", message, {"meters": registers})
    if changing:
        message = (
            f"For {changing:,} meters, some runs of bills cover their end date and others do not. "
            "Each run was read its own way, by when the next bill starts."
        )
        yield Finding("mixed_end_dates", message, {"meters": changing}, "note")
    elif 0.05 < inclusive_share < 0.95:
        message = (
            f"The bills of {inclusive_share:.0%} of homes cover their end date and the "
            "others' do not. Each home was read its own way."
        )
        yield Finding("mixed_end_dates", message, {"inclusive": inclusive_share}, "note")


def _inclusive_by_vote(votes: Ints) -> Ints:
    """1 for homes whose next bill starts the day after one ends; the majority decides the rest."""
    if not votes.any():
        raise MatchwiseError(
            "No bill follows straight on from another, so it is unclear whether a bill covers its "
            "end date. Say so with end_inclusive=True or end_inclusive=False."
        )
    return (np.where(votes == 0, votes.sum(), votes) > 0).astype(np.int64)


def _end_dates_decision(inclusive_share: float) -> Decision:
    message = (
        f"The bills of {inclusive_share:.0%} of homes were taken to cover their end date, as the "
        "next bill starts a day later. end_inclusive= overrides it."
    )
    if inclusive_share == 0:
        message = (
            "Bills were taken to stop before their end date, as the next bill starts on it. "
            "end_inclusive= overrides it."
        )
    return Decision(code="end_dates", message=message, data={"inclusive": inclusive_share})
