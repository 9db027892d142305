"""Choose what Table 1 describes, and gather its numbers."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from matchwise.data.covariates import name_list
from matchwise.design.design import Design
from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.balance.differences import usual_denominator
from matchwise.diagnostics.characteristics.groups import DescribedGroups, PanelGroups
from matchwise.diagnostics.characteristics.summaries import ARMS, Weighted, summary_rows
from matchwise.display import Displayable
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, like, listing
from matchwise.io.reading import Decision
from matchwise.io.variable_labels import variable_labels
from matchwise.options import require_choice

SmdDenominator = Literal["treated", "control", "pooled"]

# The estimand that usually has each denominator.
_TARGETS = {"treated": "ATT", "control": "ATC", "pooled": "ATE"}
_MOST_LEVELS = 500
_STATISTICS = ("count", "percent", "mean", "sd", "median", "q1", "q3")
_SCHEMA = {
    "covariate": pl.String,
    "lag": pl.Int64,
    "level": pl.String,
    "summary": pl.String,
    "stage": pl.String,
    **{f"{name}_{group}": pl.Float64 for group in ARMS for name in _STATISTICS},
    "smd": pl.Float64,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableOne(Displayable):
    """Both groups' characteristics, before and after matching or weighting.

    Parameters
    ----------
    table
        The unrounded numbers, with a row for each ``stage`` of each printed row. Its ``summary``
        is ``"mean"``, ``"median"``, ``"count"`` for yes or no, ``"category"``, ``"level"`` or
        ``"missing"``. Dates count days from 1970.
    sizes
        The distinct ``units`` and their ``effective_size``, by ``group`` and ``stage``. In a panel,
        ``units`` counts a unit once for each cohort, and ``distinct_units`` only once.
    denominator
        Whose standard deviation the differences are divided by.
    imputations
        How many the figures are means over.
    """

    table: Frame
    sizes: Frame
    labels: Mapping[str, str]
    group_labels: Mapping[str, str]
    denominator: str
    imputations: int
    reading: tuple[Decision, ...]
    date_columns: frozenset[str] = field(repr=False)
    design: Design | PanelDesign = field(repr=False)


class WithTableOne(ABC):
    """What the balance of every kind of design has in common."""

    @abstractmethod
    def _described(self) -> tuple[Design | PanelDesign, Sequence[DescribedGroups]]:
        """The design and its groups. With imputations, the first design and the groups of each."""

    def table_one(
        self,
        *,
        columns: str | Sequence[str] | None = None,
        extra: str | Sequence[str] | None = None,
        median: str | Sequence[str] | None = None,
        denominator: SmdDenominator | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> TableOne:
        """Describe both groups before and after, as the first table of a paper does.

        Numbers get a mean (SD), categories and yes/no columns n (%), and gaps a row of their own.
        Under weights or reuse every figure is weighted, and n is scaled so that a group's counts
        add up to its number of distinct units. Over imputations each figure is their mean. In a
        panel each column is as it stood before treatment started, with a row for each lag that was
        matched on.

        Parameters
        ----------
        columns
            The columns to describe, in this order, whether or not they were matched on. By default
            the covariates, any exact columns, and the balance's ``extra`` ones.
        extra
            Further columns, to follow those. They may have gaps.
        median
            The numbers to describe by median [IQR], in place of mean (SD).
        denominator
            Whose standard deviation, before matching, the differences are divided by. By default
            the treated units' for the ATT, the controls' for the ATC, and otherwise the pooled one.
        labels
            What to call a column, a level such as ``"smoking=never"``, and the groups ``"treated"``
            and ``"control"``. A Stata, SPSS, SAS or R file's own labels are the default.

        Returns
        -------
        TableOne
            It prints, and ``matchwise.export`` writes it. Its ``table`` has the unrounded numbers.

        Examples
        --------
        >>> import matchwise as mw
        >>> design = mw.match(mw.datasets.cohort(500), "statin", ["age", "sex", "diabetes"])
        >>> labels = {"age": "Age, years", "treated": "Statin", "control": "No statin"}
        >>> one = mw.balance(design).table_one(labels=labels, median=["age"], extra=["ldl"])
        >>> mw.export(one, "table1.docx").name
        'table1.docx'
        """
        design, imputations = self._described()
        first = imputations[0]
        usual = usual_denominator(design.target if isinstance(design, Design) else "ATT")
        sd_of = usual if denominator is None else denominator
        require_choice("denominator", sd_of, _TARGETS)
        wanted = first.default_columns if columns is None else name_list(columns, "columns")
        names = list(dict.fromkeys(map(first.name_of, [*wanted, *name_list(extra, "extra")])))
        medians = [first.name_of(name) for name in name_list(median, "median")]
        absent = [name for name in medians if name not in names]
        if absent:
            raise MatchwiseError(
                f"median= names {listing(absent)}, which Table 1 does not describe. "
                "Add it with extra=."
            )
        all_labels = variable_labels(design.reading, labels)
        given = labels or {}
        _refuse_misspelt(given, names, first)
        rows: list[dict[str, Any]] = []
        date_columns = set()
        for name in names:
            for copies in zip(
                *(groups.characteristics(name) for groups in imputations), strict=True
            ):
                variable, lag = copies[0]
                _require_describable(name, len(variable.levels), name in medians)
                if variable.kind == "date":
                    date_columns.add(variable.name)
                weighted = [
                    Weighted(copy.variable, groups.stages)
                    for copy, groups in zip(copies, imputations, strict=True)
                ]
                own = summary_rows(weighted, _TARGETS[sd_of], name in medians)
                rows += [{"covariate": variable.name, "lag": lag, **row} for row in own]
        table = pl.DataFrame(rows, _SCHEMA).fill_nan(None)
        return TableOne(
            table=like(
                table.drop("lag") if isinstance(design, Design) else table, first.reader.data
            ),
            sizes=like(_sizes(imputations), first.reader.data),
            labels=all_labels,
            # A label for a covariate called "control" is not one for the group.
            group_labels={
                key: all_labels[key] for key in ARMS if key in given and key not in names
            },
            denominator=sd_of,
            imputations=len(imputations),
            reading=design.reading,
            date_columns=frozenset(date_columns),
            design=design,
        )


def _require_describable(name: str, level_count: int, as_median: bool) -> None:
    if level_count and as_median:
        raise MatchwiseError(
            f"{name!r} is a category, which has no median. Take it out of median=."
        )
    if level_count > _MOST_LEVELS:
        raise MatchwiseError(
            f"{name!r} has {level_count:,} levels, too many for Table 1 (the limit is "
            f"{_MOST_LEVELS:,}). Choose the others with columns=."
        )


def _refuse_misspelt(
    labels: Mapping[str, str], names: Sequence[str], groups: DescribedGroups
) -> None:
    """One set of labels may serve several tables, so only a near miss is an error."""
    unlabelled = [name for name in names if name not in labels]
    for key in map(str, labels):
        is_known = key in (*names, *ARMS) or (groups.reader.has(key) and groups.name_of(key) == key)
        close = difflib.get_close_matches(key.casefold(), unlabelled, n=1, cutoff=0.8)
        if close and not is_known and "=" not in key:
            raise MatchwiseError(
                f"A label is given for {key!r}, which is not a column. Did you mean {close[0]!r}?"
            )


def _sizes(imputations: Sequence[DescribedGroups]) -> pl.DataFrame:
    first = imputations[0]
    rows = []
    for stage in first.stages:
        for group, is_treated in ARMS.items():
            arms = [groups.stages[stage].arm(is_treated) for groups in imputations]
            units = np.mean([arm.size for arm in arms])
            effective_size = np.mean([arm.effective_size for arm in arms])
            row = {"group": group, "stage": stage, "units": units, "effective_size": effective_size}
            if isinstance(first, PanelGroups):
                row["distinct_units"] = len(np.unique(first.units[arms[0].rows]))
            rows.append(row)
    return pl.DataFrame(rows)
