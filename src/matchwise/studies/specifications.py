"""What each kind of result contributes to a table of results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign, ImputedDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.balance.verdict import covariate_smds
from matchwise.diagnostics.panel_balance import panel_balance
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.panel.result import EventStudy
from matchwise.effects.pooling import PooledEffect
from matchwise.energy.efficiency.options import Options
from matchwise.energy.efficiency.result import Savings
from matchwise.energy.load_shapes.result import LoadImpacts
from matchwise.energy.response.result import EventImpacts
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, to_polars
from matchwise.io.reading import Decision

_REDUCTIONS = {"kw": "Reduction, kW a home", "percent": "Reduction, %"}
_IMPACT_ENDINGS = ("", "_std_error", "_low", "_high", "_p_value")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One estimate. An unknown number is NaN.

    Parameters
    ----------
    part
        The subgroup, horizon or period that it is for; None if it is for the whole.
    std_error
        For a ratio, that of its logarithm.
    treated, controls
        The distinct units behind it, where they are known.
    horizon, is_base
        In an event study: its horizon, and whether changes are measured from that one.
    effect
        Tells its scale. Energy results have none.
    """

    outcome: str
    part: str | None = None
    estimate: float
    std_error: float
    lower: float
    upper: float
    p_value: float
    treated: int | None = None
    controls: int | None = None
    effect: Effect | None = None
    horizon: int | None = None
    is_base: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification:
    """One column. ``design`` is a word or two, and ``description`` says it in full.

    ``data`` is any frame of the kind that the user works with.
    """

    entries: Sequence[Entry]
    level: float
    estimand: str
    design: str
    description: str
    largest_smd: float
    findings: Sequence[Finding]
    reading: Sequence[Decision]
    data: Frame
    pretrend_p: float = math.nan


def specification(name: str, result: object) -> Specification:
    match result:
        case Effect() | Effects() | EventStudy():
            column = without_balance(result)
            effect = column.entries[0].effect
            assert effect is not None
            return replace(column, largest_smd=_largest_smd(effect.design))
        case Savings():
            return _of_savings(result)
        case EventImpacts():
            everyone = to_polars(result.attrition).row(-1, named=True)
            smds = to_polars(result.balance_summary).filter(stage="after")["smd"]
            return _of_impacts(result, everyone["participants"], everyone["controls"], smds)
        case LoadImpacts():
            smds = to_polars(result.balance)["smd_after"]
            return _of_impacts(result, result.participants, result.controls, smds)
    raise MatchwiseError(
        f"Column {name!r} is a {type(result).__name__}, which holds no estimate. Pass what "
        "estimate, savings, events or load_impacts returned."
    )


def without_balance(result: Effect | Effects | EventStudy) -> Specification:
    """Only what the result already holds, so its ``largest_smd`` is unknown."""
    if isinstance(result, EventStudy):
        return _of_event_study(result)
    effects = [result] if isinstance(result, Effect) else [*result.overall.values(), *result]
    return _of_effects(result, effects)


def _of_effects(result: Effect | Effects | EventStudy, effects: Sequence[Effect]) -> Specification:
    design = effects[0].design
    first = design.first if isinstance(design, ImputedDesign) else design
    steps = [first.method.description]
    corrections = {each.bias_correction for each in effects} - {"none"}
    if corrections:
        steps.append(f"{' or '.join(sorted(corrections))} bias correction")
    steps.append(f"inference: {' or '.join(dict.fromkeys(each.inference for each in effects))}")
    return Specification(
        entries=[_entry(effect) for effect in effects],
        level=effects[0].level,
        estimand=" or ".join(dict.fromkeys(effect.estimand for effect in effects)),
        design=first.method.name.replace("-", " ").capitalize(),
        description="; ".join(steps),
        largest_smd=math.nan,
        findings=result.findings,
        reading=result.reading,
        data=first.table.data if isinstance(first, PanelDesign) else first.sample.data,
    )


def _entry(effect: Effect) -> Entry:
    lower, upper = effect.interval
    treated, controls = _group_sizes(effect)
    return Entry(
        outcome=effect.outcome,
        part=None if effect.subgroup is None else f"{effect.by}={effect.subgroup}",
        estimate=effect.estimate,
        std_error=effect.log_std_error if effect.is_ratio else effect.std_error,
        lower=lower,
        upper=upper,
        p_value=effect.p_value,
        treated=treated,
        controls=controls,
        effect=effect,
    )


def _group_sizes(effect: Effect) -> tuple[int | None, int | None]:
    """The distinct treated units and controls whose outcomes were used."""
    if isinstance(effect, PooledEffect):
        sizes = np.array([_group_sizes(each) for each in effect.imputations.values()], float)
        treated, controls = sizes.mean(axis=0)
        return (None, None) if math.isnan(treated) else (round(treated), round(controls))
    if isinstance(effect.design, PanelDesign):
        return effect.units, effect.design.control_count
    if effect.basis is None:
        return None, None
    in_use = (effect.basis.weights.total > 0) & np.isfinite(effect.basis.values)
    is_treated = effect.basis.design.sample.treated
    return int(np.sum(in_use & is_treated)), int(np.sum(in_use & ~is_treated))


def _largest_smd(design: AnyDesign | PanelDesign) -> float:
    """Among the covariates after matching, in any imputation."""
    if isinstance(design, PanelDesign):
        return _largest(to_polars(panel_balance(design).table).filter(stage="after")["smd"])
    if isinstance(design, Design):
        return _largest(covariate_smds(design)["smd"])
    return max(map(_largest_smd, design.designs.values()))


def _largest(smds: pl.Series) -> float:
    return max(map(abs, smds.cast(pl.Float64).drop_nulls().drop_nans()), default=math.nan)


def _of_event_study(study: EventStudy) -> Specification:
    column = _of_effects(study, [study.overall])
    horizons = []
    for row in to_polars(study.table).to_dicts():
        numbers = [row[name] for name in ("estimate", "std_error", "lower", "upper", "p_value")]
        entry = _entry_of(study.overall.outcome, *numbers)
        entry = replace(entry, part=f"Horizon {row['horizon']}", horizon=row["horizon"])
        horizons.append(replace(entry, effect=study.overall, is_base=row["role"] == "base"))
    return replace(column, entries=[*column.entries, *horizons], pretrend_p=study.pretrend_p)


def _of_savings(result: Savings) -> Specification:
    def entries(fuel: Savings) -> Iterator[Entry]:
        name = f"Savings of {fuel.fuel}" if result.other_fuels else "Savings"
        percent_interval = fuel.percent_interval or (None, None)
        figures = {
            f"{name}, {fuel.unit} a day": (fuel.per_day, fuel.std_error, *fuel.interval),
            f"{name}, %": (fuel.percent, fuel.percent_std_error, *percent_interval),
        }
        for outcome, numbers in figures.items():
            # The percentage's denominator is taken as known, so one test serves both.
            p_value = None if numbers[0] is None else fuel.p_value
            entry = _entry_of(outcome, *numbers, p_value)
            yield replace(entry, treated=fuel.participants, controls=fuel.controls)

    is_matched = result.design == "opt-in"
    fuels = result.fuels.values()
    smds = [to_polars(fuel.balance)["smd_after" if is_matched else "smd_before"] for fuel in fuels]
    design = result.method.description if is_matched else "randomised"
    steps = [design, f"model: {result.model}"]
    if result.plan_changes is not None:
        steps.append("groups from a plan")
    usual = asdict(Options(model=result.options.model, future_controls=False))
    for name, value in asdict(result.options).items():
        if value != usual[name] and name not in ("level", "compare"):
            text = ", ".join(value) if name == "segments" else value
            steps.append(f"{name.replace('_', ' ')}: {text}")
    return Specification(
        entries=[entry for fuel in fuels for entry in entries(fuel)],
        level=result.level,
        estimand=result.estimand,
        design="Opt-in" if is_matched else "Randomised",
        description="; ".join(steps),
        largest_smd=_largest(pl.concat(smds)),
        findings=result.findings,
        reading=result.reading,
        data=result.balance,
    )


def _of_impacts(
    result: EventImpacts | LoadImpacts, treated: int, controls: int, smds: pl.Series
) -> Specification:
    parts: dict[str, dict[str, Any]] = {}
    if isinstance(result, LoadImpacts):
        parts = {row["period"]: row for row in to_polars(result.by_period).to_dicts()}
    elif len(result.by_type) > 1:
        parts = {row["type"]: row for row in to_polars(result.by_type).to_dicts()}
    entries = []
    for name, outcome in _REDUCTIONS.items():
        estimate, std_error, interval, p_value = (
            getattr(result, name + ending) for ending in ("", "_std_error", "_interval", "_p_value")
        )
        whole = _entry_of(outcome, estimate, std_error, *interval, p_value)
        entries.append(replace(whole, treated=treated, controls=controls))
        for part, row in parts.items():
            numbers = [row[name + ending] for ending in _IMPACT_ENDINGS]
            entries.append(replace(_entry_of(outcome, *numbers), part=part))
    is_matched = result.settings["design"] == "opt-in"
    description = str(result.settings["method"]) if is_matched else "randomised"
    if result.settings.get("model"):
        description += f"; model: {result.settings['model']}"
    return Specification(
        entries=entries,
        level=result.level,
        estimand="",
        design="Opt-in" if is_matched else "Randomised",
        description=description,
        largest_smd=_largest(smds),
        findings=result.findings,
        reading=result.reading,
        data=result.hourly,
    )


def _entry_of(outcome: str, *numbers: float | None) -> Entry:
    """From an estimate, its standard error, its interval's ends and its p-value."""
    estimate, std_error, lower, upper, p_value = np.array(numbers, float).tolist()
    return Entry(
        outcome=outcome,
        estimate=estimate,
        std_error=std_error,
        lower=lower,
        upper=upper,
        p_value=p_value,
    )
