"""What each kind of result says, whatever the medium. `reporting.blocks` shows how to add one."""

from importlib import import_module

from matchwise.errors import MatchwiseError
from matchwise.reporting.blocks import View

# The result's class name, and its view as "module.function" within this package.
VIEWS = {
    "Design": "design.view",
    "Effect": "effect.view",
    "Effects": "effect.several_view",
    "Balance": "balance.view",
    "Savings": "savings.view",
    "Comparison": "compare.view",
    "Frontier": "frontier.view",
    "FrontierEffects": "frontier.effects_view",
    "ModelDependence": "model_dependence.view",
    "FeasibleSplit": "feasible.view",
    "MatchingStudy": "matching_study.view",
    "LalondeStudy": "lalonde.view",
    "EventImpacts": "events.view",
}


def view_of(result: object) -> View:
    if isinstance(result, View):
        return result
    for kind in type(result).__mro__:
        if kind.__name__ in VIEWS:
            module, function = VIEWS[kind.__name__].split(".")
            view: View = getattr(import_module(f"{__name__}.{module}"), function)(result)
            return view
    raise MatchwiseError(
        f"A {type(result).__name__} is not a result that matchwise can show. "
        "Pass what match, estimate, balance, compare, frontier, savings or events returned."
    )
