"""The entry point: from baseline bills and participants to a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from matchwise.data.attrition import Attrition
from matchwise.data.panel import NEVER
from matchwise.design.method import Method
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.arguments import Arguments
from matchwise.energy.efficiency.baselines import form_risk_sets
from matchwise.energy.efficiency.homes import Homes
from matchwise.energy.efficiency.review import checks
from matchwise.energy.efficiency.review.attrition import after_choosing_controls, describe_losses
from matchwise.energy.efficiency.tables.breakdowns import balance_table
from matchwise.energy.efficiency.tables.records import dropped_homes, removals_by_rule
from matchwise.energy.efficiency.usage.billing import Billing, naming_fuel
from matchwise.energy.efficiency.usage.monthly import MonthlyUse
from matchwise.energy.inputs.bills.months import first_day, month_of, option_day
from matchwise.energy.planning.group import ComparisonGroup
from matchwise.energy.planning.options import FIXED, INHERITED, PowerOptions
from matchwise.energy.planning.power import (
    DRAW_COLUMNS,
    earlier_study,
    placebo_draws,
    sizes_to_draw,
)
from matchwise.energy.planning.result import Plan
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io import partitions
from matchwise.io.frames import Frame, like
from matchwise.io.options import ReadOptions
from matchwise.io.reader import FilePath, check_options
from matchwise.options import require_choice
from matchwise.runtime.cluster import Client
from matchwise.runtime.forks import refuse_broken_fork


def plan(
    bills: partitions.Source,
    participants: FilePath | Frame,
    *,
    design: Literal["opt-in", "randomized"],
    method: Method | None = None,
    columns: Mapping[str, str] | None = None,
    client: Client = None,
    reading: ReadOptions | None = None,
    **options: Any,
) -> Plan:
    """Choose a comparison group from baseline bills alone, check it, and find its power.

    Parameters
    ----------
    bills
        As for ``savings``. Those from after enrolment play no part, and need not exist. Two years
        from before it give the power of a whole year's study.
    participants
        ``id, treated, enrolled`` for participants and possible controls alike. The dates may lie
        ahead.
    design
        ``"opt-in"`` matches participants to controls. ``"randomized"`` keeps everyone assigned.
    method, columns, client, reading
        As for ``savings``.
    **options
        ``sizes``, ``percents`` and ``follow_up_months`` say which studies' power to give. The
        options of ``savings`` that read bills, choose controls or set the ``model`` or ``level``
        serve too.

    Returns
    -------
    Plan
        The group, its balance and placebo, and the power by number of participants. Keep it with
        ``save``, and give it to ``savings`` as ``plan=``.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_bills(200, 800, months_before=24, seed=1)
    >>> plan = mw.energy.plan(data.bills, data.participants, design="opt-in", sizes=[100])
    >>> 1 < plan.minimum_detectable_percent < 3
    True
    >>> result = mw.energy.savings(data.bills, data.participants, design="opt-in", plan=plan)
    >>> result.pairs.equals(plan.pairs)
    True
    """
    refuse_broken_fork()
    of_power = [field.name for field in fields(PowerOptions)]
    for name in options:
        require_choice("An option of plan", name, [*of_power, *FIXED, *INHERITED])
    power = PowerOptions(**{name: options.pop(name) for name in of_power if name in options})
    arguments = Arguments.checked(design, method, columns, reading, options)
    if arguments.options.model == "degree-days":
        raise MatchwiseError(
            "A plan reads no weather, so choose another model= than 'degree-days'."
        )
    check_options(arguments.reading, bills, participants)

    bills = partitions.collected(bills)
    homes, billings, settings = arguments.read(bills, participants, client)
    if settings.enrolled is not None:
        # A file holds the date as text, however it was given.
        day = np.datetime64(option_day("enrolled", settings.enrolled), "D")
        settings = replace(settings, enrolled=str(day))
    arguments = replace(arguments, options=settings)
    frames = partitions.frames_among({"bills": bills, "participants": participants})
    kind_of_frame = bills if "bills" in frames else participants
    plans = []
    for billing in billings:
        with naming_fuel(billing.fuel, len(billings)):
            plans.append(_plan(billing, homes, arguments, power, kind_of_frame))
    first, *others = plans
    findings = checks.with_other_fuels(
        first.findings, {each.fuel: each.findings for each in others}
    )
    return replace(first, findings=findings, inputs=frames, other_fuels=tuple(others))


def _plan(
    billing: Billing, homes: Homes, arguments: Arguments, power: PowerOptions, kind_of_frame: Frame
) -> Plan:
    """The plan of one fuel."""
    analysis, attrition = _comparison_group(billing, homes, arguments)
    members = analysis.members
    participants = int(members.treated.sum())
    controls = len(np.unique(members.units[~members.treated]))
    balance = balance_table(analysis)
    placebo = analysis.placebo()

    study = earlier_study(analysis, billing.attrition.kept, power.follow_up_months)
    draws = pl.DataFrame(schema=DRAW_COLUMNS)
    power_months = 0
    if study is not None:
        sizes = sizes_to_draw(participants, power.sizes, len(study.candidates))
        draws = placebo_draws(analysis, study, sizes)
        power_months = len(study.follow_up) if len(draws) else 0

    findings = (
        *homes.listed.findings,
        *billing.findings,
        *checks.on_design(
            replace(analysis, monthly=billing.monthly), attrition, billing.use_as_read
        ),
        *checks.on_balance(balance, participants, controls, matched=arguments.opt_in),
        *checks.on_placebo(placebo, billing.unit),
        *_on_power(analysis, power, power_months, participants in draws["participants"]),
    )
    dropped = dropped_homes(attrition, homes.listed.ids).filter("treated")
    return Plan(
        design=arguments.design,
        fuel=billing.fuel,
        unit=billing.unit,
        participants=participants,
        controls=controls,
        power_months=power_months,
        placebo=placebo,
        balance=like(balance, kind_of_frame),
        attrition=like(removals_by_rule(attrition), kind_of_frame),
        cleaning=like(billing.cleaning, kind_of_frame),
        dropped=like(dropped, kind_of_frame),
        columns={**billing.columns, **homes.listed.roles},
        findings=findings,
        reading=(*billing.reading, *homes.listed.reading),
        method=arguments.method,
        options=arguments.options,
        power_options=power,
        group=ComparisonGroup.of(analysis),
        draws=draws,
    )


def _comparison_group(
    billing: Billing, homes: Homes, arguments: Arguments
) -> tuple[Analysis, Attrition]:
    monthly = _as_before_enrolment(billing.monthly, homes)
    options = arguments.options
    admitted = billing.attrition.kept
    baselines = form_risk_sets(
        homes, monthly, admitted, range(NEVER), options, matched=arguments.opt_in
    )
    risk_sets = baselines.risk_sets
    if arguments.opt_in:
        # A home whose bills stop before the baseline does, or whose account closes, has left.
        last_month = billing.monthly.panel.last_period
        closed = homes.dates("closed")
        risk_sets = []
        for each in baselines.risk_sets:
            is_open = closed > first_day(monthly.origin + each.cohort)
            stays = is_open & (last_month >= each.baseline.stop - 1)
            risk_sets.append(replace(each, eligible=each.eligible & stays))

    analysis = Analysis(homes, monthly, None, options)
    analysis = analysis.matching(risk_sets, arguments.method if arguments.opt_in else None)
    attrition = after_choosing_controls(billing.attrition, analysis, baselines.has_baseline)
    if not analysis.stack.layers:
        advice = analysis.failure or (
            f"Both groups have bills {monthly.extent}: check the enrolment dates against those, "
            "or lower min_baseline_months=."
        )
        raise MatchwiseError(f"No participant has a control. {advice} {describe_losses(attrition)}")
    return analysis, attrition


def _as_before_enrolment(monthly: MonthlyUse, homes: Homes) -> MonthlyUse:
    """The same months, whether or not later bills have come, and with nobody known to leave."""
    panel = monthly.panel
    end = monthly.billed.end
    # The bill that will span enrolment is to come, and takes its first month out of the baseline.
    is_awaited = (monthly.edges[0] < end) & (end < np.minimum(homes.enrolled, monthly.edges[-1]))
    waiting = np.flatnonzero(homes.dated_participants & is_awaited)
    mass = panel.mass.copy()
    mass[month_of(end[waiting]) - monthly.origin, waiting] = 0
    last_period = np.full(panel.unit_count, NEVER)
    return replace(monthly, panel=replace(panel, mass=mass, last_period=last_period))


def _on_power(
    analysis: Analysis, options: PowerOptions, months: int, has_own_size: bool
) -> Iterator[Finding]:
    if not has_own_size:
        message = (
            "Too few homes have enough bills from before enrolment to give the power of a "
            "programme of this size. Add earlier bills, or more homes."
        )
        yield Finding("no_power", message)
    if 0 < months < options.follow_up_months:
        message = (
            f"Power is for {months} months of savings, not {options.follow_up_months}, which "
            "takes bills from twice as many whole months before enrolment, and one or two more. "
            "A longer study averages out more noise, but also lets homes drift further apart."
        )
        is_far_short = months < 0.75 * options.follow_up_months
        severity: Literal["warning", "note"] = "warning" if is_far_short else "note"
        yield Finding("short_history", message, {"months": months}, severity)
    if months and analysis.options.future_controls:
        message = (
            "Power is for controls that never enrol. It leaves out what later participants add "
            "as controls until they do."
        )
        yield Finding("power_without_future_controls", message, severity="note")
