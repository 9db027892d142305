"""What an energy study contributes to a table of results."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from matchwise.energy.efficiency.options import Options
from matchwise.energy.efficiency.result import Savings
from matchwise.energy.load_shapes.result import LoadImpacts
from matchwise.energy.response.result import EventImpacts
from matchwise.io.frames import to_polars
from matchwise.studies.specifications import Entry, Specification, entry_of, largest_size

_REDUCTIONS = {"kw": "Reduction, kW a home", "percent": "Reduction, %"}
_IMPACT_ENDINGS = ("", "_std_error", "_low", "_high", "_p_value")


def of_savings(result: Savings) -> Specification:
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
            entry = entry_of(outcome, *numbers, p_value)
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
        largest_smd=largest_size(pl.concat(smds)),
        findings=result.findings,
        reading=result.reading,
        data=result.balance,
    )


def of_events(result: EventImpacts) -> Specification:
    everyone = to_polars(result.attrition).row(-1, named=True)
    smds = to_polars(result.balance_summary).filter(stage="after")["smd"]
    return _of_impacts(result, everyone["participants"], everyone["controls"], smds)


def of_load_impacts(result: LoadImpacts) -> Specification:
    smds = to_polars(result.balance)["smd_after"]
    return _of_impacts(result, result.participants, result.controls, smds)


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
        whole = entry_of(outcome, estimate, std_error, *interval, p_value)
        entries.append(replace(whole, treated=treated, controls=controls))
        for part, row in parts.items():
            numbers = [row[name + ending] for ending in _IMPACT_ENDINGS]
            entries.append(replace(entry_of(outcome, *numbers), part=part))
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
        largest_smd=largest_size(smds),
        findings=result.findings,
        reading=result.reading,
        data=result.hourly,
    )
