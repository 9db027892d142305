"""Balance: the verdict, the table, and for reports the overall measures and plots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from matchwise.citations import cite
from matchwise.data.sample import Sample
from matchwise.diagnostics.balance.balance import Balance, ImputedBalance
from matchwise.diagnostics.balance.differences import usual_denominator
from matchwise.diagnostics.balance.verdict import BALANCED
from matchwise.findings import Finding
from matchwise.io.frames import Frame, listing, to_polars
from matchwise.reporting.blocks import Block, Column, Plot, Section, Table, Text, View
from matchwise.reporting.tables.balance import (
    DENOMINATORS,
    MEANS,
    SHAPES,
    by_stage,
    each_fact_once,
    side_by_side,
    with_plain_names,
)
from matchwise.reporting.tables.table_one import compared_stages
from matchwise.reporting.views.design import adjustment, input_table
from matchwise.reporting.views.imbalance import overall_imbalance

_MOST_ROWS = 60
_MOST_LEVELS = 200


def view(balance: Balance) -> View:
    design = balance.design
    table = to_polars(balance.table)
    stages = shown_stages(balance)
    blocks: list[Block] = [
        Text(summary(balance, table) + uneven_codes(balance.findings)),
        *stage_tables(balance, table, legend(balance)),
    ]
    blocks.append(Text(_sizes(balance, stages[-1])))
    blocks.append(
        Section("", lambda: whole_categories(balance.categories, stages), report_only=True)
    )
    if balance.subgroups is not None:
        blocks.append(subgroup_table(to_polars(balance.subgroups), stages))
    blocks += [
        Plot(
            balance.plot,
            f"Standardised mean differences. The band reaches {BALANCED:g} either way.",
            "love",
        ),
        Plot(
            partial(balance.plot, "distributions"),
            "The least balanced covariates, by group.",
            "distributions",
        ),
    ]
    paragraph = methods(balance)
    if _has_few_levels(design.before):
        caption = "Each group's probabilities of treatment."
        blocks.append(Plot(partial(balance.plot, "overlap"), caption, "overlap"))
    if suits_overall_measures(design.before):
        overall = partial(overall_imbalance, balance, stages)
        blocks.append(Section("Overall imbalance", overall, report_only=True))
        paragraph += (
            " It was summed up by the Mahalanobis distance between the groups' means and by the "
            f"L1 distance {cite('iacus2011')}."
        )
    return View(
        title="Balance",
        blocks=blocks,
        findings=balance.findings,
        methods=paragraph,
        inputs=input_table(design),
        tables=_tables(balance),
        record=partial(record, balance),
    )


def record(balance: Balance | ImputedBalance) -> dict[str, object]:
    return {
        "table": balance.table,
        "sizes": balance.sizes,
        "categories": balance.categories,
        "subgroups": balance.subgroups,
        "findings": balance.findings,
    }


def methods(balance: Balance) -> str:
    return (
        f"Balance was judged by differences in means, divided by {_denominator(balance)}, by "
        "variance ratios and by Kolmogorov-Smirnov distances."
    )


def legend(balance: Balance) -> str:
    text = (
        f"SMD is the difference in means over {_denominator(balance)}; VR is the variance ratio "
        "and KS the Kolmogorov-Smirnov distance."
    )
    if any(term.first.filled is not None for term in balance.terms):
        text += " Means are of the observed values, and rows marked (missing) give the gaps' share."
    if balance.design.sample.pool is not None:
        text += (
            f" Before {adjustment(balance.design)}, KS and any row that is no covariate are "
            "estimated from a random sample of the controls."
        )
    return text


def stage_tables(balance: Balance, table: pl.DataFrame, note: str) -> list[Table]:
    """Means with the stages side by side, and then the rest of each distribution."""
    stages = shown_stages(balance)
    sides = with_plain_names(side_by_side(each_fact_once(table)))
    if len(sides) > _MOST_ROWS:
        size = pl.col(f"smd_{stages[-1]}").abs()
        sides = sides.sort(size, descending=True, nulls_last=True, maintain_order=True)

    def columns(figures: Mapping[str, Column]) -> dict[str, Column | str]:
        named: dict[str, Column | str] = {"covariate": "Covariate"}
        for (name, stage), column in by_stage(sides, figures, stages).items():
            label = f"{column.label} {stage}" if len(stages) > 1 else column.label
            named[name] = replace(column, label=label)
        return named

    if len(stages) == 1:
        return [Table(sides, columns(MEANS | SHAPES), note=note, max_rows=_MOST_ROWS)]
    title = f"Before and after {adjustment(balance.design)}"
    return [
        Table(sides, columns(MEANS), title, max_rows=_MOST_ROWS),
        Table(sides, columns(SHAPES), note=note, max_rows=_MOST_ROWS),
    ]


def shown_stages(balance: Balance) -> list[str]:
    return compared_stages(balance.design)


def stage_title(balance: Balance, stage: str) -> str:
    """Such as "Before matching". A stage that stands alone needs none."""
    if len(shown_stages(balance)) == 1:
        return ""
    return f"{stage.capitalize()} {adjustment(balance.design)}"


def suits_overall_measures(sample: Sample) -> bool:
    return sample.pool is None and _has_few_levels(sample)


def _has_few_levels(sample: Sample) -> bool:
    """Hundreds of levels, as exact matching allows, would make a distance or a score too costly."""
    return sum(len(variable.levels) for variable in sample.covariates.variables) <= _MOST_LEVELS


def uneven_codes(findings: Sequence[Finding]) -> str:
    """A sentence to add to a claim about means, if columns that may be codes belie it."""
    columns = [each.data["column"] for each in findings if each.code == "codes_as_amounts"]
    return f" Single values of {listing(columns)} are not balanced." if columns else ""


def _denominator(balance: Balance) -> str:
    design = balance.design
    whose = DENOMINATORS[usual_denominator(design.target)]
    return f"{whose} standard deviation before {adjustment(design)}"


def summary(balance: Balance, table: pl.DataFrame) -> str:
    stages = shown_stages(balance)
    adjusted_by = adjustment(balance.design)
    table = with_plain_names(each_fact_once(table))
    sizes = table["smd"].abs().fill_null(0)
    gaps = {stage: sizes.filter(table["stage"] == stage).to_numpy() for stage in stages}
    last = gaps[stages[-1]]
    worst = f"{last.max():.3f} ({table['covariate'][int(last.argmax())]})"
    if len(stages) > 1:
        worst = f"{gaps['before'].max():.3f} before {adjusted_by} and {worst} after"
    return (
        f"The largest standardised mean difference is {worst}; "
        f"{(last <= BALANCED).sum():,} of {len(last):,} are within {BALANCED:g}."
    )


def whole_categories(categories: Frame, stages: list[str]) -> list[Block]:
    whole = to_polars(categories).filter(pl.col("level").is_null())
    if whole.is_empty():
        return []
    columns: dict[str, Column | str] = {"covariate": "Covariate"}
    columns |= {stage: Column(f"SMD {stage}", ".3f") for stage in stages}
    note = f"One difference for all of a category's levels {cite('yang2012')}."
    sides = whole.pivot("stage", index="covariate", values="smd")
    return [Table(sides, columns, "Categories as a whole", note)]


def _sizes(balance: Balance, stage: str) -> str:
    treated, controls = balance.stages[stage].arms
    text = (
        f"The effective sample size is {treated.effective_size:,.0f} of the {len(treated.rows):,} "
        f"treated units in use, and {controls.effective_size:,.0f} of the {len(controls.rows):,} "
        "controls."
    )
    if balance.design.structure != "reuse" or balance.design.links is None:
        return text
    return f"{text} The most uses of one unit are {balance.design.links.use_counts.max():,}."


def subgroup_table(table: pl.DataFrame, stages: list[str]) -> Table:
    size = pl.col("smd").abs()
    largest = {stage: size.filter(pl.col("stage") == stage).max() for stage in stages}
    size_at_last_stage = pl.when(pl.col("stage") == stages[-1]).then(size).fill_null(0)
    rows = (
        with_plain_names(table)
        .group_by("subgroup", maintain_order=True)
        .agg(
            **largest,
            worst=pl.col("covariate").sort_by(size_at_last_stage, maintain_order=True).last(),
        )
    )
    columns: dict[str, Column | str] = {
        "subgroup": "Subgroup",
        **{stage: Column(f"Largest SMD {stage}", ".3f") for stage in stages},
        "worst": "In",
    }
    last_known = pl.when(pl.col(stages[-1]).is_not_null()).then("worst")
    return Table(rows.with_columns(worst=last_known), columns, "Within subgroups")


def _tables(balance: Balance) -> dict[str, Callable[[], Frame]]:
    tables: dict[str, Callable[[], Frame]] = {
        "balance": lambda: balance.table,
        "sizes": lambda: balance.sizes,
        "category_balance": lambda: balance.categories,
    }
    if suits_overall_measures(balance.design.before):
        tables["imbalance"] = lambda: balance.imbalance
    if balance.subgroups is not None:
        tables["subgroup_balance"] = lambda: balance.subgroups
    return tables
