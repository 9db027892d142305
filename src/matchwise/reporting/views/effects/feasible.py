"""The effect on well-matched targets, on the rest, and on all."""

from matchwise.citations import cite
from matchwise.diagnostics.feasible import describe_split
from matchwise.effects.feasible import FeasibleSplit
from matchwise.reporting.blocks import Column, Headline, Table, Text, View
from matchwise.reporting.methods.effect import study_methods
from matchwise.reporting.numbers import number, percentage
from matchwise.reporting.tables.frames import explained
from matchwise.reporting.views import design as design_views


def view(split: FeasibleSplit) -> View:
    good = split.fsatt
    rest = split.nfsatt
    whole = split.satt
    base = design_views.view(split.design)

    def amount(value: float) -> str:
        return number(value, 3, beside=whole.std_error)

    headline = (
        f"Estimated effect {amount(good.estimate)} on {good.outcome}, among the {good.units:,} "
        "well-matched units"
    )
    meanings = f"{good.estimand} is for well-matched units"
    assumptions = list(base.assumptions)
    if rest is not None:
        assumptions.append("The regression on the other group holds for the poorly matched.")
        headline += f", and {amount(whole.estimate)} among all {whole.units:,} with extrapolation"
        meanings += f", {rest.estimand} is extrapolated for the rest"
    columns: dict[str, Column | str] = {
        "estimand": "Estimand",
        "units": "Units",
        "share": Column("Share", ".1%"),
        "estimate": Column("Effect", amount),
        "std_error": Column("SE", amount),
        "lower": Column("From", amount),
        "upper": Column("To", amount),
        "model_dependence": Column("Model", amount),
    }
    note = (
        f"{meanings}, and {whole.estimand} is for all. From and To bound a "
        f"{percentage(good.level)} interval. Model is the model dependence: how far a regression's "
        "estimate moves with its specification."
    )
    notes = {"estimate": f"Effects on {good.outcome}. {meanings}, and {whole.estimand} is for all."}
    return View(
        title="Feasible and extrapolated effects",
        blocks=[
            Headline(f"{headline}."),
            Text(f"Method: {split.design.method.description}."),
            Table(split.table, columns, note=note),
        ],
        findings=split.findings,
        assumptions=assumptions,
        methods=f"{study_methods(good)} {methods(split)}",
        settings={**base.settings, "outcome": good.outcome, "split": split.split},
        inputs=base.inputs,
        tables={**explained({"split": lambda: split.table}, good.level, notes), **base.tables},
        table_rows=base.table_rows,
    )


def methods(split: FeasibleSplit) -> str:
    return (
        f"Units counted as poorly matched if {describe_split(split.split)}. "
        "Their effect was extrapolated by regression, and combined with the matched effect in "
        f"proportion to the numbers of units {cite('king2017')}. Model dependence was measured "
        f"by splitting the sample on each covariate {cite('athey2015')}."
    )
