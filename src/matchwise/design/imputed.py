"""A design for each imputation of the same units."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.data.covariates import name_list
from matchwise.data.imputations import Imputations, Label, find_imputations
from matchwise.data.sample import Sample
from matchwise.design.design import Design
from matchwise.design.storage.archive import destination, write_archive
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError, with_rows_named
from matchwise.findings import Finding
from matchwise.io.frames import Frame, column_names, is_pandas, like, listing, to_polars
from matchwise.io.reader import frame_or_files
from matchwise.io.reading import Decision, findings_of
from matchwise.options import require_choice
from matchwise.runtime.progress import listening, tracker

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImputedDesign(Displayable):
    """Units matched within each imputation. ``balance`` and ``estimate`` pool over them.

    Its tables stack those of the imputations, and say which one each row comes from.

    Parameters
    ----------
    designs
        The ordinary design of each imputation, by its number.
    column
        The column that tells the imputations apart.
    rows
        Where each imputation's rows stood in the data.
    """

    designs: Mapping[Label, Design]
    column: str
    rows: Mapping[Label, Ints]

    @property
    def first(self) -> Design:
        """The first imputation's design, whose settings and units they all share."""
        return next(iter(self.designs.values()))

    @property
    def estimand(self) -> str:
        """The feasible one, if any imputation leaves a target without a match."""
        return min(self.designs.values(), key=lambda design: design.targets_kept).estimand

    @property
    def targets_kept(self) -> int:
        """The mean over imputations, rounded down."""
        return sum(design.targets_kept for design in self.designs.values()) // len(self.designs)

    @property
    def targets_total(self) -> int:
        """How many units the estimand asked for."""
        return self.first.targets_total

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return distinct_decisions([design.reading for design in self.designs.values()])

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return findings_across({label: each.findings for label, each in self.designs.items()})

    @cached_property
    def ids(self) -> pl.Series | None:
        """The id in each row of the data; None if units have no ids."""
        parts = [design.sample.labels.ids for design in self.designs.values()]
        ids = [part for part in parts if part is not None]
        if not ids:
            return None
        rows = np.concatenate(list(self.rows.values()))
        places = pl.repeat(None, int(rows.max()) + 1, dtype=pl.Int64, eager=True)
        return pl.concat(ids).gather(places.scatter(rows, np.arange(len(rows))))

    @property
    def pairs(self) -> Frame:
        """Who matched whom in each ``imputation``."""
        return stacked(self.each(lambda design: design.pairs))

    @property
    def dropped(self) -> Frame:
        """Units excluded or left without a match in each ``imputation``."""
        return stacked(self.each(lambda design: design.dropped))

    def matched(self) -> Frame:
        """The rows in use in each imputation, with their weights. Sets are numbered within each.

        Returns
        -------
        DataFrame
            The long data's rows whose weight is not zero.

        Examples
        --------
        >>> import matchwise as mw
        >>> import polars as pl
        >>> data = mw.datasets.lalonde("nsw").with_row_index("id")
        >>> long = pl.concat(data.with_columns(m=m, age=pl.col("age") + m) for m in (1, 2))
        >>> design = mw.match(long, "treat", ["age"], id="id", imputation="m")
        >>> design.matched().filter(treat=1)["m"].value_counts(sort=True)["count"].to_list()
        [185, 185]
        """
        return _concatenated([design.matched() for design in self.designs.values()])

    def with_data(self, later: Frame) -> "ImputedDesign":
        """Join columns that were measured or corrected after matching.

        Parameters
        ----------
        later
            As for an ordinary design. If it has the imputation column, each imputation gets its
            own rows, and so its own imputed outcomes.

        Returns
        -------
        ImputedDesign
            The same design, with more columns.

        Examples
        --------
        >>> import matchwise as mw
        >>> import polars as pl
        >>> data = mw.datasets.lalonde("nsw").with_row_index("id")
        >>> long = pl.concat(data.with_columns(m=m, age=pl.col("age") + m) for m in (1, 2))
        >>> design = mw.match(long.drop("re78"), "treat", ["age"], id="id", imputation="m")
        >>> "re78" in design.with_data(data.select("id", "re78")).matched().columns
        True
        """
        later = frame_or_files(later)
        tables = dict.fromkeys(self.designs, later)
        if self.column.casefold() in map(str.casefold, column_names(later)):
            id_columns = name_list(self.first.arguments.get("id"), "id")
            imputations = find_imputations(later, self.column, id_columns)
            absent = [label for label in self.designs if label not in imputations.rows]
            if absent:
                raise MatchwiseError(
                    f"The later data has no rows in which {self.column!r} is {listing(absent)}. "
                    "Give it every imputation, or one row for each unit and no such column."
                )
            tables = {label: imputations.table(label) for label in self.designs}
        joined = in_each(self.rows, lambda label: self.designs[label].with_data(tables[label]))
        return replace(self, designs=joined)

    def plot(
        self,
        kind: Literal["flow"] = "flow",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the flow diagram of who was kept in the first imputation."""
        require_choice("kind", kind, ("flow",))
        return draw("flow.of_design", self, labels, ax)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write every imputation's design to one file, which ``matchwise.load`` opens.

        Parameters
        ----------
        path
            Its name ends in ``.mw``.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import matchwise as mw
        >>> import polars as pl
        >>> data = mw.datasets.lalonde("nsw").with_row_index("id")
        >>> long = pl.concat(data.with_columns(m=m, age=pl.col("age") + m) for m in (1, 2))
        >>> path = mw.match(long, "treat", ["age"], id="id", imputation="m").save("design.mw")
        >>> list(mw.load(path).designs)
        [1, 2]
        """
        file = destination(path, self.reading)
        records = []
        tables: dict[str, pl.DataFrame] = {}
        for position, (label, design) in enumerate(self.designs.items()):
            record, own_tables = design.contents()
            records.append({"label": label, **record})
            own_tables["places"] = pl.DataFrame({"row": self.rows[label]})
            tables |= {f"{position}/{name}": table for name, table in own_tables.items()}
        write_archive(file, {"imputation_column": self.column, "imputations": records}, tables)
        return file

    def each(self, work: Callable[[Design], Result]) -> dict[Label, Result]:
        """What ``work`` gives for the design of each imputation."""
        return in_each(self.rows, lambda label: work(self.designs[label]))

    def refusal(self, job: str) -> MatchwiseError:
        label = next(iter(self.designs))
        return MatchwiseError(
            f"{job} cannot pool imputations. Apply it to one of them: in Python, to "
            f"design.designs[{label!r}]."
        )


AnyDesign = Design | ImputedDesign


def first_design(design: AnyDesign) -> Design:
    """A design to ask about settings and columns, which are the same in every imputation."""
    return design.first if isinstance(design, ImputedDesign) else design


def match_imputations(
    imputations: Imputations, read: Callable[[Frame], Sample], match: Callable[[Sample], Design]
) -> ImputedDesign:
    """Read and check every imputation before any is matched."""

    def sample_of(label: Label) -> Sample:
        sample = read(imputations.table(label))
        return replace(
            sample,
            arguments={**sample.arguments, "imputation": imputations.column},
            reading=(*sample.reading, *imputations.decisions),
            findings=(*findings_of(imputations.decisions, ()), *sample.findings),
        )

    samples = in_each(imputations.rows, sample_of)
    _require_same_units(samples)
    designs = in_each(imputations.rows, lambda label: match(samples[label]))
    return ImputedDesign(designs=designs, column=imputations.column, rows=imputations.rows)


def in_each(rows: Mapping[Label, Ints], work: Callable[[Label], Result]) -> dict[Label, Result]:
    """Do ``work`` for each imputation. A refusal names it, and counts rows as the data does."""
    results = {}
    advance = tracker("Going through the imputations")
    for label, own_rows in rows.items():
        try:
            with listening(None):
                results[label] = work(label)
        except MatchwiseError as error:
            message = _with_original_rows(str(error), own_rows)
            raise MatchwiseError(f"In imputation {label!r}: {message}") from error
        advance(len(results) / len(rows))
    return results


def findings_across(findings: Mapping[Label, Sequence[Finding]]) -> tuple[Finding, ...]:
    """Each kind of remark once. Unless all imputations make the same, it says which one did."""
    kinds: dict[tuple[Any, ...], dict[Label, Finding]] = {}
    for label, own in findings.items():
        seen = Counter[tuple[str, str]]()
        for finding in own:
            kind = (finding.code, str(finding.data.get("column")))
            seen[kind] += 1
            kinds.setdefault((*kind, seen[kind]), {})[label] = finding
    merged = []
    for by_label in kinds.values():
        label, finding = next(iter(by_label.items()))
        is_in_all = len(by_label) == len(findings)
        if is_in_all and all(each.message == finding.message for each in by_label.values()):
            merged.append(finding)
            continue
        subject = f"In imputation {label!r}"
        if is_in_all:
            subject += ", and similarly in the others"
        elif len(by_label) > 1:
            subject += f", and similarly in {len(by_label) - 1:,} more of the {len(findings):,}"
        merged.append(finding.about(subject))
    return tuple(merged)


def distinct_decisions(readings: Sequence[Sequence[Decision]]) -> tuple[Decision, ...]:
    decisions = [decision for reading in readings for decision in reading]
    return tuple({(each.source, each.column, each.message): each for each in decisions}.values())


def stacked(tables: Mapping[Label, Frame]) -> Frame:
    """The imputations' tables as one, led by the column ``imputation``."""
    labelled = [
        to_polars(table).select(pl.lit(label).alias("imputation"), pl.all())
        for label, table in tables.items()
    ]
    return like(pl.concat(labelled, how="diagonal_relaxed"), next(iter(tables.values())))


def _concatenated(tables: Sequence[Frame]) -> Frame:
    if not is_pandas(tables[0]):
        return pl.concat(tables)
    import pandas as pd

    return pd.concat(tables)


def _with_original_rows(message: str, rows: Ints) -> str:
    return with_rows_named(message, lambda position: f"row {rows[position] + 1:,}", len(rows))


def _require_same_units(samples: Mapping[Label, Sample]) -> None:
    """Without ids, a unit is known by its place within its imputation."""
    (first_label, first), *others = samples.items()
    expected = _arm_by_unit(first)
    for label, sample in others:
        both = expected.join(_arm_by_unit(sample), on="unit", how="full", coalesce=True)
        which = f"Imputations {first_label!r} and {label!r}"
        absent = both.filter(pl.col("treated").is_null() | pl.col("treated_right").is_null())
        if len(absent):
            raise MatchwiseError(
                f"{which} do not hold the same units: {len(absent):,} are in only one of them, "
                f"such as {listing(absent['unit'].sort().head(3))}. Every imputation needs every "
                "unit, under the same id=. Choose rows only by columns that were not imputed."
            )
        changed = both.filter(pl.col("treated") != pl.col("treated_right"))
        if len(changed):
            remedy = "If the treatment was imputed, leave out the units that lacked it."
            if first.labels.ids is None:
                remedy += " If the rows stand in different orders, name the units with id=."
            raise MatchwiseError(
                f"{which} disagree on the treatment of {len(changed):,} units, such as "
                f"{listing(changed['unit'].sort().head(3))}. {remedy}"
            )


def _arm_by_unit(sample: Sample) -> pl.DataFrame:
    arm = sample.attrition.arm
    units = np.arange(len(arm)) if sample.labels.ids is None else sample.labels.ids
    return pl.DataFrame({"unit": units, "treated": arm == 1}).filter(~np.isnan(arm))
