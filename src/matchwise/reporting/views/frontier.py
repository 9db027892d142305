"""A frontier, and the effects along it."""

from dataclasses import replace

from matchwise.citations import cite
from matchwise.diagnostics.frontier.frontier import Frontier
from matchwise.effects.along_frontier import FrontierEffects
from matchwise.io.frames import to_polars
from matchwise.reporting.blocks import Column, Headline, Plot, Table, Text, View
from matchwise.reporting.methods.design import on_sample
from matchwise.reporting.methods.effect import effect_methods
from matchwise.reporting.numbers import number, percentage
from matchwise.reporting.tables.frames import explained
from matchwise.reporting.views.design import assumptions

MEASURES = {"mahalanobis": "Average Mahalanobis imbalance", "l1": "L1 imbalance"}
_ROWS_SHOWN = 11
_COLUMNS: dict[str, Column | str] = {
    "dropped": "Dropped",
    "treated": "Treated",
    "controls": "Controls",
    "imbalance": Column("Imbalance", ".3f"),
}


def view(frontier: Frontier) -> View:
    grid = frontier.grid(_ROWS_SHOWN)
    measure = MEASURES[frontier.metric]
    first = grid["imbalance"][0]
    last = grid["imbalance"][-1]
    headline = f"{measure} is {first:.3f} with all {frontier.prunable:,} {pruned(frontier)}"
    if len(grid) > 1:
        headline += f", and {last:.3f} once {grid['dropped'][-1]:,} are dropped"
    note = (
        f"{len(grid):,} of {len(frontier.table):,} points are shown. Each has the least imbalance "
        "possible for its size, and counts the units in use."
    )
    sample = frontier.sample
    return View(
        title="Balance-sample size frontier",
        blocks=[
            Headline(f"{headline}."),
            Table(grid, _COLUMNS, note=note),
            Plot(
                frontier.plot, "The least imbalance for each number of units dropped.", "frontier"
            ),
        ],
        findings=frontier.findings,
        assumptions=assumptions(),
        methods=(
            f"{' '.join(on_sample(sample))} For every number of {pruned(frontier)} dropped, the "
            f"sample with the least {measure.replace('Average', 'average')} for the "
            f"{frontier.target} was found without the outcome {cite('king2017')}."
        ),
        settings={
            "treatment": sample.treatment,
            **sample.arguments,
            "metric": frontier.metric,
            "estimand": frontier.target,
        },
        inputs={"data": sample.data},
        tables={"frontier": lambda: frontier.table},
        record=lambda: _record(frontier) | {"findings": frontier.findings},
    )


def effects_view(effects: FrontierEffects) -> View:
    base = view(effects.frontier)
    table = to_polars(effects.table)
    std_error = table["std_error"].drop_nulls().first()

    def amount(value: float) -> str:
        return number(value, 3, beside=std_error if isinstance(std_error, float) else None)

    names = {"estimate": "Effect", "lower": "From", "upper": "To", "model_dependence": "Model"}
    note = (
        f"From and To bound a {percentage(effects.level)} interval. Model is the model dependence: "
        "how far a regression's estimate moves with its specification."
    )
    estimates = table["estimate"].sort()
    low = amount(estimates[0])
    high = amount(estimates[-1])
    return replace(
        base,
        blocks=[
            Headline(
                f"Estimated effects on {effects.outcome} along the frontier: {low} to {high}."
            ),
            Text(
                "Each row's effect is for the units that it keeps. Choose a point for its balance "
                "and size: an interval does not hold for a point chosen for its estimate."
            ),
            Table(
                table,
                _COLUMNS | {name: Column(label, amount) for name, label in names.items()},
                note=note,
            ),
            Plot(
                effects.plot,
                "Imbalance, the effect and model dependence along the frontier.",
                "effects",
            ),
        ],
        findings=effects.findings,
        methods=(
            f"{base.methods} The effect on {effects.outcome} was estimated at {len(table)} points, "
            f"each with its model dependence {cite('athey2015')}. "
            f"{effect_methods(effects.last_effect)}"
        ),
        tables={**explained({"effects": lambda: effects.table}, effects.level), **base.tables},
        record=lambda: (
            _record(effects.frontier)
            | {"outcome": effects.outcome, "effects": effects.table, "findings": effects.findings}
        ),
    )


def pruned(frontier: Frontier) -> str:
    """Who is dropped along the frontier."""
    if frontier.target == "ATE":
        return "units"
    # The L1 frontier drops from the other arm, and the Mahalanobis frontier drops targets.
    if frontier.metric == "l1":
        return "controls" if frontier.target == "ATT" else "treated units"
    return "treated units" if frontier.target == "ATT" else "controls"


def _record(frontier: Frontier) -> dict[str, object]:
    return {"metric": frontier.metric, "estimand": frontier.target, "table": frontier.table}
