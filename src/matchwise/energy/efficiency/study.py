"""The entry point: from bills and participants to savings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from matchwise.data.attrition import Attrition
from matchwise.design.method import Method
from matchwise.design.panel.risk_sets import has_follow_up
from matchwise.energy.efficiency import adjustments
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.arguments import Arguments
from matchwise.energy.efficiency.baselines import form_risk_sets
from matchwise.energy.efficiency.homes import Homes
from matchwise.energy.efficiency.impact import SavingsEstimate
from matchwise.energy.efficiency.options import LAGGED_MODELS, Options
from matchwise.energy.efficiency.result import Savings
from matchwise.energy.efficiency.review import checks
from matchwise.energy.efficiency.review.attrition import after_matching, describe_losses
from matchwise.energy.efficiency.review.stopped_use import on_stopped_use
from matchwise.energy.efficiency.tables.breakdowns import balance_table
from matchwise.energy.efficiency.tables.claims import Claims, on_withheld, others_claims, own_claims
from matchwise.energy.efficiency.tables.records import removals_by_rule
from matchwise.energy.efficiency.usage.billing import Billing, naming_fuel
from matchwise.energy.efficiency.usage.climate import climate_of
from matchwise.energy.efficiency.usage.monthly import MonthlyUse
from matchwise.energy.inputs.bills.months import month_of, option_day
from matchwise.energy.inputs.weather import Weather, read_weather
from matchwise.energy.planning import reuse
from matchwise.energy.planning.result import Plan
from matchwise.errors import MatchwiseError
from matchwise.io import partitions
from matchwise.io.frames import Frame, like
from matchwise.io.options import ReadOptions
from matchwise.io.reader import FilePath, check_options
from matchwise.runtime.cluster import Client
from matchwise.runtime.forks import refuse_broken_fork


def savings(
    bills: partitions.Source,
    participants: FilePath | Frame,
    *,
    design: Literal["opt-in", "randomized"],
    method: Method | None = None,
    plan: Plan | FilePath | None = None,
    weather: FilePath | Frame | None = None,
    typical_weather: FilePath | Frame | None = None,
    columns: Mapping[str, str] | None = None,
    client: Client = None,
    reading: ReadOptions | None = None,
    **options: Any,
) -> Savings:
    """Estimate what an energy-efficiency programme saved, from its customers' bills.

    Parameters
    ----------
    bills
        A frame, file, folder or pattern with ``id, start, end, kwh``. A read date and days, daily
        or monthly rows, a column for each month and Green Button files serve too. A home may have
        several meters, and both electricity and gas.
    participants
        ``id, treated, enrolled`` for participants and possible controls alike.
    design
        ``"opt-in"`` matches participants to controls. ``"randomized"`` keeps everyone assigned.
    method
        How to match. By default, four nearest neighbours on monthly use, with replacement. A
        method that only weights is refused.
    plan
        What `plan` returned, or its file. Its comparison group is used as it stands, and its
        options apply.
    weather, typical_weather
        Daily ``date, temperature``, perhaps by ``station``: as it was, and in a normal year.
    columns
        Your names for columns that are not found by themselves, as in ``{"end": "Read on"}``.
    client
        A Dask client or scheduler address, to read the bills on a cluster.
    reading
        Settles what files leave open, such as whether dates put the day first.
    **options
        Such as ``segments``, ``model`` or ``last_month``. Each is also a flag, which
        ``matchwise savings --help`` explains.

    Returns
    -------
    Savings
        Savings for each home and day, as a percentage and in total, with their intervals and the
        tables behind them. They are positive when use fell.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_bills(200, 800, percent=5, seed=1)
    >>> result = mw.energy.savings(data.bills, data.participants, design="opt-in")
    >>> result.estimand, result.participants
    ('SATT', 200)
    >>> low, high = result.percent_interval
    >>> low < data.percent < high
    True
    """
    refuse_broken_fork()
    if plan is not None:
        plan = reuse.plan_given(plan)
        method = plan.method if method is None else method
        given = {name: value for name, value in options.items() if value is not None}
        options = reuse.planned_options(plan) | given
    arguments = Arguments.checked(design, method, columns, reading, options)
    if plan is not None:
        reuse.refuse_contradictions(plan, arguments)
    check_options(arguments.reading, bills, participants, weather, typical_weather)
    arguments.refuse_idle_weather(
        has_weather=weather is not None, has_typical=typical_weather is not None
    )

    bills = partitions.collected(bills)
    planned_enrolment = None if plan is None else plan.options.enrolled
    homes, billings, settings = arguments.read(bills, participants, client, planned_enrolment)
    read = partial(
        read_weather,
        unit=settings.temperature_unit,
        columns=arguments.columns,
        options=arguments.reading,
    )
    actual = None if weather is None else read(weather)
    typical = None if typical_weather is None else read(typical_weather, role="typical weather")
    frames = partitions.frames_among(
        {
            "bills": bills,
            "participants": participants,
            "weather": weather,
            "typical_weather": typical_weather,
        }
    )
    inputs = _Inputs(
        homes=homes,
        plan=plan,
        actual_weather=actual,
        typical_weather=typical,
        frames=frames,
        kind_of_frame=bills if "bills" in frames else participants,
    )

    results = []
    for billing in billings:
        with naming_fuel(billing.fuel, len(billings)):
            results.append(_study(billing, inputs, arguments.design, arguments.method, settings))
    first, *others = results
    return replace(first, other_fuels=tuple(others), columns=results[-1].columns | first.columns)


class _Inputs(NamedTuple):
    """What the studies of all fuels share."""

    homes: Homes
    plan: Plan | None
    actual_weather: Weather | None
    typical_weather: Weather | None
    frames: Mapping[str, Frame]
    kind_of_frame: Frame


def _study(
    billing: Billing,
    inputs: _Inputs,
    design: Literal["opt-in", "randomized"],
    method: Method,
    settings: Options,
) -> Savings:
    """The savings of one fuel."""
    opt_in = design == "opt-in"
    homes = inputs.homes
    monthly = billing.monthly
    weathers = [each for each in (inputs.actual_weather, inputs.typical_weather) if each]
    climate = None
    if inputs.actual_weather is not None:
        climate = climate_of(
            inputs.actual_weather, inputs.typical_weather, homes, monthly, settings
        )

    if homes.lacks_installation.any():
        # Such a home may be waiting still, or have been done on any day. A plan keeps it.
        dated = billing.attrition.without("No installation date", homes.lacks_installation)
        billing = replace(billing, attrition=dated)
    admitted = billing.attrition.kept
    reported = _reported_months(monthly, settings)
    make_baselines = partial(form_risk_sets, homes, monthly, admitted, reported, settings)
    analysis = Analysis(homes, monthly, climate, settings)
    if inputs.plan is None:
        baselines = make_baselines(matched=opt_in)
        analysis = analysis.matching(baselines.risk_sets, method if opt_in else None)
        attrition = billing.attrition
        has_baseline = baselines.has_baseline
        changes = None
    else:
        analysis, attrition, has_baseline, changes = reuse.reuse(
            inputs.plan, billing, analysis, reported
        )
    attrition = after_matching(
        attrition,
        analysis,
        has_follow_up=has_follow_up(monthly.panel, admitted, reported),
        has_baseline=has_baseline,
    )
    estimate = analysis.summarize(analysis.impact)
    if estimate is None:
        raise MatchwiseError(_why_nothing(attrition, analysis))
    analysis.check_weather()

    claims = own_claims(homes, billing, opt_in=opt_in)
    others = others_claims(homes, billing)
    balance = balance_table(analysis)
    findings = (
        *(() if changes is None else reuse.on_changes(changes)),
        *homes.listed.findings,
        *billing.findings,
        *(finding for each in weathers for finding in each.findings),
        *checks.on_homes(analysis, attrition, estimate, billing.use_as_read),
        *on_stopped_use(analysis, estimate, billing.unit),
        *checks.on_balance(balance, estimate.participants, estimate.controls, matched=opt_in),
        *on_withheld(
            "net_withheld",
            "No savings net of other programmes are",
            others.withheld if others else None,
        ),
    )
    decisions = (
        *billing.reading,
        *homes.listed.reading,
        *(() if inputs.plan is None else inputs.plan.source),
        *(decision for each in weathers for decision in each.reading),
    )
    columns = {**billing.columns, **homes.listed.roles}
    columns.pop("claimed", None)
    if claims is not None and claims.column is not None:
        is_second_fuel = billing.fuel == "gas" and not billing.is_only_fuel
        columns["gas_claimed" if is_second_fuel else "claimed"] = claims.column
    if inputs.actual_weather is not None:
        columns = inputs.actual_weather.columns | columns
    kind_of_frame = inputs.kind_of_frame
    return Savings(
        **vars(estimate),
        **_restatements(analysis, others)._asdict(),
        claims=claims,
        design=design,
        estimand=_estimand(estimate, homes, opt_in),
        model=settings.model,
        fuel=billing.fuel,
        unit=billing.unit,
        columns=columns,
        attrition=like(removals_by_rule(attrition), kind_of_frame),
        cleaning=like(billing.cleaning, kind_of_frame),
        balance=like(balance, kind_of_frame),
        reading=decisions,
        plan_changes=None if changes is None else like(changes, kind_of_frame),
        headline_findings=findings,
        method=method,
        analysis=analysis,
        removals=attrition,
        baselines_for_matching=partial(make_baselines, matched=True),
        inputs=inputs.frames,
    )


class _Restatements(NamedTuple):
    """Each is None unless the inputs allow it."""

    among_treated: SavingsEstimate | None
    net_of_others: SavingsEstimate | None
    normalised: SavingsEstimate | None


def _reported_months(monthly: MonthlyUse, options: Options) -> range:
    def position(option: str, value: str) -> int:
        return int(month_of(option_day(option, value))) - monthly.origin

    start = 0
    stop = monthly.panel.period_count
    if options.first_month is not None:
        start = max(start, position("first_month", options.first_month))
    if options.last_month is not None:
        stop = min(stop, position("last_month", options.last_month) + 1)
    if start >= stop:
        raise MatchwiseError(
            "No month lies from first_month= to last_month=. Both groups have bills "
            f"{monthly.extent}."
        )
    return range(start, stop)


def _why_nothing(attrition: Attrition, analysis: Analysis) -> str:
    panel = analysis.monthly.panel
    if panel.treated_from.min() >= panel.period_count:
        return (
            f"Both groups have bills {analysis.monthly.extent}, and so for no whole month after "
            "enrolment. Check the enrolment dates. To choose a comparison group from baseline "
            "bills alone, use mw.energy.plan."
        )
    has_baseline = any(risk_set.baseline for risk_set in analysis.risk_sets)
    if analysis.failure:
        advice = analysis.failure
    elif analysis.options.model not in LAGGED_MODELS and not has_baseline:
        advice = "Fixed effects need bills from before enrolment."
    else:
        advice = (
            f"Both groups have bills {analysis.monthly.extent}: check the enrolment dates against "
            "those, or lower min_baseline_months=."
        )
    return f"No participant could be compared with a control. {advice} {describe_losses(attrition)}"


def _estimand(
    estimate: SavingsEstimate, homes: Homes, opt_in: bool
) -> Literal["ITT", "SATT", "FSATT"]:
    if not opt_in:
        return "ITT"
    return "SATT" if estimate.participants == homes.treated.sum() else "FSATT"


def _restatements(analysis: Analysis, others: Claims | None) -> _Restatements:
    impact = analysis.impact
    climate = analysis.climate
    took_up = analysis.homes.flags("took_up")
    among_treated = net = normalised = None
    if took_up is not None:
        among_takers = adjustments.among_takers(impact, analysis.totals, took_up)
        among_treated = analysis.summarize(among_takers)
    if others is not None and others.amounts is not None:
        net = analysis.summarize(adjustments.net_of_others(impact, analysis.totals, others.amounts))
    if climate is not None and climate.typical is not None:
        if reason := adjustments.why_not_in_typical_weather(analysis.members, analysis.monthly):
            raise MatchwiseError(f"{reason} Add bills, or leave out the typical weather.")
        in_typical_weather = adjustments.in_typical_weather(
            impact,
            analysis.members,
            analysis.monthly,
            climate,
            climate.typical,
            analysis.options.model,
        )
        normalised = analysis.summarize(in_typical_weather)
    return _Restatements(among_treated, net, normalised)
