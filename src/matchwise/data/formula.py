"""The formula language: terms that give covariates."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from matchwise.arrays import Bools
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import MOST_COLUMNS, Covariates, Variable, name_list
from matchwise.data.expression import Expression, carets_as_powers
from matchwise.data.gaps import indicator
from matchwise.errors import MatchwiseError
from matchwise.io.frames import column_names

_LONGEST_FORMULA = 20_000
_MOST_CROSSINGS = 10
_HIGH_POWER = r"\*\*([4-9]|\d\d)"


def factors_of(wanted: str | Sequence[str], columns: Sequence[str]) -> list[str]:
    """The expressions that a list of ``columns``, or a formula on them, is made of."""
    if not isinstance(wanted, str) or wanted in columns:
        return [f"Q({name!r})" for name in name_list(wanted, "covariates")]
    factors = [factor for term in _terms(wanted) for factor in term.factors]
    return [
        f"Q({factor.expr!r})" if factor.eval_method.value == "lookup" else factor.expr
        for factor in factors
    ]


def read_covariates(
    wanted: str | Sequence[str], columns: ColumnReader, marks_gaps: bool = False
) -> Covariates:
    """Read a list of columns, or a formula's right side, with a reader that has read no other.

    With ``marks_gaps``, interactions also have terms for the units that lack one of their factors.
    """
    variables = []
    if isinstance(wanted, str) and wanted not in column_names(columns.data):
        for term in _terms(wanted):
            variables += _term_variables(term, columns, marks_gaps)
    else:
        for name in name_list(wanted, "covariates"):
            variables += columns.variables(name, "covariate")
    if not variables:
        raise MatchwiseError("No covariates were given. List the columns to match on.")
    distinct = {variable.key: variable for variable in variables}
    findings = {finding.message: finding for finding in columns.findings}
    return Covariates(tuple(distinct.values()), columns.names_read, tuple(findings.values()))


def _terms(formula: str) -> list[Any]:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        spelled_out = _with_powers_as_terms(formula)
        _require_few_terms(spelled_out)
        parsed = Formula(spelled_out, _ordering="none")
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        raise MatchwiseError(
            f"Cannot read the formula {formula!r}: {str(error).splitlines()[0]} "
            "Write it like 'age + I(age**2) + C(region)', with `backticks` round names that hold "
            "spaces, or pass a list of column names."
        ) from error
    if not isinstance(parsed, SimpleFormula):
        raise MatchwiseError(
            f"Give only the right side of the formula {formula!r}, as in 'age + C(region)'."
        )
    return list(parsed)


def _with_powers_as_terms(formula: str) -> str:
    """Write ``age^2`` as ``I(age**2)``.

    To the parser, a power crosses terms with each other, as in ``(a + b)^2``. One term crossed with
    itself is that term, so the square would vanish.
    """
    from formulaic.parser.algos.tokenize import tokenize

    text = carets_as_powers(formula)
    tokens = list(tokenize(text))
    if not any(token.kind.value == "operator" and "**" in token.token for token in tokens):
        return text
    # What has been written so far, within each bracket that is still open.
    brackets: list[list[str]] = [[]]
    remaining = iter(tokens)
    for token in remaining:
        written = brackets[-1]
        kind = token.kind.value
        if kind == "context" and token.token == "(":
            brackets.append([])
        elif kind == "context" and token.token == ")" and len(brackets) > 1:
            brackets.pop()
            brackets[-1].append(f"({' '.join(written)})")
        elif kind == "operator" and token.token.startswith("**") and written:
            exponent = next(remaining, None)
            if exponent is None or exponent.kind.value != "value":
                raise ValueError("A power needs a number after it.")
            power = f"{written[-1]}{token.token}{exponent.token}"
            written[-1] = power if _is_sum_of_terms(written[-1]) else f"I({power})"
        else:
            written.append(_spelling(token.token, kind))
    return " ( ".join(" ".join(written) for written in brackets)


def _spelling(token: str, kind: str) -> str:
    """A token with the quotes or braces that reading it took off."""
    if kind == "name" and not token.isidentifier():
        return f"`{token}`"
    return f"{{{token}}}" if kind == "python" and not _is_call(token) else token


def _is_call(code: str) -> bool:
    """Whether the text is one function's name and its bracketed arguments."""
    outermost = code
    while re.search(r"\([^()]*\)", outermost):
        outermost = re.sub(r"\([^()]*\)", "\0", outermost)
    return re.fullmatch(r"[\w.]+\0", outermost) is not None


def _is_sum_of_terms(base: str) -> bool:
    """True of ``(a + b)``, and false of ``a``, ``log(a + b)`` and ``(a + 1)``."""
    from formulaic.parser.algos.tokenize import tokenize

    tokens = list(tokenize(base))
    has_number = any(token.kind.value == "value" for token in tokens)
    is_sum = any(token.token == "+" for token in tokens)
    name_count = sum(token.kind.value in ("name", "python") for token in tokens)
    if is_sum and has_number and name_count > 1:
        raise MatchwiseError(
            f"A power of {base} could mean arithmetic or interactions. Put arithmetic inside "
            "I(), or take the number out of the brackets."
        )
    return is_sum and not has_number


def _require_few_terms(formula: str) -> None:
    """Each product of sums doubles the terms, and the parser would list them all."""
    from formulaic.parser.algos.tokenize import tokenize

    # Whatever a name or a call such as I((x - 1)**4) holds, it is one factor.
    outside_calls = "".join(
        "f" if token.kind.value in ("name", "python") else token.token
        for token in tokenize(formula)
    )
    summands = re.split(r"(?<=\w)\+(?=\w)", outside_calls)
    crossings = max(summand.count("*") for summand in summands)
    is_long = len(formula) > _LONGEST_FORMULA
    if is_long or crossings > _MOST_CROSSINGS or re.search(_HIGH_POWER, outside_calls):
        raise MatchwiseError("The formula has too many terms. List the ones that you need.")


def _term_variables(term: Any, columns: ColumnReader, marks_gaps: bool) -> list[Variable]:
    factors = []
    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            factors.append(columns.variables(factor.expr, "covariate"))
        elif factor.eval_method.value == "python":
            factors.append(Expression(factor.expr, columns, "covariate").variables())
    if len(factors) > 1 and marks_gaps:
        return _products_with_gaps(factors, columns.ignored)
    if len(factors) > 1:
        return _products(factors)
    # The intercept has no factor left.
    return factors[0] if factors else []


def _products_with_gaps(factors: list[list[Variable]], ignored: Bools | None) -> list[Variable]:
    """For ``x:z``, also the slope of ``z`` where ``x`` is missing, or its origin would matter."""
    observed = []
    indicators: list[list[Variable]] = []
    for factor in factors:
        first = factor[0]
        gaps = np.isnan(first.values)
        if ignored is not None:
            gaps &= ~ignored
        if not gaps.any():
            observed.append(factor)
            indicators.append([])
        elif first.kind == "category":
            observed.append([first.completed()])
            indicators.append([])
        else:
            observed.append(factor)
            indicators.append([indicator([first.name], gaps)])
    choices = list(itertools.product(*zip(observed, indicators, strict=True)))
    # The last choice has only indicators, whose product the terms' own indicators already give.
    return [product for chosen in choices[:-1] for product in _products(list(chosen))]


def _products(factors: list[list[Variable]]) -> list[Variable]:
    parts = [
        [part for variable in factor for part in variable.expanded(every_level=True)]
        for factor in factors
    ]
    if math.prod(map(len, parts)) > MOST_COLUMNS:
        term = ":".join(factor[0].name for factor in factors)
        raise MatchwiseError(f"The term {term!r} has over {MOST_COLUMNS:,} columns. Simplify it.")
    products = []
    for chosen in itertools.product(*parts):
        name = ":".join(part.name for part in chosen)
        values = np.array([part.values for part in chosen])
        with np.errstate(invalid="ignore"):
            product = values.prod(axis=0)
        # Infinity times zero is NaN, which would pass for a gap.
        product[np.isinf(values).any(axis=0)] = np.inf
        products.append(Variable(name, product))
    return products
