"""What an effect, or several, says."""

import math
from collections.abc import Sequence
from functools import partial

from matchwise.effects.effect import Effect, Effects
from matchwise.effects.several import effect_table
from matchwise.io.frames import Frame, column_names
from matchwise.reporting import effect_words as words
from matchwise.reporting.blocks import (
    Block,
    Column,
    Headline,
    Plot,
    Section,
    Table,
    Text,
    View,
    public_fields,
)
from matchwise.reporting.methods.effect import study_methods
from matchwise.reporting.numbers import counted, number, p_is, p_value, percentage
from matchwise.reporting.tables.effects import with_rows_of
from matchwise.reporting.views.design import TARGET_NOUNS
from matchwise.reporting.views.effects import outcomes as outcome_views
from matchwise.reporting.views.effects.several_effects import effect_tables

_MOST_PRINTED_BLOCKS = 12
_ASSUMPTIONS = (
    "Given the covariates, treatment is as good as random: nothing else shapes both it and the "
    "outcome. No data can confirm this.",
    "Every unit that the estimate is about has comparable units in the other group.",
    "One unit's treatment does not change another's outcome.",
)
_HEADINGS: dict[str, Column | str] = {
    "term": "Term",
    "set": "Stratum",
    "lipschitz": "Lipschitz constant",
    "gamma": Column("Gamma", ".3g"),
    "treated": "Treated",
    "controls": "Controls",
    "units": "Units",
    "share": Column("Share", ".1%"),
    "estimate": "Estimate",
    "worst_case_bias": "Worst bias",
    "std_error": "Std. error",
    "lower": "Lower",
    "upper": "Upper",
    "p_value": Column("p", p_value),
}
_TITLES = {
    "blocks": "Effects by stratum",
    "coefficients": "Regression coefficients",
    "curve": "Under other assumptions",
}


def view(effect: Effect) -> View:
    blocks: list[Block] = [Headline(_headline(effect))]
    if not math.isnan(effect.estimate):
        blocks.append(Text(_evidence(effect)))
    blocks += outcome_views.outcome_blocks(effect)
    blocks.append(Plot(partial(effect.plot, "forest"), "The estimate.", "forest", file_only=True))
    if "worst_case_bias" in effect.details:
        blocks.append(Text(_bias_bound(effect)))
    if "critical_gamma" in effect.details:
        blocks.append(Text(_hidden_bias(effect)))
    for name in (name for name in effect.tables if name in _TITLES):
        is_long = name == "blocks" and len(effect.blocks) > _MOST_PRINTED_BLOCKS
        blocks.append(
            Section(_TITLES[name], partial(_extra_table, effect, name), report_only=is_long)
        )
    return View(
        title="Odds ratio" if words.is_association(effect) else "Treatment effect",
        blocks=[*blocks, *_placebos(effect.placebos)],
        findings=effect.findings,
        assumptions=[*_ASSUMPTIONS, *outcome_views.assumptions([effect])],
        methods=study_methods(effect),
        settings=_settings(effect),
        tables={
            **with_rows_of(effect, {"effect": lambda: effect_table([effect])}),
            **outcome_views.tables(effect),
        },
        record=partial(_record, effect),
    )


def several_view(effects: Effects) -> View:
    distinct = [
        effect for effect in effects.overall.values() or effects if not math.isnan(effect.estimate)
    ]
    first = distinct[0]
    outcomes = counted(len({effect.outcome for effect in effects}), "outcome")
    within = f", by {words.subgroup_columns(effects)}" if effects.by else ""
    inferences = "; ".join(dict.fromkeys(effect.inference for effect in distinct))
    note = f"Standard errors: {inferences}. Holm's p-value allows for making every test."
    estimands = " and ".join(dict.fromkeys(effect.estimand for effect in effects))
    headline = f"Estimated effects on {outcomes}{within} ({estimands})."
    if len(effects.overall) == 1:
        headline = f"{_headline(first)} Estimates by {words.subgroup_columns(effects)} follow."
    blocks: list[Block] = [
        Headline(headline),
        *effect_tables(effects.effects, note, effects.overall),
    ]
    for key, p in effects.heterogeneity.items():
        compared = f"{key} are equal" if isinstance(key, str) else "{} are equal by {}".format(*key)
        if math.isfinite(p):
            blocks.append(Text(f"A test that the effects on {compared} gives {p_is(p)}."))
    blocks.append(Plot(effects.plot, "Each estimate with its interval.", "forest"))
    for effect in distinct:
        blocks += outcome_views.curves(effect)
    settings = _settings(first)
    if effects.by:
        settings["by"] = words.subgroup_columns(effects)
    return View(
        title="Treatment effects",
        blocks=[*blocks, *_placebos(effects.placebos)],
        findings=effects.findings,
        assumptions=[*_ASSUMPTIONS, *outcome_views.assumptions(distinct)],
        methods=study_methods(effects),
        settings=settings,
        tables=with_rows_of(effects, {"effects": lambda: effects.table}),
    )


def _headline(effect: Effect) -> str:
    measure = words.scale_name(effect)
    if math.isnan(effect.estimate):
        return f"The {measure} for {effect.label} cannot be estimated."
    subject = f"for {words.outcome_phrase(effect)}"
    if measure == "difference":
        measure = "effect"
        subject = f"on {effect.outcome}"
    figures = f"{words.amount(effect, effect.estimate)} {words.unit_name(effect)}".strip()
    low, high = effect.interval
    if not math.isnan(low):
        figures += f" ({percentage(effect.level)} interval {words.interval(effect)})"
    subject += f", {_for_whom(effect)} ({effect.estimand})"
    nothing = "no effect"
    if words.is_association(effect):
        subject = (
            f"of {words.event_name(effect)} between the groups of {words.treatment_name(effect)}"
        )
        nothing = "no association"
    text = f"Estimated {measure} {figures} {subject}."
    if low <= effect.no_effect <= high:
        text += f" The data are compatible with {nothing}."
    return text


def _for_whom(effect: Effect) -> str:
    who = _target_noun(effect)
    if effect.estimand.endswith("ATO"):
        text = "among units that might have been in either group"
    elif effect.units < effect.units_total:
        text = (
            f"among the matched {who}s" if effect.is_matched else f"among the {who}s that were kept"
        )
    elif who == "unit":
        text = "among all units"
    else:
        text = f"among the {who}s"
    return text if effect.subgroup is None else f"{text} where {effect.by} is {effect.subgroup}"


def _evidence(effect: Effect) -> str:
    who = _target_noun(effect)
    covered = f"all {counted(effect.units, who)}"
    if effect.units < effect.units_total:
        covered = f"{effect.units:,} of {counted(effect.units_total, who)}"
    treated, control = (words.mean(effect, m) for m in (effect.mean_treated, effect.mean_control))
    measure = "risk" if words.has_risks(effect) else "mean"
    if "risks_at" in effect.details:
        measure += f" within {words.time_span(effect, effect.details['risks_at'])}"
    elif effect.outcome_kind == "rate":
        measure = f"rate per {words.rate_unit(effect)}"
    elif effect.scale == "rmst":
        measure = "mean time free of the event"
    if effect.estimand.endswith("ATO"):
        measure += " under overlap weights"
    text = (
        f"It covers {covered}. Their estimated {measure} is {treated} with treatment and "
        f"{control} without."
    )
    if words.is_association(effect):
        text = (
            f"It covers {covered.replace(who, 'unit')} of the first group. The share with "
            f"{words.event_name(effect)} is {treated} among them and {control} among their matches."
        )
    if math.isfinite(effect.std_error):
        text += f" The {_std_error(effect)} ({effect.inference}), and {p_is(effect.p_value)}."
    if effect.bias_correction != "none":
        text += (
            f" Remaining differences are corrected by {words.CORRECTIONS[effect.bias_correction]}."
        )
    return text


def _std_error(effect: Effect) -> str:
    if effect.is_ratio:
        return f"standard error of the ratio's logarithm is {number(effect.log_std_error, 3)}"
    if words.in_points(effect):
        return f"standard error is {number(100 * effect.std_error, 3)} points"
    return f"standard error is {number(effect.std_error)}"


def _bias_bound(effect: Effect) -> str:
    details = effect.details
    return (
        f"The interval allows for a bias of up to {number(details['worst_case_bias'])}, the "
        f"worst when the untreated outcome changes by at most {details['lipschitz']:g} for "
        "each unit of distance."
    )


def _hidden_bias(effect: Effect) -> str:
    details = effect.details
    text = (
        "The interval and p-value allow hidden bias to change the odds of treatment within a "
        f"matched set by a factor of {details['gamma']:g}. "
    )
    if details["critical_gamma"] == 1:
        return text + "Even without hidden bias, the data are compatible with no effect."
    return text + f"A factor of {details['critical_gamma']:.3g} could explain the effect away."


def _extra_table(effect: Effect, name: str) -> list[Block]:
    blocks: list[Block] = [_table(effect.tables[name]())]
    if name == "curve":
        plot = partial(effect.plot, "curve")
        blocks.append(Plot(plot, "The interval as the assumption is weakened.", "curve"))
    return blocks


def _placebos(placebos: Sequence[Effect]) -> list[Block]:
    if not placebos:
        return []
    note = "The treatment cannot have changed these outcomes, so no effect should show."
    return [Section("Placebo test", effect_tables(placebos, note))]


def _table(data: Frame) -> Table:
    columns = {name: _HEADINGS[name] for name in _HEADINGS if name in column_names(data)}
    return Table(data, columns)


def _record(effect: Effect) -> dict[str, object]:
    # The curves have a row for every unit, which is for an export to give.
    tables = {name: make() for name, make in effect.tables.items() if name != "survival"}
    return public_fields(effect) | tables


def _settings(effect: Effect) -> dict[str, object]:
    return {
        "bias_correction": effect.bias_correction,
        "inference": effect.inference,
        "level": effect.level,
    }


def _target_noun(effect: Effect) -> str:
    """The last word of an estimand such as "Feasible ATT" says who it is about."""
    return TARGET_NOUNS[effect.estimand[-len("ATT") :]]
