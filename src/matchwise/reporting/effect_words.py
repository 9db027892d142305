"""What to call an effect's scale and its outcome, and how to write its numbers."""

import math
import re
from collections.abc import Iterable, Mapping

from matchwise.design.imputed import first_design
from matchwise.design.panel.design import PanelDesign
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.scales import MEASURES, Scale
from matchwise.reporting.labels import labelled, time_unit_in
from matchwise.reporting.methods.phrases import joined
from matchwise.reporting.numbers import MISSING, number

CORRECTIONS = {
    "flexible": "a regression with terms chosen from the data",
    "curved": "a regression with terms for curvature",
    "linear": "a linear regression",
    "cross-fitted": "a cross-fitted model",
}
# A column called "years" or "followup_days" says what it counts.
_TIME_UNIT = re.compile(r"(?:^|[\W_])(hour|day|week|month|year)s$", re.IGNORECASE)
_SCALE_NAMES: dict[Scale, str] = {
    "odds": "odds ratio",
    "rmst": "difference in restricted mean time",
    "hazard": "hazard ratio",
    "cause-specific": "cause-specific hazard ratio",
    "conditional-odds": "odds ratio within sets",
    "conditional-hazard": "hazard ratio within sets",
}


def scale_name(effect: Effect, scale: Scale | None = None) -> str:
    """The name of the effect's own scale, or of another for the same outcome."""
    scale = scale or effect.scale
    if scale == "hazard" and effect.details.get("competing"):
        return "subdistribution hazard ratio"
    if scale in _SCALE_NAMES:
        return _SCALE_NAMES[scale]
    if effect.outcome_kind == "amount":
        return "ratio of means" if scale == "ratio" else scale
    return f"{'rate' if effect.outcome_kind == 'rate' else 'risk'} {scale}"


def event_name(effect: Effect) -> str:
    """The outcome, with the value that counts as its event."""
    if effect.event is None or f" = {effect.event}" in effect.outcome:
        return effect.outcome
    return f"{effect.outcome} = {effect.event}"


def event_label(effect: Effect, labels: Mapping[str, str]) -> str:
    return labelled(event_name(effect), labels)


def outcome_phrase(effect: Effect, labels: Mapping[str, str] = {}) -> str:
    """Such as "the outcome died within 5 years"."""
    phrase = f"the outcome {event_label(effect, labels)}"
    if effect.horizon is None:
        return phrase
    return f"{phrase} within {time_span(effect, effect.horizon, labels)}"


def treatment_name(effect: Effect) -> str:
    design = effect.design
    if isinstance(design, PanelDesign):
        return design.table.columns.treatment or "treatment"
    return first_design(design).sample.treatment


def is_association(effect: Effect) -> bool:
    """An odds ratio within sets mostly serves case-control studies.

    There the groups are cases and controls and the outcome is an exposure, so nothing may read as
    an effect of the first on the second, or as a risk.
    """
    return effect.scale == "conditional-odds"


def time_column(effect: Effect) -> str:
    return str(effect.details.get("time", "time"))


def time_span(effect: Effect, time: float, labels: Mapping[str, str] = {}) -> str:
    """A time on the outcome's clock, as in "5 years" or "5 units of futime"."""
    return f"{time:,.10g} {_time_unit(effect, labels, is_plural=time != 1)}"


def rate_unit(effect: Effect, labels: Mapping[str, str] = {}) -> str:
    """What follows "per" in a rate."""
    per = effect.details.get("per", 1)
    return (
        _time_unit(effect, labels, is_plural=False) if per == 1 else time_span(effect, per, labels)
    )


def unit_name(effect: Effect, labels: Mapping[str, str] = {}) -> str:
    """What the estimate is counted in. Empty for a ratio, and for the outcome's own units."""
    if effect.is_ratio:
        return ""
    if in_points(effect):
        return "percentage points"
    if effect.outcome_kind == "rate":
        return f"per {rate_unit(effect, labels)}"
    return _time_unit(effect, labels, is_plural=True) if effect.scale == "rmst" else ""


def _time_unit(effect: Effect, labels: Mapping[str, str], is_plural: bool) -> str:
    column = time_column(effect)
    ending = "s" if is_plural else ""
    named = _TIME_UNIT.search(column)
    unit = named[1].lower() if named else time_unit_in(labels.get(column, ""))
    return f"{unit}{ending}" if unit else f"unit{ending} of {labels.get(column, column)}"


def how_counted(effect: Effect) -> str:
    """How often a unit appears in an effect's counts of units and events."""
    if isinstance(effect.design, PanelDesign):
        return "a unit once for each cohort in which it takes part"
    return "each unit once"


def has_risks(effect: Effect) -> bool:
    """Whether its two means are risks."""
    return effect.is_binary or (effect.outcome_kind == "survival" and effect.scale != "rmst")


def in_points(effect: Effect, scale: Scale | None = None) -> bool:
    is_risk = effect.outcome_kind in ("binary", "survival")
    return is_risk and (scale or effect.scale) == "difference"


def amount(effect: Effect, value: float) -> str:
    """Write an estimate or an end of its interval, to the precision of its standard error."""
    return on_scale(effect, effect.scale, value, effect.std_error)


def interval(effect: Effect) -> str:
    lower, upper = (amount(effect, end) for end in effect.interval)
    return MISSING if lower == MISSING else f"{lower} to {upper}"


def on_scale(effect: Effect, scale: Scale, value: float | None, std_error: float | None) -> str:
    if value is None:
        return MISSING
    if MEASURES[scale].is_ratio and effect.outcome_kind != "amount":
        return number(value, 3)
    factor = 100 if in_points(effect, scale) else 1
    return number(factor * value, 3, beside=factor * (std_error or math.nan))


def mean(effect: Effect, value: float) -> str:
    """Write one group's mean, risk or rate."""
    if math.isnan(value):
        return MISSING
    if has_risks(effect):
        is_rare = 0 < max(effect.mean_treated, effect.mean_control) < 0.01
        return f"{number(100 * value, 2)}%" if is_rare else f"{value:.1%}"
    return number(value, beside=max(effect.mean_treated, effect.mean_control, key=abs))


def subgroup_columns(effects: Effects) -> str:
    """Such as "sex and diabetes"."""
    return joined(dict.fromkeys(str(effect.by) for effect in effects))


def has_outside_matches(effects: Iterable[Effect]) -> bool:
    """Whether some subgroup's counts take in matches that are not of that subgroup."""
    return any(effect.details.get("matches_outside") for effect in effects)
