"""Numbers as a reader wants them."""

import math
from collections.abc import Iterable

MISSING = "–"


def number(value: float | None, digits: int = 4, *, beside: float | None = None) -> str:
    """Write `value` to `digits` significant figures, keeping every digit before the point.

    With `beside`, such as a standard error, use the decimals that suit that number instead, so
    that an estimate and its interval line up.
    """
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    size = abs(beside if beside and math.isfinite(beside) else value)
    if size == 0:
        return "0"
    if size < 1e-6 or abs(value) >= 1e15:
        return f"{value:.{digits - 1}e}" if value else "0"
    decimals = max(0, digits - 1 - math.floor(math.log10(size)))
    return fixed(value, f",.{decimals}f")


def decimals_for(values: Iterable[float | None], digits: int) -> int:
    """The decimals that give the smallest value other than zero so many significant figures."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    return max(0, digits - 1 - math.floor(math.log10(min(sizes, default=1))))


def to_decimals(value: float | None, decimals: int) -> str:
    """Write `value` to a fixed number of decimals, unless that would take too many digits."""
    if value is None or not abs(value) < 1e15 or decimals > 12:
        return number(value)
    return fixed(value, f",.{decimals}f")


def is_year(centre: float | None, spread: float | None) -> bool:
    """Whether numbers look like calendar years, which take no thousands separator."""
    return 1800 <= (centre or 0) <= 2100 and (spread or 0) < 100


def fixed(value: float, specification: str) -> str:
    """Apply a format specification, without the sign of a negative that rounds to zero."""
    text = format(value, specification)
    is_zero = not text.strip("-0.,%")
    return text.removeprefix("-") if is_zero else text


def percentage(share: float) -> str:
    """Write a confidence level with the digits that it has, as in "95%" or "97.5%"."""
    return f"{100 * share:g}%"


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def p_is(p: float) -> str:
    """Write "p = 0.123" or "p < 0.001"."""
    text = p_value(p)
    if text.startswith("<"):
        return f"p < {text.removeprefix('<')}"
    return f"p = {text}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Write "1 unit" or "1,200 units"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
