"""A whole study: the views of its effect, design and balance as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from matchwise.design.imputed import first_design
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.feasible import FeasibleSplit
from matchwise.effects.sensitivity.results import Sensitivities, Sensitivity
from matchwise.reporting import effect_words as words
from matchwise.reporting.blocks import Block, Column, Headline, Plot, Section, Table, Text, View
from matchwise.reporting.flow import Flow, effect_flow
from matchwise.reporting.methods.effect import effect_methods
from matchwise.reporting.numbers import percentage
from matchwise.reporting.views import design as design_views
from matchwise.reporting.views import view_of
from matchwise.reporting.views.effects import effect as effect_views
from matchwise.reporting.views.effects import feasible as feasible_views
from matchwise.reporting.views.effects import outcomes as outcome_views
from matchwise.reporting.views.effects import sensitivity as sensitivity_views
from matchwise.reporting.views.table_one import with_table_one
from matchwise.studies.alternatives import Alternatives
from matchwise.studies.matching_study import MatchingStudy

_MOST_OUTCOMES_IN_TITLE = 3


def view(study: MatchingStudy) -> View:
    design = view_of(study.design)
    balance = view_of(study.balance)
    whole = replace(
        design,
        title=f"{design_views.adjustment(first_design(study.design)).capitalize()} study",
        blocks=[*design.blocks, Section("Balance", balance.blocks)],
        findings=study.findings,
        methods=f"{design.methods} {balance.methods}",
        tables={**design.tables, **balance.tables},
        record=partial(record, study),
    )
    whole = with_table_one(whole, study.table_one)
    if study.effect is not None:
        whole = _with_effect(whole, study, study.effect)
    if study.split is not None:
        whole = _with_split(whole, study.split)
    if study.sensitivity is not None:
        whole = _with_sensitivity(whole, study.sensitivity)
    if study.alternatives is not None:
        whole = replace(whole, alternatives=_alternatives(study.alternatives, study.effects))
    return whole


def lead_and_sections(blocks: Sequence[Block]) -> tuple[list[Block], list[Block]]:
    """Part the blocks that stand under no heading from those that do."""
    lead: list[Block] = [block for block in blocks if not isinstance(block, Section)]
    sections: list[Block] = [block for block in blocks if isinstance(block, Section)]
    return lead, sections


def with_flow_to_analysis(blocks: Sequence[Block], effects: Sequence[Effect]) -> list[Block]:
    """A design's sections, with its flow diagram carried on to the units analysed.

    Outcomes that are missing for different units get a diagram each.
    """
    flows: list[Flow] = []
    diagrams: list[Block] = []
    for effect in effects:
        flow = effect_flow(effect)
        if flow not in flows:
            flows.append(flow)
            diagram = design_views.flow_diagram(effect.plot)
            diagrams.append(
                replace(diagram, caption=f"{diagram.caption} Outcome: {effect.outcome}.")
            )
    sections: list[Block] = []
    for section in blocks:
        if not isinstance(section, Section):
            continue
        if section.title == design_views.KEPT:
            others = [
                b for b in section.contents() if not (isinstance(b, Plot) and b.name == "flow")
            ]
            section = replace(section, blocks=[*others, *diagrams])
        sections.append(section)
    return sections


def _with_effect(whole: View, study: MatchingStudy, effect: Effect | Effects) -> View:
    """The effect takes the lead from the design, and its details come last."""
    if isinstance(effect, Effects):
        part = effect_views.several_view(effect)
    else:
        part = effect_views.view(effect)
    answer, details = lead_and_sections(part.blocks)
    overall = list(effect.overall.values()) if isinstance(effect, Effects) else []
    sections = with_flow_to_analysis(whole.blocks, overall or study.effects)
    outcomes = list(dict.fromkeys(each.outcome for each in study.effects))
    title = whole.title
    if len(outcomes) <= _MOST_OUTCOMES_IN_TITLE:
        first = study.effects[0]
        treatment = words.treatment_name(first)
        title = f"The estimated effect of {treatment} on {', '.join(outcomes)}"
        if words.is_association(first):
            title = f"The odds ratio of {', '.join(outcomes)} between the groups of {treatment}"
    tables = {**whole.tables, **part.tables}
    if "effects" in tables:
        # One name serves a study, however many effects it has.
        tables["effect"] = tables.pop("effects")
    return replace(
        whole,
        title=title,
        blocks=[*answer, Text(design_views.method_line(study.design)), *sections, *details],
        assumptions=[*whole.assumptions, *outcome_views.assumptions(study.effects)],
        methods=f"{whole.methods} {effect_methods(effect)}",
        settings={**whole.settings, **part.settings, **study.estimation, "outcome": outcomes},
        tables=tables,
    )


def _with_split(whole: View, found: FeasibleSplit) -> View:
    """Add what the split's view says beyond the design, which it describes too."""
    split = feasible_views.view(found)
    blocks = [block for block in split.blocks if not isinstance(block, Text)]
    return replace(
        whole,
        blocks=[*whole.blocks, Section(split.title, blocks)],
        assumptions=list(dict.fromkeys([*whole.assumptions, *split.assumptions])),
        methods=f"{whole.methods} {feasible_views.methods(found)}",
        tables={**whole.tables, "split": split.tables["split"]},
    )


def _with_sensitivity(whole: View, found: Sensitivity | Sensitivities) -> View:
    part = view_of(found)
    # The study has one headline, which is the effect's.
    blocks = [Text(block.text) if isinstance(block, Headline) else block for block in part.blocks]
    return replace(
        whole,
        blocks=[*whole.blocks, Section(part.title, blocks)],
        methods=f"{whole.methods} {sensitivity_views.methods(found)}".strip(),
        settings={**whole.settings, **part.settings},
        tables={**whole.tables, **part.tables},
    )


def _alternatives(alternatives: Alternatives, effects: Sequence[Effect]) -> list[Block]:
    columns: dict[str, Column | str] = {
        "design": "Design",
        "kept": "Units covered",
        "largest_smd": Column("Largest SMD", ".3f"),
    }
    text = (
        "These usual designs use the same covariates, without any caliper, exact column or "
        "trimming. They are a fixed list, not chosen by their results."
    )
    if alternatives.on_random_part:
        text += " Their controls come from the random sample of the pool, not from all of it."
    if effects:
        first = effects[0]
        amount = partial(words.amount, first)
        columns["estimate"] = Column("Estimate", amount)
        columns["lower"] = Column(f"{percentage(first.level)} from", amount)
        columns["upper"] = Column("to", amount)
        measure = f"{words.scale_name(first)} for {words.outcome_phrase(first)}"
        unit = words.unit_name(first)
        text += (
            f" Each estimate is the {measure}{f' ({unit})' if unit else ''}. A design that covers "
            "fewer units estimates it for those units only."
        )
    failures = [
        Text(f"{name} could not be run. {reason}", has_remedy=True)
        for name, reason in alternatives.failures.items()
    ]
    return [Text(text), Table(alternatives.table, columns), *failures]


def record(study: MatchingStudy) -> dict[str, object]:
    return {
        "effect": study.effect if isinstance(study.effect, Effect) else None,
        "effects": study.effect if isinstance(study.effect, Effects) else None,
        "design": study.design,
        "balance": study.balance,
        "split": study.split,
        "sensitivity": study.sensitivity,
        "findings": study.findings,
    }
