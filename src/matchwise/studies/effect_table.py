"""Several results side by side, as the main table of a paper has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from matchwise.display import Displayable
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.panel.result import EventStudy
from matchwise.energy.efficiency.result import Savings
from matchwise.energy.load_shapes.result import LoadImpacts
from matchwise.energy.response.result import EventImpacts
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like
from matchwise.io.reading import Decision
from matchwise.io.variable_labels import variable_labels
from matchwise.options import require_choice, require_count, require_flag, require_number
from matchwise.studies.energy_specifications import of_events, of_load_impacts, of_savings
from matchwise.studies.specifications import Specification, with_balance

_MOST_DECIMALS = 12
_NUMBERS = ("estimate", "std_error", "lower", "upper", "p_value", "treated", "controls")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectTable(Displayable):
    """Results as columns, and what they estimate as rows. ``matchwise.export`` writes it.

    Parameters
    ----------
    findings
        The results' warnings, each saying which columns it is about.
    """

    specifications: Mapping[str, Specification] = field(repr=False)
    results: Mapping[str, object] = field(repr=False)
    labels: Mapping[str, str]
    uncertainty: str
    stars: bool
    decimals: int | None
    findings: tuple[Finding, ...]
    reading: tuple[Decision, ...]

    @property
    def table(self) -> Frame:
        """The unrounded numbers, with a row for each estimate of each ``column``."""
        rows = [
            {
                "column": name,
                "outcome": entry.outcome,
                "part": entry.part,
                "scale": entry.effect and entry.effect.scale,
                **{number: getattr(entry, number) for number in _NUMBERS},
                "level": column.level,
                "largest_smd": column.largest_smd,
            }
            for name, column in self.specifications.items()
            for entry in column.entries
        ]
        table = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        return like(table, next(iter(self.specifications.values())).data)


def table(
    results: Mapping[str, object] | Sequence[object] | object,
    *,
    uncertainty: Literal["interval", "std_error", "both"] = "interval",
    stars: bool = False,
    decimals: int | None = None,
    labels: Mapping[str, str] | None = None,
) -> EffectTable:
    """Set results side by side, each with its sample sizes, design and worst imbalance.

    Outcomes, subgroups and an event study's horizons become rows. Estimates share a row only if
    they are of the same outcome on the same scale.

    Parameters
    ----------
    results
        What ``estimate``, ``savings``, ``events`` or ``load_impacts`` returned, by the heading of
        each column. Those in a list are headed (1), (2) and so on.
    uncertainty
        What stands under each estimate: its interval, its standard error, or both.
    stars
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    decimals
        How many to show. By default each row has those that its standard errors call for.
    labels
        What to call outcomes, and subgroups such as ``"sex=male"``. A file's own variable labels
        are the default.

    Returns
    -------
    EffectTable
        It prints, and ``matchwise.export`` writes it. Its ``table`` has the unrounded numbers.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.cohort(500)
    >>> matched = mw.match(data, "statin", ["age", "diabetes"])
    >>> weighted = mw.match(data, "statin", ["age", "diabetes"], method=mw.Entropy())
    >>> effects = {"(1)": mw.estimate(matched, "died"), "(2)": mw.estimate(weighted, "died")}
    >>> mw.export(mw.table(effects, labels={"died": "Death"}), "effects.tex").name
    'effects.tex'
    """
    require_choice("uncertainty", uncertainty, ("interval", "std_error", "both"))
    require_flag("stars", stars)
    if decimals is not None:
        require_count("decimals", decimals, 0)
        require_number("decimals", decimals, 0, _MOST_DECIMALS)
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, list | tuple) else [results]
        results = {f"({number})": result for number, result in enumerate(listed, start=1)}
    columns = {str(name): _specification(str(name), result) for name, result in results.items()}
    if not columns or len(columns) < len(results):
        raise MatchwiseError(
            "A table needs results under distinct headings, as in {'(1)': first, '(2)': second}."
        )
    decisions = (decision for column in columns.values() for decision in column.reading)
    reading = tuple({(each.path, each.column, each.message): each for each in decisions}.values())
    return EffectTable(
        specifications=columns,
        results=dict(zip(columns, results.values(), strict=True)),
        labels=variable_labels(reading, labels),
        uncertainty=uncertainty,
        stars=stars,
        decimals=decimals,
        findings=_warnings(columns),
        reading=reading,
    )


def _specification(name: str, result: object) -> Specification:
    match result:
        case Effect() | Effects() | EventStudy():
            return with_balance(result)
        case Savings():
            return of_savings(result)
        case EventImpacts():
            return of_events(result)
        case LoadImpacts():
            return of_load_impacts(result)
    raise MatchwiseError(
        f"Column {name!r} is a {type(result).__name__}, which holds no estimate. Pass what "
        "estimate, savings, events or load_impacts returned."
    )


def _warnings(columns: Mapping[str, Specification]) -> tuple[Finding, ...]:
    warnings: dict[str, Finding] = {}
    names: dict[str, list[str]] = {}
    for name, column in columns.items():
        for finding in column.findings:
            if finding.severity == "warning":
                warnings.setdefault(finding.message, finding)
                names.setdefault(finding.message, []).append(name)
    return tuple(each.about(f"For {', '.join(names[text])}") for text, each in warnings.items())
