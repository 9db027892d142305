"""Who was kept at each step of a study, by group: what a flow diagram shows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from matchwise.data.attrition import Attrition
from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign, ImputedDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.starts import count_by_reason
from matchwise.effects.effect import Effect
from matchwise.effects.outcomes.missing import OUTCOMES_WEIGHTED, gap_findings
from matchwise.effects.pooling import PooledEffect
from matchwise.io.frames import Frame, to_polars
from matchwise.io.reading import Decision

_NOT_NEEDED = "not needed as a match"
_NOT_DRAWN = "not drawn, though it would have a weight"


class Step(NamedTuple):
    """The ``units`` that are left, after those ``removed`` since the step before, by reason."""

    title: str
    units: int
    removed: Mapping[str, int] = {}


class Flow(NamedTuple):
    """The steps that ``everyone`` shares, and then those of each group."""

    everyone: Sequence[Step]
    treated: Sequence[Step]
    controls: Sequence[Step]


def row_filters(reading: Sequence[Decision]) -> dict[str, int]:
    """Each condition that the rows had to meet, with the number that failed it."""
    filters = (each.data for each in reading if each.code == "rows_filtered")
    return {data["condition"]: data["rows"] for data in filters}


def design_flow(design: AnyDesign | PanelDesign) -> Flow:
    if isinstance(design, PanelDesign):
        return _panel_flow(design)
    if isinstance(design, ImputedDesign):
        # A filter counted the rows of all the imputations together, so it has no place here.
        return _units_flow(design.first, f"In the first of {len(design.designs):,} imputations", {})
    filters = row_filters(design.reading)
    failed = {f"does not meet {condition}": count for condition, count in filters.items()}
    return _units_flow(design, "In the data", failed)


def effect_flow(effect: Effect) -> Flow:
    """The design's flow, carried on to the units whose outcomes were analysed."""
    flow = design_flow(effect.design)
    if isinstance(effect.design, PanelDesign):
        lacking = effect.design.targets_kept - effect.units
        if not lacking:
            return flow
        last = Step("Analysed", effect.units, {"no outcome to compare": lacking})
        return flow._replace(treated=[*flow.treated, last])
    if isinstance(effect, PooledEffect):
        effect = next(iter(effect.imputations.values()))
    gaps = gap_findings(effect.findings)
    if not gaps or effect.basis is None:
        return flow
    in_use = effect.basis.weights.total > 0
    is_treated = effect.basis.design.sample.treated

    def extended(steps: Sequence[Step], group: str, treated: bool) -> list[Step]:
        missing = gaps[0].data[group]
        known = steps[-1].units - missing
        reason = f"{effect.outcome} is missing"
        if gaps[0].code == OUTCOMES_WEIGHTED:
            return [*steps, _step("Outcome known", known, {f"{reason}; others stand in": missing})]
        analysed = int(np.count_nonzero(in_use & (is_treated == treated)))
        removed = {reason: missing, "none of its matches has the outcome": known - analysed}
        return [*steps, _step("Analysed", analysed, removed)]

    return flow._replace(
        treated=extended(flow.treated, "treated", True),
        controls=extended(flow.controls, "controls", False),
    )


def homes_flow(attrition: Frame) -> Flow:
    """From the ``attrition`` table of a study of bills or of intervals."""
    table = to_polars(attrition)

    def steps(group: str) -> list[Step]:
        if "rule" in table.columns:
            listed = table[f"{group}_left"][0]
            removed = dict(table[1:].select("rule", f"{group}_removed").rows())
        else:
            listed = table[group][0]
            removed = dict(table[1:-1].select("step", group).rows())
        kept = listed - sum(removed.values())
        reasons = {rule[0].lower() + rule[1:]: count for rule, count in removed.items()}
        return [Step(group.capitalize(), listed), _step("In the study", kept, reasons)]

    participants = steps("participants")
    controls = steps("controls")
    homes = Step("Homes listed", participants[0].units + controls[0].units)
    return Flow([homes], participants, controls)


def _units_flow(design: Design, title: str, filtered: Mapping[str, int]) -> Flow:
    attrition = design.sample.attrition
    in_groups = attrition.counts(True, False)
    in_neither = {why: count - in_groups[why] for why, count in attrition.counts().items()}
    everyone = [Step(title, attrition.row_count + sum(filtered.values()))]
    grouped = attrition.total(True) + attrition.total(False)
    if grouped < everyone[0].units:
        everyone.append(_step("In the two groups", grouped, {**filtered, **in_neither}))
    treated = _group_steps(design, "Treated", True)
    controls = _group_steps(design, "Controls", False)
    return Flow(everyone, treated, controls)


def _group_steps(design: Design, title: str, treated: bool) -> list[Step]:
    sample = design.sample
    steps = [Step(title, sample.attrition.total(treated))]
    eligible = sample.count(treated)
    if any(sample.attrition.counts(True, False).values()):
        steps.append(_step("Eligible", eligible, sample.attrition.counts(treated)))
    if not design.method.adjusts:
        return steps
    # A unit that found no match of its own may still serve as one, and is then kept.
    is_unused = design.unit_weights.total == 0
    unused = Attrition(sample.treated.astype(float))
    for reason, units in design.lost:
        unused = unused.without(reason, units[is_unused[units]])
    is_weighted = design.links is None
    spare = "given no weight" if is_weighted else _NOT_NEEDED
    removed = unused.without(spare, is_unused).counts(treated)
    if not treated:
        removed[spare] += sample.attrition.spare_controls - design.undrawn_controls
        removed[_NOT_DRAWN] = design.undrawn_controls
    kept = eligible - sum(removed.values())
    return [*steps, _step("Weighted" if is_weighted else "Matched", kept, removed)]


def _panel_flow(design: PanelDesign) -> Flow:
    """A unit may start more than once, and may serve as a control before it starts."""
    candidates = design.candidate_count
    serving = design.control_count
    who = "never treated" if design.controls == "never" else "while untreated"
    return Flow(
        [Step("Units in the data", design.table.layout.panel.unit_count)],
        start_steps(design),
        [
            Step(f"Possible controls, {who}", candidates),
            _step("Used as controls", serving, {"not used": candidates - serving}),
        ],
    )


def start_steps(design: PanelDesign) -> list[Step]:
    title = "Matched" if design.method.adjusts and design.method.makes_links else "Kept"
    return [
        Step("Starts of treatment", design.targets_total),
        _step(title, design.targets_kept, count_by_reason(design.lost)),
    ]


def _step(title: str, units: int, removed: Mapping[str, int]) -> Step:
    return Step(title, units, {reason: count for reason, count in removed.items() if count})
