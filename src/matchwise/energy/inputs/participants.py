"""The table of homes: who took part, and whatever else is known about each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from matchwise.arrays import Bools
from matchwise.data.attrition import Attrition
from matchwise.energy.inputs.columns import ID_NAMES, IdColumns, find_ids, id_text_columns
from matchwise.energy.inputs.measures import (
    MEASURE_NAMES,
    combine_measures,
    refuse_repeated_claims,
    without_claim_codes,
    without_partial_dates,
)
from matchwise.energy.inputs.sources import attributed, text_conventions
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.cleaning import clean_column
from matchwise.io.frames import Frame, listing
from matchwise.io.options import ReadOptions
from matchwise.io.parsing import as_dates, as_flags, as_ids
from matchwise.io.reader import FilePath, load
from matchwise.io.reading import Decision, decisions_of, findings_of
from matchwise.io.roles import ColumnRoles
from matchwise.options import require_choice

Recruitment = Literal["opt-in", "randomized"]

ENROLLED_NAMES = (
    "enrolment",
    "enrollment",
    "enrolment_date",
    "enrollment_date",
    "enrolled_on",
    "enrolled_date",
    "enroll_date",
    "wave_start",
    "install_start",
    "installation_start",
)
UNENROLLED_NAMES = ("unenrolment_date", "unenrollment_date", "deenrolled", "withdrawn")
ACCOUNT_ROLES = {
    "opened": ("account_opened", "account_open_date", "open_date", "move_in"),
    "closed": ("account_closed", "account_close_date", "close_date", "move_out"),
}
_IS_TREATED = {
    **dict.fromkeys(("treatment", "treated", "participant"), True),
    **dict.fromkeys(("control", "comparison", "holdout"), False),
}
ROLES = {
    "id": ID_NAMES,
    "participant_id": (),
    "treated": ("treatment", "treat", "participant", "is_treated", "is_participant"),
    "segment": (),
    "measure": MEASURE_NAMES,
}


@dataclass(frozen=True)
class Participants:
    """One row for each home, sorted by id, so that the file's order never matters.

    Parameters
    ----------
    table
        Every column as it was read, in the order of ``ids``.
    header
        Finds the column of ``table`` that plays a role.
    joined_on
        The id columns of the readings and of this table.
    columns
        The names of the columns in use.
    reading
        What was decided while reading the table.
    first_installed
        The date of each home's first measure, if the table has a row for each measure.
    """

    ids: pl.Series
    treated: Bools
    table: pl.DataFrame
    header: ColumnRoles
    joined_on: IdColumns
    columns: frozenset[str]
    reading: tuple[Decision, ...]
    first_installed: pl.Series | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The decisions that changed a value in use."""
        return findings_of(self.reading, self.columns)

    @property
    def roles(self) -> dict[str, str]:
        """The column behind each role that was found."""
        found = {role: self.header.find(role) for role in self.header.usual}
        return {role: name for role, name in found.items() if name} | self.joined_on.roles

    def column(self, role: str) -> pl.Series | None:
        name = self.header.find(role)
        return None if name is None else self.table[name]

    def converting(self, *, dates: Iterable[str], numbers: Iterable[str]) -> "Participants":
        """Record what is decided in reading the columns of these roles as dates and numbers."""
        decisions = text_conventions(
            self.table,
            dates=filter(None, map(self.header.find, dates)),
            numbers=filter(None, map(self.header.find, numbers)),
        )
        return replace(self, reading=attributed([*self.reading, *decisions], "participants"))

    def using(self, names: Iterable[str]) -> "Participants":
        """Put columns to use as categories, with their text cleaned as any covariate's is."""
        cleaned = {name: clean_column(self.table[name]) for name in names}
        decisions = [decision for each in cleaned.values() for decision in each.decisions]
        return replace(
            self,
            table=self.table.with_columns(each.series for each in cleaned.values()),
            columns=self.columns.union(cleaned),
            reading=attributed([*self.reading, *decisions], "participants"),
        )


def checked_recruitment(design: object) -> Recruitment:
    """The user's ``design=``, in either spelling."""
    if str(design) in ("randomised", "randomized"):
        return "randomized"
    require_choice("design", design, ("opt-in", "randomized"))
    return "opt-in"


def read_participants(
    source: FilePath | Frame,
    *,
    readings: tuple[str, Sequence[str]] = ("readings", ["id"]),
    roles: Mapping[str, Iterable[str]] | None = None,
    columns: Mapping[str, str] | None = None,
    options: ReadOptions | None = None,
    text: Iterable[str] = (),
    treated_if_filled: str | None = None,
    need_controls: bool = True,
) -> Participants:
    """Read ``id, treated`` and any further ``roles``, given with their usual names.

    ``readings`` is what messages call the bills or intervals, and their header. ``columns`` holds
    the user's own names for roles. Without a ``treated`` column, homes with a value in the role
    ``treated_if_filled`` are the treated ones.
    """
    usual = {**ROLES, **(roles or {})}
    given = {role: name for role, name in (columns or {}).items() if role in usual}
    table = load(source, options, text=[*id_text_columns(given), *text])
    decisions = list(decisions_of(table))
    joined_on = find_ids(*readings, table.columns, given)
    key = joined_on.participants
    header = ColumnRoles("participants", table.columns, usual, {**given, "id": key})
    table = table.with_columns(as_ids(table[key]))
    if table[key].has_nulls():
        raise MatchwiseError(
            f"{table[key].null_count():,} rows of the participants have no {key!r}. Fill it in or "
            "remove them."
        )

    labelled = _labelled_groups(table, header.find("treated"))
    if labelled is not None:
        table = table.with_columns(labelled)
        header = replace(header, given={**header.given, "treated": labelled.name})
    if treated_if_filled and not header.find("treated") and header.find(treated_if_filled):
        flag = header.need(treated_if_filled)
        is_treated = pl.col(flag).is_not_null()
    else:
        flag = header.need("treated")
        table = table.with_columns(as_flags(table[flag]))
        is_treated = pl.col(flag)
        if table[flag].has_nulls():
            unknown = table.filter(is_treated.is_null())[key]
            raise MatchwiseError(
                f"{flag!r} is blank for {len(unknown):,} homes: {listing(unknown)}. A blank is "
                "never taken to mean a control: write 1 or 0, or remove those rows."
            )

    if not table[key].is_sorted():
        table = table.sort(key)
    reads_claims = "claimed" in usual
    if reads_claims:
        table, coded = without_claim_codes(table, header)
        decisions += coded
    first_installed = None
    rows_read = len(table)
    if header.find("measure") and table[key].is_duplicated().any():
        if reads_claims:
            refuse_repeated_claims(table, key, header)
        table = table.unique(maintain_order=True)
        homes = table[key].n_unique()
        decisions.append(_measures_combined(len(table), homes))
        # Only rows that were the same in every column count as repeats.
        rows_read -= len(table) - homes
        first_installed = _first_installed(table, key, header)
        table, undated = without_partial_dates(table, key, header)
        decisions += undated
        table = combine_measures(table, key, header)
    is_repeat = _repeats(table, key)
    if is_repeat.any():
        table = table.filter(~is_repeat)
    if len(table) < rows_read:
        decisions.append(_counted_once(rows_read - len(table)))

    treated = table.select(is_treated).to_series().to_numpy()
    if (need_controls and treated.all()) or not treated.any():
        raise MatchwiseError(
            f"The participants table needs both treated homes and controls, but by {flag!r} it "
            f"has {treated.sum():,} treated and {(~treated).sum():,} controls. List the homes that "
            "did not take part too, with 0."
        )
    in_use = frozenset(filter(None, map(header.find, usual)))
    reading = attributed(decisions, "participants")
    return Participants(
        table[key], treated, table, header, joined_on, in_use, reading, first_installed
    )


def _labelled_groups(table: pl.DataFrame, treated: str | None) -> pl.Series | None:
    """Flags from words such as Treatment and Control: in ``treated``, or else in one column."""
    found = []
    for column in table if treated is None else [table[treated]]:
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        labels = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
        if labels.n_unique() > 1 and labels.is_in(list(_IS_TREATED)).all():
            found.append(labels.replace_strict(_IS_TREATED, return_dtype=pl.Boolean))
    return found[0] if len(found) == 1 else None


def _repeats(table: pl.DataFrame, key: str) -> pl.Series:
    """Mark the repeated rows of a sorted table, and refuse rows that disagree about a home."""
    is_repeat = (table[key] == table[key].shift()).fill_null(False)
    if not is_repeat.any():
        return is_repeat
    for column in table.iter_columns():
        differs = is_repeat & column.ne_missing(column.shift())
        if differs.any():
            homes = table[key].filter(differs).unique(maintain_order=True)
            raise MatchwiseError(
                f"{len(homes):,} homes appear more than once in the participants with different "
                f"values of {column.name!r}: {listing(homes)}. Keep one row for each home, or "
                "one for each measure with the column that columns={'measure': NAME} names."
            )
    return is_repeat


def _first_installed(table: pl.DataFrame, key: str, header: ColumnRoles) -> pl.Series | None:
    name = header.find("installed") if "installed" in header.usual else None
    if name is None:
        return None
    dates = pl.DataFrame({"home": table[key], "date": as_dates(table[name])})
    return dates.group_by("home", maintain_order=True).min()["date"]


def _measures_combined(rows: int, homes: int) -> Decision:
    message = (
        f"{rows:,} rows of measures were combined into {homes:,} homes. Each has its first "
        "enrolment date, its last installation date and the sum of its claims."
    )
    return Decision(code="measures_combined", message=message, data={"rows": rows, "homes": homes})


def _counted_once(rows: int) -> Decision:
    return Decision(
        code="participants_repeated",
        message=f"{rows:,} repeated rows of the participants were counted once.",
        changes_values=True,
        data={"rows": rows},
    )


def attrition_table(attrition: Attrition) -> pl.DataFrame:
    """The homes listed, those that each rule removed, and those that remain."""
    columns = {}
    for group, is_treated in (("participants", True), ("controls", False)):
        listed = attrition.total(is_treated)
        removed = attrition.counts(is_treated).values()
        columns[group] = [listed, *removed, listed - sum(removed)]
    return pl.DataFrame({"step": ["Listed", *attrition.counts(), "In the study"], **columns})
