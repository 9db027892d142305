"""What a programme's tracking table says of its measures: their dates, and the savings claimed."""

from collections.abc import Sequence

import polars as pl

from matchwise.energy.inputs.plausibility import FILL_VALUES
from matchwise.energy.inputs.units import POWER_UNITS, unit_in, words_in
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing
from matchwise.io.parsing import as_dates, as_flags, as_numbers
from matchwise.io.reading import Decision
from matchwise.io.roles import ColumnRoles

MEASURE_NAMES = ("measure_name", "measure_type", "measure_id", "measure_code")
_CLAIM_WORDS = {"claimed", "claim", "ante"}
_WORDS_BESIDE_A_CLAIM = {"ex", "annual", "yearly", "gross", "savings", "electric", "gas"}


def claim_columns(names: Sequence[str]) -> list[str]:
    """Those with yearly savings of energy that were claimed, such as "Claimed savings (kWh)"."""
    found = []
    for name in names:
        words = {word for word in words_in(name) if not unit_in(word)} - _WORDS_BESIDE_A_CLAIM
        if words and words <= _CLAIM_WORDS and unit_in(name) not in POWER_UNITS:
            found.append(name)
    return found


def without_claim_codes(
    table: pl.DataFrame, header: ColumnRoles
) -> tuple[pl.DataFrame, list[Decision]]:
    """Blank the claims that are codes for "unknown", before any is added to another."""
    decisions = []
    for name in _claims_of(header, "other_savings"):
        text = table[name].cast(pl.String).str.strip_chars().str.replace(r",(\d{3})", "${1}")
        is_code = text.cast(pl.Float64, strict=False).is_in(FILL_VALUES).fill_null(False)
        if is_code.any():
            table = table.with_columns(pl.when(~is_code).then(table[name]).alias(name))
            count = int(is_code.sum())
            decision = Decision(
                code="claims_coded",
                message=f"{count:,} values of {name!r} are codes such as -999, taken as blank.",
                changes_values=True,
                data={"count": count},
            )
            decisions.append(decision)
    return table, decisions


def refuse_repeated_claims(table: pl.DataFrame, key: str, header: ColumnRoles) -> None:
    """Two equal rows may be two lamps or one that was listed twice, and the claim differs."""
    repeated = table.filter(table.is_duplicated())
    for name in _claims_of(header, "other_savings"):
        homes = repeated[key].filter(as_numbers(repeated[name]) != 0).unique(maintain_order=True)
        if len(homes):
            raise MatchwiseError(
                f"{len(homes):,} homes have rows of measures that are the same in every column, "
                f"so it is unclear whether their {name!r} add up: {listing(homes)}. If each row is "
                "a measure, add a column that numbers the rows. Otherwise remove the repeats."
            )


def without_partial_dates(
    table: pl.DataFrame, key: str, header: ColumnRoles
) -> tuple[pl.DataFrame, list[Decision]]:
    """Deal with the homes that have a date for some of their measures, but not for all.

    A home enrols once, so any of its rows may say when. But it is finished only with its last
    measure, which may be the one without a date.
    """
    name_of = {role: header.find(role) for role in header.usual}
    is_due = pl.repeat(True, len(table), eager=True)
    if took_up := name_of.get("took_up"):
        is_due = as_flags(table[took_up]).fill_null(True)
    consequences = {
        "enrolled": "Each has the first of its dates.",
        "installed": "It is unknown when they were finished, so they have no installation date.",
    }
    decisions = []
    for role, consequence in consequences.items():
        name = name_of.get(role)
        if name is None:
            continue
        is_dated = as_dates(table[name]).is_not_null()
        undated = table[key].filter(~is_dated & is_due)
        homes = undated.filter(undated.is_in(table[key].filter(is_dated).implode())).unique().sort()
        if homes.is_empty():
            continue
        problem = f"{len(homes):,} homes have {name!r} for only some measures: {listing(homes)}."
        if role == "installed":
            is_known = is_dated & ~table[key].is_in(homes.implode())
            if not is_known.any():
                raise MatchwiseError(f"{problem} Fill in the dates, or remove those rows.")
            table = table.with_columns(pl.when(is_known).then(table[name]).alias(name))
        decision = Decision(
            code="measures_undated",
            message=f"{problem} {consequence}",
            changes_values=True,
            data={"homes": len(homes)},
        )
        decisions.append(decision)
    return table, decisions


def combine_measures(table: pl.DataFrame, key: str, header: ColumnRoles) -> pl.DataFrame:
    """Give all of a home's rows the values of the home as a whole.

    Its baseline ends with its first measure, its savings count from its last, and its claims add
    up. Descriptions that differ are listed, as in "Insulation + Lighting". The columns of other
    roles describe the home, and are left as they are.
    """
    role_of = {name: role for role in header.usual if (name := header.find(role))}
    claims = _claims_of(header)
    rows = pl.DataFrame({"home": table[key]}).with_columns(has_claim=False)
    for name in claims:
        rows = rows.with_columns(pl.col("has_claim") | as_numbers(table[name]).is_not_null())

    value = pl.col("value")
    combined = []
    whole: pl.Expr
    for column in table.drop(key):
        name = column.name
        role = role_of.get(name)
        if name in claims:
            column = as_numbers(column)
            # A blank beside the other fuel's claim is 0, but a measure without any is unknown.
            whole = pl.when(pl.col("has_claim").all() & (value.count() > 0)).then(value.sum())
        elif role == "other_savings":
            column = as_numbers(column)
            _refuse_copied_totals(table[key], column)
            whole = value.sum()
        elif role in ("enrolled", "installed"):
            column = as_dates(column)
            whole = value.min() if role == "enrolled" else value.max()
        elif role == "took_up":
            column = as_flags(column)
            whole = value.max()
        elif role == "unenrolled":
            whole = value.max()
        elif role in (None, "measure") and _differs_within_homes(table[key], column):
            column = column.cast(pl.String)
            listed = value.drop_nulls().unique().sort().str.join(" + ")
            whole = pl.when(value.count() > 0).then(listed)
        else:
            continue
        combined.append(rows.with_columns(value=column).select(whole.over("home").alias(name)))
    return table.with_columns(each.to_series() for each in combined)


def _refuse_copied_totals(ids: pl.Series, amounts: pl.Series) -> None:
    """What other programmes claim for a home is often copied to each of its measures."""
    amount = pl.col("amount")
    is_copied = (pl.len() > 1) & (amount.n_unique() == 1) & (amount.first() != 0)
    rows = pl.DataFrame({"home": ids, "amount": amounts})
    homes = rows.filter(is_copied.over("home"))["home"].unique(maintain_order=True)
    if len(homes):
        raise MatchwiseError(
            f"{len(homes):,} homes have the same {amounts.name!r} for each of their measures, so "
            f"it is unclear whether those add up: {listing(homes)}. Give each home's total on one "
            "of its rows, and 0 on the others."
        )


def _claims_of(header: ColumnRoles, *other_roles: str) -> list[str]:
    """Every column that may be read as claims."""
    roles = [role for role in ("claimed", "gas_claimed", *other_roles) if role in header.usual]
    named = filter(None, map(header.find, roles))
    return list(dict.fromkeys([*claim_columns(header.names), *named]))


def _differs_within_homes(ids: pl.Series, column: pl.Series) -> bool:
    """``ids`` are sorted."""
    return bool(((ids == ids.shift()) & column.ne_missing(column.shift())).any())
