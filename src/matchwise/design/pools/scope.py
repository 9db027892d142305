"""Whether a study leaves its pool in the files, and which studies can."""

from collections.abc import Mapping
from typing import Any

from matchwise.data.expression import names_in
from matchwise.data.formula import factors_of
from matchwise.design.matching.nearest import Nearest
from matchwise.design.method import Method
from matchwise.design.pools.opening import Files
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.exact import Exact
from matchwise.design.strata.subclass import Subclass
from matchwise.design.weighting.entropy import Entropy
from matchwise.distances.supplied import DistanceMatrix
from matchwise.errors import MatchwiseError
from matchwise.options import require_flag
from matchwise.runtime import memory

# Files with more values than this are left where they are, if the study allows it.
MOST_CELLS_READ_WHOLE = 100_000_000
_BYTES_PER_CELL = 24
_FUNCTIONS_OF_ALL_ROWS = {"center", "scale", "poly"}


def stays_in_files(files: Files, method: Method, options: Mapping[str, Any]) -> bool:
    """Decide by the ``options`` of `match`, and by size. Refuse what can be done in neither way."""
    in_memory = options["in_memory"]
    has_client = options["client"] is not None
    if in_memory is not None:
        require_flag("in_memory", in_memory)
    if in_memory and has_client:
        raise MatchwiseError("in_memory=True works on this machine alone. Remove it, or client=.")
    if in_memory:
        return False
    is_asked_for = in_memory is False or has_client
    cells = 0.0 if is_asked_for else files.cell_count()
    if not is_asked_for and cells <= MOST_CELLS_READ_WHOLE:
        return False
    obstacle = _obstacle(files, method, options)
    if obstacle is None:
        return True
    subject, remedy = obstacle
    if is_asked_for:
        option = "client=" if has_client else "in_memory=False"
        raise MatchwiseError(
            f"{subject} needs the whole pool in memory. {remedy} Or leave out {option}."
        )
    memory.require(_BYTES_PER_CELL * cells, f"{subject} must hold the whole pool, which", remedy)
    return False


def has_free_reuse(method: Method) -> bool:
    """Whether it is the plain search, in which no target's matches depend on another's."""
    return type(method) is Nearest and not method.is_greedy


def _obstacle(files: Files, method: Method, options: Mapping[str, Any]) -> tuple[str, str] | None:
    """What needs every unit at once, and what to do instead."""
    if options["estimand"] != "ATT":
        return f"The {options['estimand']}", "Estimate the ATT, or match a sample of the rows."
    if options["trim"] is not None:
        return "trim=", "Use a caliper on the score instead."
    if options["imputation"] is not None:
        return "imputation=", "Match each imputation's files by themselves."
    if options["whole_clusters"]:
        return "whole_clusters=True", "Match a table with one row for each cluster."
    if options["missing"] == "indicator":
        return "missing='indicator'", "Save filled columns and indicators, or use missing='drop'."
    for model in method.score_models:
        is_column = isinstance(model.scores, str)
        is_regression = model.scores is None and model.model in ("logit", "probit")
        if not (is_column or is_regression):
            remedy = "Use a logit or probit, or save the scores as a column and name it in scores=."
            return f"The {model.description}", remedy
    if isinstance(method.chosen_distance, DistanceMatrix):
        return "A DistanceMatrix", "Use a distance that is computed from the covariates."
    return _function_of_all_rows(files, method, options) or _method_obstacle(method)


def _function_of_all_rows(
    files: Files, method: Method, options: Mapping[str, Any]
) -> tuple[str, str] | None:
    formulas = [options["covariates"], *(model.covariates for model in method.score_models)]
    texts = [options["treatment"], files.where]
    for formula in formulas:
        if isinstance(formula, str) and "(" in formula:
            texts += factors_of(formula, files.first_rows().columns)
    for text in texts:
        called = _FUNCTIONS_OF_ALL_ROWS.intersection(names_in(str(text)).functions)
        if called:
            return f"{min(called)}()", "Write its terms out, as in age + I(age**2)."
    return None


def _method_obstacle(method: Method) -> tuple[str, str] | None:
    if isinstance(method, Subclass) and method.blocks == "adaptive":
        return "Subclass with adaptive blocks", "Give it blocks= and exact=, or use Coarsened."
    if has_free_reuse(method) or isinstance(method, Coarsened | Exact | Entropy):
        return None
    if method.exact_columns:
        return None
    others = "use Nearest with replacement, Coarsened or Entropy."
    subject = method.description[0].upper() + method.description[1:]
    if hasattr(method, "exact"):
        return subject, f"Divide the units into strata that fit, with exact=, or {others}"
    return subject, f"Instead, {others}"
