"""Arithmetic and conditions on columns. Only listed operations run, so no expression is code.

A condition gives 1, 0, or NaN where a missing value leaves its answer open.
"""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import Variable, category, find_level
from matchwise.errors import MatchwiseError
from matchwise.io import parsing
from matchwise.io.frames import listing

_HIGHEST_DEGREE = 20
_QUOTED = r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_UNREADABLE = (SyntaxError, ValueError, RecursionError, OverflowError, MemoryError)
Result = TypeVar("Result")
Comparator = Callable[[Any, Any], Any]
_COMPARATORS: dict[type, Comparator] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _finite_or_missing(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _center(values: Floats) -> Floats:
    return values - np.nanmean(_finite_or_missing(values))


def _scale(values: Floats) -> Floats:
    return _center(values) / np.nanstd(_finite_or_missing(values), ddof=1)


# By name and number of arguments.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    ("I", 1): np.positive,
    ("center", 1): _center,
    ("scale", 1): _scale,
    ("log", 1): np.log,
    ("log1p", 1): np.log1p,
    ("log2", 1): np.log2,
    ("log10", 1): np.log10,
    ("exp", 1): np.exp,
    ("sqrt", 1): np.sqrt,
    ("abs", 1): np.abs,
    ("square", 1): np.square,
    ("arcsinh", 1): np.arcsinh,
    ("floor", 1): np.floor,
    ("minimum", 2): np.minimum,
    ("maximum", 2): np.maximum,
}


def carets_as_powers(text: str) -> str:
    """Write R's and Stata's ``x^2`` as ``x**2``, leaving quoted text alone."""
    return re.sub(rf"({_QUOTED})|\^", lambda found: found[1] or "**", text)


class Names(NamedTuple):
    columns: list[str]
    functions: list[str]


def names_in(text: str) -> Names:
    """What an expression reads and calls. Nothing if it is faulty, which computing it explains."""
    names = Names([], [])
    try:
        waiting: list[ast.AST] = [_parsed(text)]
    except _UNREADABLE:
        return names
    while waiting:
        node = waiting.pop(0)
        if isinstance(node, ast.expr) and (name := _column_name(node)) is not None:
            names.columns.append(name)
        elif isinstance(node, ast.Call):
            names.functions.append(ast.unparse(node.func).removeprefix("np."))
            waiting += node.args
        else:
            waiting += ast.iter_child_nodes(node)
    return names


def _parsed(text: str) -> ast.expr:
    source = re.sub(_QUOTED, _backticks_as_call, carets_as_powers(text))
    return ast.parse(source.strip(), mode="eval").body


class Expression:
    """Text such as ``log(income)`` or ``age >= 18 and region in ['north', 'east']``.

    ``role`` is what messages call its columns.
    """

    def __init__(self, text: str, columns: ColumnReader, role: str) -> None:
        self.text = text
        self.columns = columns
        self.role = role
        # The rows for which a step, such as log(-1), had no answer although its input was there.
        self._is_undefined = np.zeros(len(columns.data), bool)

    def variables(self) -> list[Variable]:
        """The expression as a factor of a term. It is infinite, not missing, where undefined."""
        return [self._marking_undefined(each) for each in self._evaluate(self._variables)]

    def condition(self) -> Floats:
        """For each row 1 if it holds, 0 if it does not, and NaN if that is unknown."""
        return self._one_for_each_row(self._evaluate(self._truth))

    def _marking_undefined(self, variable: Variable) -> Variable:
        if variable.kind == "category" or not self._is_undefined.any():
            return variable
        is_undefined = self._is_undefined & np.isnan(variable.values)
        return replace(variable, values=np.where(is_undefined, np.inf, variable.values))

    def _evaluate(self, compute: Callable[[ast.expr], Result]) -> Result:
        try:
            with np.errstate(all="ignore"):
                return compute(_parsed(self.text))
        except _UNREADABLE as error:
            raise self._unsupported() from error

    def _variables(self, node: ast.expr) -> list[Variable]:
        match node:
            case ast.Call(ast.Name("C" | "factor"), [inner], []):
                return [category(self._series(inner))]
            case ast.Call(ast.Name("poly"), [inner, ast.Constant(int(degree))], []) if (
                1 <= degree <= _HIGHEST_DEGREE
            ):
                scaled = _scale(self._one_for_each_row(self._numbers(inner)))
                powers = range(1, degree + 1)
                return [Variable(f"{self.text}[{power}]", scaled**power) for power in powers]
        name = _column_name(node)
        if name is not None:
            return self.columns.variables(name, self.role)
        return [Variable(self.text, self._one_for_each_row(self._numbers(node)))]

    def _series(self, node: ast.expr) -> pl.Series:
        """A column as it stands, or computed numbers."""
        name = _column_name(node)
        if name is not None:
            return self.columns.series(name, self.role)
        return pl.Series(self.text, self._one_for_each_row(self._numbers(node)))

    def _numbers(self, node: ast.expr) -> Floats:
        name = _column_name(node)
        if name is not None:
            return self._amounts(name)
        match node:
            case ast.Constant(int(number) | float(number)):
                return np.asarray(float(number))
            case ast.Compare():
                return self._comparisons(node)
            case ast.BoolOp(ast.And(), operands):
                return reduce(_both, map(self._truth, operands))
            case ast.BoolOp(ast.Or(), operands):
                return reduce(_either, map(self._truth, operands))
            case ast.BinOp(left, ast.BitAnd(), right):
                return _both(self._truth(left), self._truth(right))
            case ast.BinOp(left, ast.BitOr(), right):
                return _either(self._truth(left), self._truth(right))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return 1 - self._truth(operand)
            case ast.UnaryOp(sign, operand):
                return self._apply(_ARITHMETIC.get(type(sign)), [operand])
            case ast.BinOp(left, operation, right):
                return self._apply(_ARITHMETIC.get(type(operation)), [left, right])
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []):
                return self._apply(_FUNCTIONS.get((name, len(arguments))), arguments)
        raise self._unsupported()

    def _amounts(self, name: str) -> Floats:
        variable = self.columns.variable(name, self.role)
        if variable.kind == "category":
            raise MatchwiseError(
                f"{self.text!r} computes with {variable.name!r}, which holds categories. Compare "
                f"it with one of its levels, such as {listing(variable.levels, 3)}, in quotes; "
                f"or, among covariates, write C({variable.name})."
            )
        return variable.values

    def _truth(self, node: ast.expr) -> Floats:
        values = self._numbers(node)
        if not ((values == 0) | (values == 1) | np.isnan(values)).all():
            raise MatchwiseError(
                f"In {self.text!r}, {ast.unparse(node)!r} is not just true or false. "
                "Compare it with something, as in 'visits >= 1'."
            )
        return values

    def _apply(self, function: Callable[..., Any] | None, arguments: list[ast.expr]) -> Floats:
        if function is None:
            raise self._unsupported()
        given = [self._numbers(argument) for argument in arguments]
        is_missing = reduce(np.logical_or, map(np.isnan, given))
        result = np.where(is_missing, np.nan, function(*given))
        self._is_undefined |= np.isnan(result) & ~is_missing
        return result

    def _comparisons(self, node: ast.Compare) -> Floats:
        """One comparison, or a chain such as ``18 <= age < 65``."""
        sides = [node.left, *node.comparators]
        for side in sides:
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                raise MatchwiseError(
                    f"In {self.text!r}, & and | would apply before the comparisons. "
                    "Write 'and' and 'or', or put each comparison in brackets."
                )
        return reduce(_both, map(self._comparison, sides, node.ops, sides[1:]))

    def _comparison(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Floats:
        match relation, right:
            case ast.In(), ast.List(items) | ast.Tuple(items) | ast.Set(items) if items:
                return reduce(_either, (self._comparison(left, ast.Eq(), item) for item in items))
            case ast.NotIn(), _:
                return 1 - self._comparison(left, ast.In(), right)
            case ast.Is(), ast.Constant(None):
                return self._is_missing(left)
            case ast.IsNot(), _:
                return 1 - self._comparison(left, ast.Is(), right)
        compare = _COMPARATORS.get(type(relation))
        if compare is None:
            raise self._unsupported()
        left_name = _column_name(left)
        right_name = _column_name(right)
        for name, other in ((left_name, right), (right_name, left)):
            if name is not None:
                self._refuse_unquoted_date(name, other)
        if left_name is not None and right_name is not None:
            return self._compare_columns(left_name, compare, right_name)
        if left_name is not None and _literal(right) is not None:
            return self._compare_with_value(left_name, compare, _literal(right))
        if right_name is not None and _literal(left) is not None:
            return self._compare_with_value(right_name, _mirrored(compare), _literal(left))
        return self._apply(compare, [left, right])

    def _refuse_unquoted_date(self, name: str, other: ast.expr) -> None:
        """Without quotes, 2020-11-15 is a subtraction."""
        parts = list(ast.walk(other))
        if any(isinstance(part, ast.Name) for part in parts) or isinstance(_literal(other), str):
            return
        if _holds_dates(self.columns.series(name, self.role)):
            raise MatchwiseError(
                f"In {self.text!r}, {name!r} holds dates. "
                "Compare it with a date in quotes, as in '2020-01-31'."
            )

    def _is_missing(self, node: ast.expr) -> Floats:
        name = _column_name(node)
        if name is None:
            return np.isnan(self._numbers(node)).astype(float)
        return np.isnan(self.columns.variable(name, self.role).values).astype(float)

    def _compare_columns(self, first: str, compare: Comparator, second: str) -> Floats:
        names = (first, second)
        left, right = (self.columns.series(name, self.role) for name in names)
        if left.dtype.is_integer() and right.dtype.is_integer():
            return _as_floats(compare(left.cast(pl.Int128), right.cast(pl.Int128)))
        variables = [self.columns.variable(name, self.role) for name in names]
        if compare in (operator.eq, operator.ne) and all(v.kind == "category" for v in variables):
            return _as_floats(compare(*map(_level_names, variables)))
        return self._apply(compare, [ast.Name(name) for name in names])

    def _compare_with_value(self, name: str, compare: Comparator, value: Any) -> Floats:
        series = self.columns.series(name, self.role)
        if isinstance(value, str):
            if _holds_dates(series):
                return self._compare_with_date(parsing.as_datetimes(series), compare, value)
            return self._compare_with_level(category(series), compare, value)
        if isinstance(value, bool) and not series.dtype.is_numeric():
            series = parsing.as_flags(series)
        if series.dtype.is_temporal():
            return self._apply(compare, [ast.Name(name), ast.Constant(value)])
        numbers = parsing.as_numbers(series)
        if numbers.dtype.is_integer() and isinstance(value, int) and abs(value) < 2**127:
            return _as_floats(compare(numbers.cast(pl.Int128), pl.Series([value], dtype=pl.Int128)))
        # The value is rounded as the column's were, so that a stored 2.1 equals 2.1.
        dtype = numbers.dtype if numbers.dtype.is_float() else pl.Float64
        bound = pl.Series([float(value)]).cast(dtype)
        return _as_floats(compare(numbers.cast(dtype).fill_nan(None), bound))

    def _compare_with_level(self, variable: Variable, compare: Comparator, level: str) -> Floats:
        if compare not in (operator.eq, operator.ne):
            raise MatchwiseError(
                f"In {self.text!r}, {level!r} is text, which has no order. Use ==, != or in; "
                "or, for a number, leave out the quotes."
            )
        code = find_level(variable.levels, level)
        if code is None:
            raise MatchwiseError(
                f"In {self.text!r}, column {variable.name!r} has no level {level!r}. "
                f"Its levels are {listing(variable.levels, 20)}."
            )
        return np.where(np.isnan(variable.values), np.nan, compare(variable.values, code))

    def _compare_with_date(self, times: pl.Series, compare: Comparator, text: str) -> Floats:
        """A day is compared with whole days. Without an offset, the column's own clock applies."""
        try:
            moment = datetime.fromisoformat(text)
        except ValueError as error:
            raise MatchwiseError(
                f"In {self.text!r}, {text!r} is not a date. Write it as '2020-01-31', or as "
                "'2020-01-31 14:30'."
            ) from error
        if len(text) <= len("2020-01-31"):
            return _as_floats(compare(times.dt.date(), moment.date()))
        if moment.tzinfo is None:
            return _as_floats(compare(times.dt.replace_time_zone(None), moment))
        if getattr(times.dtype, "time_zone", None) is None:
            raise MatchwiseError(
                f"In {self.text!r}, {times.name!r} has no time zone. Leave out the offset."
            )
        return _as_floats(compare(times.dt.epoch("us"), round(moment.timestamp() * 1e6)))

    def _one_for_each_row(self, values: Floats) -> Floats:
        if values.ndim == 0:
            raise MatchwiseError(f"{self.text!r} uses no column. Name one, or remove it.")
        return values

    def _unsupported(self) -> MatchwiseError:
        functions = ", ".join(["C", "poly(x, degree)", *(name for name, _ in _FUNCTIONS)])
        return MatchwiseError(
            f"Cannot compute {self.text!r}. An expression may use arithmetic, comparisons (==, !=, "
            f"<, <=, in [...], is None), and, or, not, and {functions}. Put `backticks` round "
            "names that hold spaces. For anything else, add a column to the data."
        )


def _both(left: Floats, right: Floats) -> Floats:
    """One false side settles it, even if the other is unknown."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _either(left: Floats, right: Floats) -> Floats:
    return 1 - _both(1 - left, 1 - right)


def _mirrored(compare: Comparator) -> Comparator:
    """The comparison that says the same with its sides swapped."""
    opposites: dict[Comparator, Comparator] = {
        operator.lt: operator.gt,
        operator.le: operator.ge,
        operator.gt: operator.lt,
        operator.ge: operator.le,
    }
    return opposites.get(compare, compare)


def _holds_dates(series: pl.Series) -> bool:
    return series.dtype in (pl.Date, pl.Datetime) or parsing.looks_like(series) == "dates"


def _as_floats(truth: pl.Series) -> Floats:
    return truth.cast(pl.Float64).to_numpy()


def _level_names(variable: Variable) -> pl.Series:
    codes = pl.Series(variable.values, nan_to_null=True).cast(pl.Int64)
    return pl.Series(variable.levels, dtype=pl.String).gather(codes)


def _backticks_as_call(quoted: re.Match[str]) -> str:
    text = quoted[0]
    return f"Q({text[1:-1]!r})" if text.startswith("`") else text


def _column_name(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
        case ast.Attribute(ast.Name() | ast.Attribute()):
            # R's names hold dots, as in years.of.school.
            return ast.unparse(node)
    return None


def _literal(node: ast.expr) -> str | float | None:
    match node:
        case ast.Constant(str(value) | int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return -value
    return None
