"""What an estimate contributes to a table of results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from matchwise.findings import Finding
from matchwise.io.frames import Frame, to_polars
from matchwise.io.reading import Decision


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


def with_balance(result: Effect | Effects | EventStudy) -> Specification:
    column = without_balance(result)
    effect = column.entries[0].effect
    assert effect is not None
    return replace(column, largest_smd=_largest_smd(effect.design))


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
        return largest_size(to_polars(panel_balance(design).table).filter(stage="after")["smd"])
    if isinstance(design, Design):
        return largest_size(covariate_smds(design)["smd"])
    return max(map(_largest_smd, design.designs.values()))


def largest_size(smds: pl.Series) -> float:
    return max(map(abs, smds.cast(pl.Float64).drop_nulls().drop_nans()), default=math.nan)


def _of_event_study(study: EventStudy) -> Specification:
    column = _of_effects(study, [study.overall])
    horizons = []
    for row in to_polars(study.table).to_dicts():
        numbers = [row[name] for name in ("estimate", "std_error", "lower", "upper", "p_value")]
        entry = entry_of(study.overall.outcome, *numbers)
        entry = replace(entry, part=f"Horizon {row['horizon']}", horizon=row["horizon"])
        horizons.append(replace(entry, effect=study.overall, is_base=row["role"] == "base"))
    return replace(column, entries=[*column.entries, *horizons], pretrend_p=study.pretrend_p)


def entry_of(outcome: str, *numbers: float | None) -> Entry:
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
