"""The designs that ``compare`` tries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from matchwise.data.covariates import name_list
from matchwise.data.sample import Sample
from matchwise.design.estimand import Estimand
from matchwise.design.match import checked_method
from matchwise.design.matching.cardinality import Cardinality
from matchwise.design.matching.nearest import Nearest
from matchwise.design.method import Method
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.subclass import Subclass
from matchwise.design.strata.unmatched import Unmatched
from matchwise.design.weighting.entropy import Entropy
from matchwise.distances.caliper import Caliper
from matchwise.distances.propensity import Propensity
from matchwise.errors import MatchwiseError
from matchwise.options import require_choice

Methods = Sequence[Method] | Mapping[str, Method] | None
UNMATCHED = "unmatched"

_CARDINALITY = Cardinality(tolerance=0.05, time_limit=10)
# Quick methods that fail in different ways, and one slow one.
USUAL: dict[str, Method] = {
    UNMATCHED: Unmatched(),
    "mahalanobis": Nearest(),
    "scaled": Nearest(distance="scaled"),
    "mahalanobis-caliper": Nearest(caliper=Caliper(0.2, Propensity(), sd=True)),
    "score": Nearest(distance="propensity"),
    "score-5": Nearest(distance="propensity", neighbors=5),
    "score-pairs": Nearest(distance="propensity", replace=False, caliper=0.2),
    "subclass": Subclass(),
    "coarsened": Coarsened(),
    "entropy": Entropy(),
    "cardinality": _CARDINALITY,
}
USUAL_NAMES: tuple[str, ...] = tuple(USUAL)
# Within these sizes the integer programme takes seconds.
_CARDINALITY_TARGETS = 500
_CARDINALITY_UNITS = 20_000
# With more columns than these, it often runs out of time, and swaps keep more units.
_INTEGER_SOLVER_COLUMNS = 20


def usual_methods(names: str | Sequence[str]) -> dict[str, Method]:
    """The usual designs with these names, and the unmatched data."""
    wanted = name_list(names, "usual")
    for name in wanted:
        require_choice("Each name in usual", name, USUAL)
    return {name: method for name, method in USUAL.items() if name in (UNMATCHED, *wanted)}


def first_choices(
    usual: Mapping[str, Method], sample: Sample, target: Estimand
) -> dict[str, Method]:
    left_out = {"cardinality"} if _can_pair(sample, target) else {"cardinality", "score-pairs"}
    return {name: method for name, method in usual.items() if name not in left_out}


def last_resorts(
    usual: Mapping[str, Method], sample: Sample, target: Estimand
) -> dict[str, Method]:
    """Slower methods, for when no first choice is acceptable."""
    targets = len(sample.arm(target == "ATT"))
    is_small = len(sample) <= _CARDINALITY_UNITS and targets <= _CARDINALITY_TARGETS
    if "cardinality" not in usual or not is_small or not _can_pair(sample, target):
        return {}
    if len(sample.covariates.columns) > _INTEGER_SOLVER_COLUMNS:
        return {"cardinality": replace(_CARDINALITY, solver="swaps")}
    return {"cardinality": _CARDINALITY}


def named_methods(methods: Sequence[Method] | Mapping[str, Method]) -> dict[str, Method]:
    """The user's methods by name, after the unmatched data unless they include it."""
    if not isinstance(methods, Mapping | list | tuple) or not methods:
        raise MatchwiseError(
            "methods should be a list such as [Nearest(), Coarsened()], or a mapping from names to "
            "methods. Leave it out to try the usual ones."
        )
    if isinstance(methods, Mapping):
        named = {str(name): checked_method(method) for name, method in methods.items()}
    else:
        named = {}
        seen = Counter[str]()
        for method in map(checked_method, methods):
            seen[method.name] += 1
            count = seen[method.name]
            named[method.name if count == 1 else f"{method.name} {count}"] = method
    if any(not method.adjusts for method in named.values()):
        return named
    if UNMATCHED in named:
        raise MatchwiseError(f"The name {UNMATCHED!r} is kept for the data as it is. Rename it.")
    return {UNMATCHED: Unmatched(), **named}


def _can_pair(sample: Sample, target: Estimand) -> bool:
    """Whether matching without replacement makes sense."""
    return target != "ATE" and sample.weights is None
