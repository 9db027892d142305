"""A design: who was kept, who was dropped, and by what method."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign, first_design
from matchwise.io.frames import Frame
from matchwise.reporting.blocks import Block, Column, Headline, Plot, Section, Table, Text, View
from matchwise.reporting.methods.design import design_methods
from matchwise.reporting.numbers import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEPT = "Who was kept"
# Who each estimand is about.
TARGET_NOUNS = {"ATT": "treated unit", "ATC": "control", "ATE": "unit", "ATO": "unit"}
# For an estimand about one arm, the other: its key in the counts, and the noun for its units.
_OTHER_ARM = {"ATT": ("controls", "control"), "ATC": ("treated", "treated unit")}


def view(design: Design) -> View:
    return View(
        title="Weighted design" if design.links is None else "Matched design",
        blocks=[
            Headline(summary(design)),
            Text(method_line(design)),
            _kept_and_dropped(design),
            Section("The score's model", partial(_score_model, design), report_only=True),
        ],
        findings=design.findings,
        assumptions=assumptions(adjustment(design)),
        methods=design_methods(design),
        settings=_settings(design),
        inputs=input_table(design),
        tables=_tables(design),
        table_rows={} if design.links is None else {"pairs": design.links.pair_count},
        record=lambda: _record(design),
    )


def input_table(design: Design) -> dict[str, Frame]:
    sample = design.sample
    return {"data" if sample.pool is None else "the rows held of the pool": sample.data}


def adjustment(design: Design) -> str:
    """What the design does to the sample, as in "before matching"."""
    return "weighting" if design.links is None else "matching"


def assumptions(adjusted_by: str = "matching") -> tuple[str, ...]:
    return (
        "No hidden confounding: among units with the same covariates, treatment is unrelated to "
        f"what the outcome would have been. {adjusted_by.capitalize()} balances only what was "
        "measured. It does not remove hidden confounding, and balance cannot show that there is "
        "none.",
        "Overlap: the other group holds units like each of those that the estimate is about.",
        "The covariates were fixed before treatment, and one unit's treatment does not affect "
        "another's outcome.",
        "Units vary independently of each other or, where errors are clustered, the clusters do.",
    )


def summary(design: Design) -> str:
    """One sentence on who is compared with whom."""
    kept = design.targets_kept
    total = design.targets_total
    share = f"All {total:,}" if kept == total else f"{kept:,} of {total:,}"
    targets = f"{share} {TARGET_NOUNS[design.target]}s"
    if not design.method.adjusts:
        return f"{targets} are compared with the whole of the other group."
    if design.target == "ATO":
        return (
            f"{targets} are kept, and weighted towards those who might have been in either group."
        )
    if design.target not in _OTHER_ARM:
        if design.links is None:
            return f"{targets} are kept, and both groups are weighted."
        return f"{targets} are matched to units of the other group."
    arm, noun = _OTHER_ARM[design.target]
    used = unit_counts(design)[arm]["used"]
    if design.links is None:
        return f"{targets} are compared with {counted(used, f'weighted {noun}')}."
    return f"{targets} are matched, to {counted(used, noun)}."


def method_line(design: AnyDesign) -> str:
    first = first_design(design)
    line = f"Method: {first.method.description}. Estimand: {design.estimand}."
    sample = first.sample
    if sample.cluster is not None:
        line += f" Clusters: {sample.cluster}{', matched whole' if sample.whole_clusters else ''}."
    return line


def _kept_and_dropped(design: Design) -> Section:
    counts = unit_counts(design)
    labels = {"total": "In the data", "used": "Kept", "dropped": "Dropped", "spare": "Not needed"}
    if design.undrawn_controls:
        labels["undrawn"] = "Not drawn"
    table: dict[str, list[Any]] = {"Units": list(labels.values())}
    for arm in counts:
        table[arm.capitalize()] = [counts[arm][key] for key in labels]
    blocks: list[Block] = [Table(table)]
    reasons = _reasons(design)
    if reasons:
        columns = {"reason": "Reason for dropping", "treated": "Treated", "controls": "Controls"}
        if any(reasons["neither"]):
            columns["neither"] = "Neither"
        blocks.append(Table(reasons, columns, max_rows=20))
    return Section(KEPT, [*blocks, flow_diagram(design.plot)])


def flow_diagram(plot: "Callable[..., Figure]") -> Plot:
    """``plot`` is that of any result which can draw its ``"flow"``."""
    return Plot(
        partial(plot, "flow"), "Who was kept at each step, and why others were not.", "flow"
    )


def _score_model(design: Design) -> list[Block]:
    coefficients = design.score_coefficients
    if coefficients is None:
        return []
    columns: dict[str, Column | str] = {
        "term": "Term",
        "coefficient": Column("Coefficient", ".4g"),
        "std_error": Column("Standard error", ".3g"),
    }
    note = "In each term's own units. A score is judged by the balance that it gives, not by these."
    return [Table(coefficients, columns, note=note)]


def unit_counts(design: Design) -> dict[str, dict[str, int]]:
    """For each arm, its ``total`` and how many units are ``used``, ``dropped`` and ``spare``."""
    arm = design.attrition.arm
    removed = ~design.attrition.kept
    used = design.weights > 0
    counts = {}
    for name, in_arm in (("treated", arm == 1), ("controls", arm == 0)):
        counts[name] = {
            "total": int(np.count_nonzero(in_arm)),
            "used": int(np.count_nonzero(in_arm & used)),
            # A unit that found no match of its own may still serve as one.
            "dropped": int(np.count_nonzero(in_arm & removed & ~used)),
            "spare": int(np.count_nonzero(in_arm & ~removed & ~used)),
        }
    unheld = design.attrition.total(False) - counts["controls"]["total"]
    counts["controls"]["total"] += unheld
    counts["controls"]["spare"] += design.attrition.spare_controls - design.undrawn_controls
    counts["controls"]["dropped"] += unheld - design.attrition.spare_controls
    if design.undrawn_controls:
        counts["treated"]["undrawn"] = 0
        counts["controls"]["undrawn"] = design.undrawn_controls
    return counts


def _reasons(design: Design) -> dict[str, list[Any]]:
    attrition = design.attrition
    totals = {reason: count for reason, count in attrition.counts().items() if count}
    if not totals:
        return {}
    treated = attrition.counts(True)
    controls = attrition.counts(False)
    return {
        "reason": list(totals),
        "treated": [treated[reason] for reason in totals],
        "controls": [controls[reason] for reason in totals],
        "neither": [total - treated[reason] - controls[reason] for reason, total in totals.items()],
    }


def _settings(design: Design) -> dict[str, object]:
    return {
        "treatment": design.sample.treatment,
        **design.arguments,
        "estimand": design.target,
        "method": design.method,
        "seed": design.seed,
    }


def matched_table(design: Design) -> Frame:
    """The rows in use. An unnamed index that labels them is called ``unit``, as in the pairs."""
    matched = design.matched()
    labels = design.sample.labels
    is_labelled_by_index = labels.ids is None and not labels.are_positions
    if is_labelled_by_index and list(matched.index.names) == [None]:
        return matched.rename_axis("unit")
    return matched


def _tables(design: Design) -> dict[str, Callable[[], Frame]]:
    tables: dict[str, Callable[[], Frame]] = {"matched": lambda: matched_table(design)}
    # Within a stratum everyone pairs with everyone, which the matched rows' sets say in brief.
    if design.links is not None and design.structure != "strata":
        tables["pairs"] = lambda: design.pairs
    tables["dropped"] = lambda: design.dropped
    if design.score is not None and design.score.coefficients is not None:
        tables["score_coefficients"] = lambda: design.score_coefficients
    return tables


def _record(design: Design) -> dict[str, object]:
    return {
        "method": design.method.description,
        "estimand": design.estimand,
        "targets_kept": design.targets_kept,
        "targets_total": design.targets_total,
        "pairs": None if design.links is None else design.links.pair_count,
        **unit_counts(design),
        "added_columns": design.added_columns,
        "details": design.details,
        "findings": design.findings,
    }
