"""The checked rows and columns that a study works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.attrition import Attrition
from matchwise.data.clusters import ClusterOption, choose_cluster, cluster_codes
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import (
    Covariates,
    Variable,
    category,
    is_name,
    name_list,
    require_complete,
    to_variable,
)
from matchwise.data.formula import read_covariates
from matchwise.data.gaps import gap_findings, require_finite_or_missing, with_indicators
from matchwise.data.imputations import refuse_stacked_imputations
from matchwise.data.labels import Labels, read_labels
from matchwise.data.pool import Pool
from matchwise.data.treatment import read_treatment
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.cleaning import Cleaned
from matchwise.io.frames import Frame, column_names, listing, resolve, snapshot
from matchwise.io.parsing import as_numbers
from matchwise.io.reading import Decision, decisions_of, findings_of
from matchwise.options import require_choice, require_flag

Missing = Literal["error", "drop", "indicator"]

_DROP_REMEDY = "Fill them in, or drop those rows with missing='drop'."
_COVARIATE_REMEDY = (
    "Fill them in, leave the column out, drop those rows with missing='drop', or match on the gaps "
    "too with missing='indicator'."
)
# Variances multiply up to four weights together, which must neither overflow nor vanish.
_LARGEST_WEIGHT = 1e30
_WIDEST_WEIGHT_RATIO = 1e40


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Units in use. Every array has an entry for each; ``rows`` says where they stand in ``data``.

    Parameters
    ----------
    treatment, treatment_sources
        The column or condition that tells the groups apart, and the columns that it reads.
    attrition
        Accounts for the other rows of ``data``.
    weights
        Sampling weights, if given.
    cluster, whole_clusters
        The column within whose groups outcomes may be correlated, if any, and whether methods are
        to match those groups in place of their members.
    reading, arguments
        What was decided while reading the data, and the options that it was read with.
    pool
        What is known of all the controls, if ``data`` holds only some.
    """

    data: Frame
    labels: Labels
    treatment: str
    treatment_sources: tuple[str, ...]
    attrition: Attrition
    rows: Ints
    treated: Bools
    covariates: Covariates
    weights: Floats | None = None
    cluster: str | None = None
    whole_clusters: bool = False
    reading: tuple[Decision, ...] = ()
    findings: tuple[Finding, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    pool: Pool | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def treated_rows(self) -> Ints:
        """Positions of the treated within the sample."""
        return np.flatnonzero(self.treated)

    @cached_property
    def control_rows(self) -> Ints:
        return np.flatnonzero(~self.treated)

    @cached_property
    def cluster_codes(self) -> Ints | None:
        """Each unit's cluster, numbered from 0; -1 if its row names none."""
        if self.cluster is None:
            return None
        return cluster_codes(self.column(self.cluster, "cluster column"))

    @cached_property
    def fitted_scores(self) -> list[tuple[int, Any]]:
        """The scores fitted to these very units so far, each with its seed."""
        return []

    @property
    def marks_gaps(self) -> bool:
        """Whether covariates may have gaps, which are then matched on."""
        return self.arguments.get("missing") == "indicator"

    def arm(self, treated: bool) -> Ints:
        return self.treated_rows if treated else self.control_rows

    def count(self, *arms: bool) -> int:
        """How many units these arms have, the controls that are not held included."""
        size = len(self) if self.pool is None else self.pool.size
        treated = len(self.treated_rows)
        return sum(treated if arm else size - treated for arm in arms)

    @cached_property
    def pool_weights(self) -> Floats | None:
        """The weights under which the units describe everyone, held or not; None if equal."""
        if self.pool is None or self.pool.draw is None:
            return self.weights
        stands_for = self.pool.draw.stands_for[self.rows]
        return stands_for if self.weights is None else stands_for * self.weights

    @property
    def draw_chances(self) -> Floats | None:
        """Each unit's chance of being held, if the controls in use were drawn from a large pool."""
        pool = self.pool
        if pool is None or pool.draw is None or pool.weighted_controls is None:
            return None
        return pool.draw.chances[self.rows]

    def random_part(self) -> "Sample":
        """This sample or, of a large pool, the treated and the random controls alone."""
        if self.pool is None or self.pool.draw is None:
            return self
        is_random = self.pool.draw.is_random[self.rows]
        part = self.keep(is_random, "not in the random sample of the pool").without_constants()
        return replace(part, pool=None)

    def require_whole(self, job: str) -> None:
        if self.pool is not None:
            raise MatchwiseError(
                f"{job} needs every control, but this design holds only some of a large pool. "
                "Leave it out, or match with in_memory=True on a machine that can hold them all."
            )

    def reader(self) -> ColumnReader:
        """Reads columns over every row of the data, blank where the row is in neither group."""
        id_columns = name_list(self.arguments.get("id"), "id")
        return ColumnReader(self.data, np.isnan(self.attrition.arm), id_columns)

    def cleaned(self, name: str, role: str = "column") -> Cleaned:
        """Any column of the data, for the units in use, with what cleaning it decided."""
        whole = self.reader().cleaned(name, role)
        if len(self) == len(whole.series):
            return whole
        return replace(whole, series=whole.series.gather(self.rows))

    def column(self, name: str, role: str = "column") -> pl.Series:
        return self.cleaned(name, role).series

    def also_reading(self, names: Sequence[str]) -> "Sample":
        """The sample with the decisions on further columns in its reading and its findings."""
        columns = self.reader()
        for name in names:
            columns.cleaned(name)
        reading = (*self.reading, *(new for new in columns.decisions if new not in self.reading))
        findings = [f for f in findings_of(reading, columns.names_read) if f not in self.findings]
        if len(reading) == len(self.reading) and not findings:
            return self
        return replace(self, reading=reading, findings=(*self.findings, *findings))

    def also_needing(self, wanted: str | Sequence[str]) -> "Sample":
        """The sample once further columns, or a formula's terms, are checked as covariates are."""
        more = self._of_every_row(wanted)
        sample = _with_usable_covariates(self, more.variables)
        return sample.without_constants().also_reading(more.sources)

    def variable(
        self, name: str, role: str, *, as_category: bool = False, allow_gaps: bool = False
    ) -> Variable:
        """A complete column as numbers, or as category codes.

        With ``allow_gaps``, a sample that ``marks_gaps`` fills them instead of refusing.
        """
        columns = self.reader()
        whole = (
            category(columns.series(name, role)) if as_category else columns.variable(name, role)
        )
        if not (allow_gaps and self.marks_gaps):
            return self._in_use(whole)
        require_finite_or_missing([whole], self.rows)
        return whole.take(self.rows).completed()

    def more_covariates(self, wanted: str | Sequence[str]) -> Covariates:
        """Other columns, or a formula, read as the covariates were."""
        whole = self._of_every_row(wanted)
        if self.marks_gaps:
            require_finite_or_missing(whole.variables, self.rows)
            return with_indicators(whole.take(self.rows))
        self._require_complete(whole.variables)
        return whole if len(self) == len(self.data) else whole.take(self.rows)

    def covariates_of_every_row(self) -> Covariates:
        """The covariates over all of the data, rows that were left out and their gaps included."""
        if len(self) == len(self.data):
            return self.covariates
        return self._of_every_row(self.arguments["covariates"])

    def aligned(self, values: Any, what: str) -> Floats:
        """Numbers given as a column name, a pandas Series (by label) or an array (by row)."""
        if is_name(values):
            series = self.reader().series(values, f"column of {what}")
            return self._in_use(to_variable(as_numbers(series))).values
        try:
            numbers = np.asarray(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise MatchwiseError(f"The {what} should be numbers or a column's name.") from error
        if numbers.ndim == 1 and hasattr(values, "iloc"):
            numbers = numbers[self.labels.positions_in(values.index, self.rows, f"the {what}")]
        elif numbers.shape == (len(self.data),):
            numbers = numbers[self.rows]
        else:
            raise MatchwiseError(
                f"The {what} have shape {numbers.shape}, but the data has {len(self.data):,} rows. "
                "Give one value for each row."
            )
        require_complete([Variable(what, numbers)], "Give a value for every unit.")
        return numbers

    def keep(self, kept: Bools, reason: str) -> "Sample":
        """The sample without the units that are not ``kept``, recording why."""
        if kept.all():
            return self
        inside = np.flatnonzero(kept)
        for arm, name in ((self.treated, "treated"), (~self.treated, "control")):
            if not arm[inside].any():
                raise MatchwiseError(
                    f"No {name} unit is left after dropping rows for this reason: {reason}."
                )
        return replace(
            self,
            rows=self.rows[inside],
            treated=self.treated[inside],
            covariates=self.covariates.take(inside),
            weights=None if self.weights is None else self.weights[inside],
            attrition=self.attrition.without(reason, self.rows[~kept]),
        )

    def without_constants(self) -> "Sample":
        varying = self.covariates.without_constants()
        return self if varying is self.covariates else replace(self, covariates=varying)

    def _of_every_row(self, wanted: str | Sequence[str]) -> Covariates:
        return _covariates(
            wanted, self.reader(), self.treatment, self.treatment_sources, self.marks_gaps
        )

    def _in_use(self, whole: Variable) -> Variable:
        self._require_complete([whole])
        return whole if len(self) == len(whole.values) else whole.take(self.rows)

    def _require_complete(self, whole: Sequence[Variable]) -> None:
        require_complete(whole, "Fill them in, or drop those rows before matching.", self.rows)


def arm_name(treated: bool) -> str:
    return "treated unit" if treated else "control"


def read_sample(
    data: Frame,
    treatment: str,
    covariates: str | Sequence[str],
    *,
    treated: object = None,
    control: object = None,
    id: str | Sequence[str] | None = None,
    weights: str | None = None,
    cluster: ClusterOption = None,
    whole_clusters: bool = False,
    missing: Missing = "error",
    also_needed: Sequence[str] = (),
    treatment_table: pl.DataFrame | None = None,
) -> Sample:
    """Check the columns in use, and turn them into arrays.

    ``also_needed`` names columns that a method will read, whose gaps count as missing too.
    If the data is part of a larger table, ``treatment_table`` holds the treatment's columns for
    its rows, and beneath them the values that they have elsewhere.
    """
    require_flag("whole_clusters", whole_clusters)
    require_choice("missing", missing, ("error", "drop", "indicator"))
    data = snapshot(data)
    if len(data) == 0:
        raise MatchwiseError("The data has no rows. Check the file, or the filter that made it.")
    if not isinstance(covariates, str):
        covariates = list(name_list(covariates, "covariates"))
    given = {
        "covariates": covariates,
        "treated": treated,
        "control": control,
        "id": id,
        "weights": weights,
        "cluster": cluster,
        "whole_clusters": whole_clusters or None,
        "missing": None if missing == "error" else missing,
    }
    treatment_reader = ColumnReader(data if treatment_table is None else treatment_table)
    groups = read_treatment(treatment_reader, treatment, treated, control).first(len(data))
    arm = groups.arm
    refuse_stacked_imputations(data, arm.values)
    id_columns = name_list(id, "id")
    columns = ColumnReader(data, np.isnan(arm.values), id_columns)
    sample = Sample(
        data=data,
        labels=read_labels(data, id_columns, groups.left_out),
        treatment=arm.name,
        treatment_sources=treatment_reader.names_read,
        attrition=Attrition(arm.values),
        rows=np.arange(len(data)),
        treated=arm.values == 1,
        covariates=_covariates(
            covariates, columns, arm.name, treatment_reader.names_read, missing == "indicator"
        ),
        whole_clusters=whole_clusters,
        findings=groups.findings,
        arguments={name: value for name, value in given.items() if value is not None},
    )
    matched_on = list(sample.covariates.variables)
    for name in also_needed:
        matched_on += _for_gaps(columns, name)
    needed = []
    if weights is not None:
        sampling_weights = read_sampling_weights(columns, weights)
        needed.append(sampling_weights)
        sample = replace(sample, weights=sampling_weights.values)
    cluster_column, implied = choose_cluster(data, cluster, id_columns)
    if cluster_column is not None:
        clusters = category(columns.series(cluster_column, "cluster column"))
        # Otherwise a gap matters only if its unit is matched, which the design checks.
        if missing == "drop":
            needed.append(clusters)
        notes = (Finding(each.code, each.message, each.data, "note") for each in implied)
        sample = replace(sample, cluster=cluster_column, findings=(*sample.findings, *notes))
    reading = (*decisions_of(data), *treatment_reader.decisions, *columns.decisions, *implied)
    in_use = [*treatment_reader.names_read, *columns.names_read]
    in_use += [resolve(name, column_names(data)) for name in id_columns]
    sample = replace(
        sample, reading=reading, findings=(*findings_of(reading, in_use), *sample.findings)
    )
    if groups.left_out is not None:
        reason = f"{arm.name} is neither treated nor control, but {listing(groups.other_levels)}"
        sample = sample.keep(~groups.left_out, reason)
    sample = _without_gaps(sample, [arm], _DROP_REMEDY)
    sample = _with_usable_covariates(sample, matched_on)
    sample = _with_usable_weights(_without_gaps(sample, needed, _DROP_REMEDY))
    if sample.marks_gaps:
        sample = replace(sample, covariates=with_indicators(sample.covariates))
    return sample.without_constants()


def _with_usable_covariates(sample: Sample, variables: Sequence[Variable]) -> Sample:
    if not sample.marks_gaps:
        return _without_gaps(sample, variables, _COVARIATE_REMEDY)
    require_finite_or_missing(variables, sample.rows)
    notes = gap_findings(variables, sample.rows, sample.findings)
    return replace(sample, findings=(*sample.findings, *notes)) if notes else sample


def _without_gaps(sample: Sample, needed: Sequence[Variable], remedy: str) -> Sample:
    """``needed`` variables have an entry for every row of the data."""
    if sample.marks_gaps:
        remedy = "Fill them in, or leave those rows out: missing='indicator' is for covariates."
    if sample.arguments.get("missing") != "drop":
        require_complete(needed, remedy, sample.rows)
        return sample
    for variable in needed:
        if not variable.is_complete:
            known = np.isfinite(variable.values[sample.rows])
            sample = sample.keep(known, f"{variable.name} is missing")
    return sample


def _covariates(
    wanted: str | Sequence[str],
    columns: ColumnReader,
    treatment: str,
    sources: Sequence[str],
    marks_gaps: bool,
) -> Covariates:
    covariates = read_covariates(wanted, columns, marks_gaps)
    for name in covariates.sources:
        if name == treatment:
            raise MatchwiseError(
                f"The treatment {treatment!r} is among the covariates. Remove it from them."
            )
        if name in sources:
            raise MatchwiseError(
                f"The treatment {treatment!r} reads {name!r}, which is among the covariates. "
                "Remove it from them."
            )
    return covariates


def _for_gaps(columns: ColumnReader, name: str) -> list[Variable]:
    """A column read only to find its gaps, so that text need not be settled as numbers or dates."""
    series = columns.series(name)
    return [category(series)] if series.dtype == pl.String else columns.variables(name)


def read_sampling_weights(columns: ColumnReader, name: str) -> Variable:
    if not is_name(name):
        raise MatchwiseError("weights should name the column of sampling weights.")
    variable = to_variable(as_numbers(columns.series(name, "weights column")))
    if (variable.values < 0).any():
        raise MatchwiseError(
            f"The sampling weights {variable.name!r} should be numbers, none below zero. "
            "Correct them, or leave weights out."
        )
    return variable


def _with_usable_weights(sample: Sample) -> Sample:
    """Leave out units of no weight. Only the weights' ratios matter, so rescale extreme ones."""
    if sample.weights is None:
        return sample
    is_positive = sample.weights > 0
    weights = sample.weights[is_positive]
    sample = sample.keep(is_positive, "its sampling weight is zero")
    smallest = float(weights.min())
    largest = float(weights.max())
    if smallest < largest / _WIDEST_WEIGHT_RATIO:
        raise MatchwiseError(
            f"The sampling weights run from {smallest:g} to {largest:g}, too wide a range to "
            "compute with. Look for fill values among them, or set the negligible ones to zero."
        )
    if smallest >= 1 / _LARGEST_WEIGHT and largest <= _LARGEST_WEIGHT:
        return sample
    message = (
        f"The sampling weights were divided by their largest, {largest:g}, to compute with them. "
        "That changes no estimate."
    )
    finding = Finding("weights_rescaled", message, {"divisor": largest}, "note")
    return replace(sample, weights=weights / largest, findings=(*sample.findings, finding))
