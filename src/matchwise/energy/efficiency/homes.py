"""What the participants table says about each home."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Ints
from matchwise.data.panel import NEVER
from matchwise.energy.efficiency.options import Options
from matchwise.energy.inputs.bills.months import days_in, month_of, option_day
from matchwise.energy.inputs.participants import (
    ACCOUNT_ROLES,
    ENROLLED_NAMES,
    UNENROLLED_NAMES,
    Participants,
    read_participants,
)
from matchwise.energy.inputs.weather import STATION_NAMES
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, listing, resolve
from matchwise.io.options import ReadOptions
from matchwise.io.parsing import as_flags, as_ids, looks_like
from matchwise.io.reader import FilePath

ROLES = {
    "enrolled": ENROLLED_NAMES,
    "installed": ("install_date", "install_finish", "install_end", "installation_finish"),
    "unenrolled": UNENROLLED_NAMES,
    **ACCOUNT_ROLES,
    "segment": (),
    "wave": (),
    "solar": ("net_metered", "net_metering"),
    "station": STATION_NAMES,
    "took_up": ("take_up", "uptake"),
    "claimed": ("claimed_savings", "claimed_kwh", "claimed_therms"),
    "gas_claimed": (),
    "other_savings": (),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Homes:
    """Every array has an entry for each listed home, in order of id. Blank dates are ``NEVER``.

    Parameters
    ----------
    enrolled, installed
        The day on which the baseline ends, and the day from which savings count.
    lacks_installation
        The participants without an installation date, where others have one.
    segment
        Codes into ``segment_names``, by which savings are reported.
    stratum
        Codes that a participant and its controls share, from those segment columns that controls
        have too.
    solar_since
        The day on which net metering began, where the table gives dates.
    """

    listed: Participants
    enrolled: Ints
    installed: Ints
    lacks_installation: Bools
    segment: Ints
    segment_names: list[str]
    stratum: Ints
    stratum_columns: tuple[str, ...]
    solar_since: Ints | None

    def __len__(self) -> int:
        return len(self.enrolled)

    @property
    def treated(self) -> Bools:
        return self.listed.treated

    @property
    def dated_participants(self) -> Bools:
        """The participants whose enrolment date is known."""
        return np.asarray(self.treated & (self.enrolled != NEVER))

    @property
    def solar_in_baseline(self) -> Bools:
        """A control has no enrolment of its own, and may serve in any cohort's baseline year."""
        if self.solar_since is None:
            return np.zeros(len(self), bool)
        enrolments = self.enrolled[self.dated_participants]
        first = np.where(self.treated, self.enrolled, enrolments.min())
        last = np.where(self.treated, self.enrolled, enrolments.max())
        return (first - 365 < self.solar_since) & (self.solar_since < last)

    @cached_property
    def wave_labels(self) -> pl.Series | None:
        """Each home's wave, if the table names them."""
        column = self.listed.column("wave")
        return None if column is None else as_ids(column).fill_null("(blank)")

    def dates(self, role: str) -> Ints:
        """A column of dates. All are blank if there is no such column."""
        days = _dates(self.listed, role)
        return np.full(len(self), NEVER) if days is None else days

    def flags(self, role: str) -> Bools | None:
        series = self.listed.column(role)
        if series is None:
            return None
        flags = as_flags(series)
        of_treated = flags.filter(self.treated)
        # A column of ones and blanks is clear. Beside written zeros, a blank may mean unknown.
        if of_treated.has_nulls() and not of_treated.all():
            raise MatchwiseError(
                f"{series.name!r} is blank for {of_treated.null_count():,} treated homes, and says "
                "no for others. Fill in the blanks."
            )
        return flags.fill_null(False).to_numpy()


def read_homes(
    source: FilePath | Frame,
    options: Options,
    columns: Mapping[str, str],
    reading: ReadOptions,
    *,
    readings: tuple[str, Sequence[str]],
    opt_in: bool,
    also_used: Sequence[str],
    planned_enrolment: str | None = None,
) -> Homes:
    """``also_used`` names any further columns that matching reads.

    ``planned_enrolment`` is the date of all participants if neither they nor the options give any.
    """
    listed = read_participants(
        source,
        readings=readings,
        roles=ROLES,
        columns=columns,
        options=reading,
        text=[*STATION_NAMES, columns.get("station", "station")],
        treated_if_filled="enrolled",
        need_controls=False,
    )
    if options.enrolled is None and listed.column("enrolled") is None:
        options = replace(options, enrolled=planned_enrolment)
    enrolled, installed = _start_dates(listed, options, opt_in)
    listed = listed.converting(
        dates=("enrolled", "installed", "opened", "closed"), numbers=("claimed", "other_savings")
    )
    names = _segment_columns(listed, options)
    listed = listed.using([*names, *(resolve(name, listed.table.columns) for name in also_used)])
    keys = [listed.table[name] for name in names]
    solar_status, solar_since = _solar(listed, int(enrolled[listed.treated].min()))
    if solar_status is not None:
        keys.append(solar_status)
    keys = list({key.name: key for key in keys}.values())

    shared_keys = [key for key in keys if _describes_controls(key, listed.treated)]
    segment, segment_names = _numbered(keys, len(enrolled))
    stratum = segment
    if len(shared_keys) < len(keys):
        stratum, _ = _numbered(shared_keys, len(enrolled))
    return Homes(
        listed=listed,
        enrolled=enrolled,
        installed=installed,
        lacks_installation=_lacks_installation(listed) & opt_in,
        segment=segment,
        segment_names=segment_names,
        stratum=stratum,
        stratum_columns=tuple(key.name for key in shared_keys),
        solar_since=solar_since,
    )


def with_controls_decided(options: Options, homes: Homes, opt_in: bool) -> Options:
    """Decide whether later participants serve as controls."""
    future_controls = options.future_controls
    if future_controls and not opt_in:
        raise MatchwiseError("future_controls=True applies only to design='opt-in'. Remove it.")
    if future_controls is None:
        future_controls = opt_in and bool(homes.treated.mean() > 0.5)
    cohorts = month_of(homes.enrolled[homes.treated])
    has_later_participants = future_controls and cohorts.min() < cohorts.max()
    if homes.treated.all() and not has_later_participants:
        raise MatchwiseError(
            f"All {len(homes):,} homes in the participants are treated, so there are no controls. "
            "List the homes that did not take part too, with 0 in the 'treated' column."
        )
    return replace(options, future_controls=future_controls)


def _start_dates(listed: Participants, options: Options, opt_in: bool) -> tuple[Ints, Ints]:
    """The days of enrolment and of installation."""
    installed = _dates(listed, "installed")
    enrolled = _enrolment(listed, options, installed)
    if not opt_in:
        # Savings count from assignment, whenever a home acted on it.
        assigned = _assignment(listed, enrolled)
        return assigned, assigned
    if installed is None:
        return enrolled, enrolled
    too_early = listed.treated & (installed < enrolled) & (enrolled != NEVER)
    if too_early.any():
        raise MatchwiseError(
            f"{too_early.sum():,} homes finished installation before they enrolled: "
            f"{listing(listed.ids.filter(too_early))}. Correct one of the two dates."
        )
    return enrolled, np.where(installed == NEVER, enrolled, installed)


def _lacks_installation(listed: Participants) -> Bools:
    installed = _dates(listed, "installed")
    if installed is None or (installed[listed.treated] == NEVER).all():
        return np.zeros(len(listed.ids), bool)
    is_due = listed.treated
    took_up = listed.column("took_up")
    if took_up is not None:
        is_due = is_due & as_flags(took_up).fill_null(False).to_numpy()
    return np.asarray(is_due & (installed == NEVER))


def _dates(listed: Participants, role: str) -> Ints | None:
    series = listed.column(role)
    return None if series is None else days_in(series)


def _enrolment(listed: Participants, options: Options, installed: Ints | None) -> Ints:
    days = _dates(listed, "enrolled")
    if options.enrolled is not None:
        if days is not None:
            raise MatchwiseError(
                f"The participants already have enrolment dates, in "
                f"{listed.header.need('enrolled')!r}. Remove that column, or leave out enrolled=."
            )
        return np.where(listed.treated, option_day("enrolled", options.enrolled), NEVER)
    if days is None:
        days = installed if listed.first_installed is None else days_in(listed.first_installed)
    if days is None or (days[listed.treated] == NEVER).all():
        raise MatchwiseError(
            "No participant has an enrolment date. Add an 'enrolled' column, name yours with "
            "columns={'enrolled': NAME}, or give one date for all with "
            f"enrolled='2024-01-01'. The columns are {listing(listed.table.columns)}."
        )
    return days


def _assignment(listed: Participants, enrolled: Ints) -> Ints:
    """An experiment keeps everyone assigned, so a blank date cannot remove a home."""
    blank = listed.treated & (enrolled == NEVER)
    dates = enrolled[listed.treated & ~blank]
    if blank.any() and dates.min() != dates.max():
        raise MatchwiseError(
            f"{blank.sum():,} treated homes have no date: {listing(listed.ids.filter(blank))}. In "
            "an experiment, give each the date of its assignment, even if it never took part."
        )
    return np.where(blank, dates[0], enrolled)


def _segment_columns(listed: Participants, options: Options) -> list[str]:
    """Those asked for, or else the one named segment; and always the wave."""
    names = [resolve(name, listed.table.columns, "segment column") for name in options.segments]
    roles = ["wave"] if names else ["segment", "wave"]
    for role in roles:
        name = listed.header.find(role)
        if name is not None:
            names.append(name)
    return names


def _solar(listed: Participants, first_enrolment: int) -> tuple[pl.Series | None, Ints | None]:
    """Who had solar panels before the programme, if homes differ; and any dates for them."""
    column = listed.column("solar")
    if column is None:
        return None, None
    since = None
    if column.dtype.is_temporal() or looks_like(column) == "dates":
        since = days_in(column)
        has_solar = pl.Series(since < first_enrolment)
    else:
        has_solar = as_flags(column).fill_null(False)
    if has_solar.n_unique() < 2:
        return None, since
    status = has_solar.replace_strict({False: "no solar", True: "solar"})
    return status.alias(column.name), since


def _describes_controls(key: pl.Series, treated: Bools) -> bool:
    """False for a column, such as the measure installed, that sorts only participants."""
    controls = key.filter(~treated).unique()
    if len(controls) != 1:
        return True
    return not controls.has_nulls() and controls[0] in key.filter(treated)


def _numbered(keys: list[pl.Series], home_count: int) -> tuple[Ints, list[str]]:
    """Each home's code for its values of ``keys``, and the name of each code."""
    if not keys:
        return np.zeros(home_count, np.int64), ["all"]
    parts = [as_ids(key).fill_null("(blank)") for key in keys]
    labels = pl.select(pl.concat_str(parts, separator=" / ")).to_series()
    names = sorted(labels.unique(), key=lambda name: (name.lower(), name))
    codes = labels.replace_strict(names, range(len(names)), return_dtype=pl.Int64)
    return codes.to_numpy(), names
