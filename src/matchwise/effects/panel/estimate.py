"""From a panel design and an outcome to an event study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.covariates import is_name, to_variable
from matchwise.data.longitudinal.table import varies_over_time
from matchwise.design.estimand import attained
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.stacked import stacked_design
from matchwise.diagnostics.panel_balance import panel_balance
from matchwise.effects.corrections.correction import BiasCorrection, CorrectionKind, kind_of
from matchwise.effects.defaults import is_exact
from matchwise.effects.effect import Effect
from matchwise.effects.outcomes.coding import few_levels, refuse_flag_with_unknowns
from matchwise.effects.panel.cautions import outcome_gaps, study_findings
from matchwise.effects.panel.horizons import HorizonEffects, MeanEffect
from matchwise.effects.panel.joint import all_zero_p, band_margins
from matchwise.effects.panel.result import EventStudy
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing
from matchwise.io.parsing import as_numbers
from matchwise.io.reading import findings_of
from matchwise.io.value_labels import used_as_numbers
from matchwise.options import require_number
from matchwise.runtime import memory
from matchwise.runtime.threads import one_blas_thread
from matchwise.stats.estimate import Estimate

# An error below this share of the outcome's size is rounding.
_NO_ERROR = 1e-12


@one_blas_thread()
def estimate_panel(
    design: PanelDesign,
    outcome: object,
    horizons: Iterable[int] | None,
    bias_correction: BiasCorrection,
    level: float,
) -> EventStudy:
    require_number("level", level, 0.5, 0.999999)
    name, values, coding = _read_outcome(design, outcome)
    kind = _correction(design, bias_correction)
    effects = HorizonEffects(design, values, kind, design.matched_horizons(name))
    found = _estimates(effects, horizons)

    least_error = _NO_ERROR * np.nanmax(np.abs(values))
    tested = {
        horizon: mean.estimate
        for horizon, mean in found.items()
        if effects.role(horizon) != "matched on" and mean.estimate.std_error > least_error
    }
    margins = {}
    if tested:
        together = Estimate.side_by_side(list(tested.values()))
        margins = dict(zip(tested, band_margins(together, level, design.seed), strict=True))
    earlier = [each for horizon, each in tested.items() if effects.role(horizon) == "pre-trend"]
    pretrend_p = all_zero_p(Estimate.side_by_side(earlier)) if earlier else np.nan

    table = _columns(list(found.values()), level)
    table["p_value"] = [
        tested[horizon].p_value if horizon in tested else np.nan for horizon in found
    ]
    bands = np.array([margins.get(horizon, np.nan) for horizon in found])
    table["band_lower"] = table["estimate"] - bands
    table["band_upper"] = table["estimate"] + bands
    table["cohorts"] = [len(mean.cohorts) for mean in found.values()]
    table["role"] = [effects.role(horizon) for horizon in found]
    cohorts = effects.by_cohort()

    cleaning = [each for each in design.table.reader.decisions if each not in design.reading]
    findings = (
        *(finding for finding in design.findings if finding.severity == "warning"),
        *panel_balance(design).findings,
        *findings_of(cleaning, [name]),
        *coding,
        *outcome_gaps(design, name, values),
        *study_findings(effects, found, pretrend_p, level),
    )
    overall = _overall(effects, name, level)
    return EventStudy(
        table=design.labelled(_with_nulls({"horizon": list(found), **table})),
        overall=replace(overall, reading=(*design.reading, *cleaning), findings=findings),
        by_cohort=design.labelled(
            _with_nulls({"cohort": list(cohorts), **_columns(list(cohorts.values()), level)})
        ),
        pretrend_p=pretrend_p,
        findings=findings,
        switches_off=design.table.layout.switches_off,
    )


def _read_outcome(design: PanelDesign, outcome: object) -> tuple[str, Floats, list[Finding]]:
    """Its name, its values as periods by units, and any remark on codes that stood for labels."""
    table = design.table
    if table.layout.status is None:
        raise MatchwiseError(
            "This design has a row for each unit, and so no outcome by period. Give a time to "
            "event, such as Survival('days', 'died')."
        )
    if not is_name(outcome):
        raise MatchwiseError(
            f"An event study takes one column as its outcome, not a {type(outcome).__name__}."
        )
    name = design.column_name(str(outcome), "outcome")
    if name in table.treatment_sources:
        raise MatchwiseError(f"The outcome {name!r} decides the treatment. Name another column.")
    series = table.reader.series(name)
    levels = few_levels(series, "outcome")
    if levels is not None:
        refuse_flag_with_unknowns(levels)
    numbers = as_numbers(series)
    by_row = to_variable(numbers).values
    if np.isinf(by_row).any():
        raise MatchwiseError(
            f"The outcome {name!r} is infinite in {np.isinf(by_row).sum():,} rows (first: row "
            f"{np.isinf(by_row).argmax() + 1:,}). Correct them, or leave them blank."
        )
    values = table.layout.spread(by_row)
    if not varies_over_time(values).any():
        raise MatchwiseError(
            f"The outcome {name!r} does not change over time for any unit, so there are no changes "
            "to compare. For a time to event, give Survival(time, status)."
        )
    coding = used_as_numbers(series, numbers)
    return name, values, [] if coding is None else [coding]


def _correction(design: PanelDesign, choice: BiasCorrection) -> CorrectionKind:
    if choice is None:
        if not design.method.adjusts:
            return "none"
        is_in_strata = design.structure == "strata"
        if is_in_strata and is_exact(stacked_design(design, design.stack.pooled)):
            return "none"
        return "flexible"
    kind = kind_of(choice)
    if kind == "cross-fitted":
        raise MatchwiseError(
            "An event study cannot cross-fit a regressor. Give bias_correction='flexible', "
            "'curved' or 'linear', or bias_correction=False."
        )
    if kind != "none" and not design.history.terms:
        raise MatchwiseError("A bias correction needs covariates. Leave bias_correction out.")
    return kind


def _estimates(effects: HorizonEffects, wanted: Iterable[int] | None) -> dict[int, MeanEffect]:
    """By default, every horizon at which anyone can be compared."""
    design = effects.design
    possible = range(-effects.cohort.max(), len(effects.outcome) - effects.cohort.min())
    horizons = list(possible) if wanted is None else _checked_horizons(wanted, possible)
    memory.require(
        24 * len(horizons) * len(design.table.clusters),
        f"Estimating {len(horizons):,} horizons",
        "Ask for fewer with horizons=.",
    )
    found = effects.at(horizons)
    empty = [horizon for horizon in horizons if horizon not in found]
    if wanted is not None and empty:
        raise MatchwiseError(
            f"Horizons {listing(empty)} lie beyond the data: no treated unit has both an outcome "
            "and a control then. Leave them out of horizons=."
        )
    if max(found, default=-1) < 0:
        raise MatchwiseError(
            "No treated unit has a control, and the outcome both in the base period and after "
            "its start. Check the outcome's missing values."
        )
    return found


def _checked_horizons(wanted: Iterable[int], possible: range) -> list[int]:
    listed = list(wanted) if isinstance(wanted, Iterable) else []
    if not listed or any(isinstance(h, bool) or not isinstance(h, Integral) for h in listed):
        raise MatchwiseError(
            f"horizons should list whole numbers, such as range(-4, 5) or [0], not {wanted!r}."
        )
    horizons = sorted({int(horizon) for horizon in listed})
    if beyond := [horizon for horizon in horizons if horizon not in possible]:
        raise MatchwiseError(
            f"Horizons {listing(beyond)} lie beyond the data, which runs from horizon "
            f"{possible[0]} to {possible[-1]}. Keep horizons= within those."
        )
    if horizons[-1] < 0:
        raise MatchwiseError("horizons= has none from 0 on, where the effect is. Add one.")
    return horizons


def _columns(means: Sequence[MeanEffect], level: float) -> dict[str, Any]:
    estimates = [mean.estimate for mean in means]
    lower, upper = np.array([estimate.interval(level) for estimate in estimates]).T
    return {
        "estimate": np.array([estimate.value for estimate in estimates]),
        "std_error": np.array([estimate.std_error for estimate in estimates]),
        "lower": lower,
        "upper": upper,
        "treated": [mean.treated for mean in means],
        "controls": [mean.controls for mean in means],
    }


def _with_nulls(columns: Mapping[str, Any]) -> dict[str, pl.Series]:
    return pl.DataFrame(dict(columns)).fill_nan(None).to_dict()


def _overall(effects: HorizonEffects, name: str, level: float) -> Effect:
    design = effects.design
    mean = effects.overall()
    estimate = mean.estimate
    lower, upper = estimate.interval(level)
    columns = design.table.columns
    return Effect(
        outcome=name,
        estimand=attained("ATT", mean.treated, design.targets_total),
        estimate=estimate.value,
        std_error=float(estimate.std_error),
        interval=(float(lower), float(upper)),
        p_value=float(estimate.p_value),
        level=level,
        inference=f"clustered on {columns.cluster or columns.unit}",
        degrees_of_freedom=estimate.degrees_of_freedom,
        bias_correction=effects.kind,
        scale="difference",
        is_binary=False,
        mean_treated=effects.mean_treated(),
        mean_control=effects.mean_treated() - estimate.value,
        units=mean.treated,
        units_total=design.targets_total,
        design=design,
        is_matched=design.structure != "weights",
    )
