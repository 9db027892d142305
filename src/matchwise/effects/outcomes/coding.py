"""Which of a column's values is the event, which are censoring, and which compete."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.levels import Levels, one_or_more
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing
from matchwise.io.value_labels import is_nonresponse
from matchwise.stats.survival.life_table import CENSORED, COMPETING, EVENT

_SAYS_YES = re.compile(r"1|true|t|yes|y", re.I)
_SAYS_NO = re.compile(r"0|false|f|no|n", re.I)
_SAYS_EVENT = re.compile(r"dead|died|death|deceased|event|fail(ed|ure)", re.I)
_SAYS_NO_EVENT = re.compile(
    r"(still )?(alive|living).*|surviv(ed|or)|cens|censor.*|none|no[ _-]?event|event[ _-]?free",
    re.I,
)
_SAYS_LEFT = re.compile(
    r"ltfu|(lost|withdr|emigrat|moved|transfer|end of |study end|complet|ongoing|drop.* ?out).*",
    re.I,
)
_SAYS_RIVAL = re.compile(r"dead|died|death|deceased|other|competing", re.I)
# In a column of such a name, some write 1 for the event and others for its absence.
_NAMES_CENSORING = re.compile(r"cnsr|cens(or(ed|ing)?)?|alive|living|surviv(ed|or)", re.I)
# A code this high, with none just below it, is more likely "unknown" than one more kind of event.
_LEAST_FILL_CODE = 7
_FILL_CODE = re.compile(r"-[1789]|-?(9+[678]?|8+|7+)")
# Two values, a few codes for "unknown", and both kinds of blank.
_FEW_VALUES = 7
_MOST_LEVELS = 50


class Coding(NamedTuple):
    """Each row's status, or NaN; the event's name unless it is plain; and what to say of it."""

    status: Floats
    event: str | None
    findings: tuple[Finding, ...]


def event_levels(series: pl.Series, role: str) -> Levels:
    count = series.n_unique()
    if count > _MOST_LEVELS:
        raise MatchwiseError(
            f"The {role} {series.name!r} should say whether an event happened, but has {count:,} "
            "different values. Name another column."
        )
    return Levels.of(series, role)


def few_levels(series: pl.Series, role: str) -> Levels | None:
    """The column's levels, if they are few enough to be those of a flag."""
    # A look at the first few values settles most columns.
    if all(part.n_unique() <= _FEW_VALUES for part in (series.head(64), series)):
        return Levels.of(series, role)
    return None


def evident_event(levels: Levels) -> int | None:
    """Which of two levels is the event, if their words or else their codes of 0 and 1 say so."""
    if len(levels.labels) != 2:
        return None
    readings = (
        (levels.labels, _SAYS_YES, _SAYS_NO),
        (levels.codes, _SAYS_YES, _SAYS_NO),
        (levels.labels, _SAYS_EVENT, _SAYS_NO_EVENT),
    )
    for names, says_event, says_none in readings:
        for level, name in enumerate(names):
            if says_event.fullmatch(name) and says_none.fullmatch(names[1 - level]):
                return level
    return None


def refuse_flag_with_unknowns(levels: Levels) -> None:
    """Beside just 0 and 1, or 1 and 2, a code such as 9 is no amount."""
    every_level = range(len(levels.labels))
    ordinary = [level for level in every_level if not _FILL_CODE.fullmatch(levels.labels[level])]
    if levels.names(ordinary) in (["0", "1"], ["1", "2"]):
        _refuse_unknown(levels, levels.others(ordinary), "If it is an amount, rescale the column.")


def binary_coding(levels: Levels, events: Sequence[int]) -> Coding:
    """1 for the ``events``, and 0 for every other level."""
    others = levels.others(events)
    if len(others) > 1:
        _refuse_unknown(levels, others, "If they are real answers, recode them as the others.")
    status = np.where(np.isnan(levels.positions), np.nan, np.isin(levels.positions, events))
    return _coding(levels, status, events, {"no event": others})


def status_coding(levels: Levels, event: object, censored: object, competing: object) -> Coding:
    """The options are those of ``Survival``."""
    censorings = _named(levels, censored, "censored")
    rivals = _named(levels, competing, "competing")
    if one_or_more(event, "event") == [1]:
        events = _usual_event(levels, None if censored is None else censorings)
    else:
        events = levels.chosen(event, "event")
    rest = levels.others(events)
    if twice := {*events} & {*censorings, *rivals} | {*censorings} & {*rivals}:
        raise MatchwiseError(
            f"In {levels.column!r}, {listing(levels.names(sorted(twice)))} is given two meanings. "
            "Name each value once among event=, censored= and competing=."
        )
    if censored is None:
        censorings = [each for each in rest if each not in rivals and _is_censoring(levels, each)]
    unnamed = [each for each in rest if each not in (*censorings, *rivals)]
    if unnamed and (competing is not None or (censored is None and not censorings)):
        example = ""
        if list(levels.labels) == ["1", "2"]:
            example = " In R's coding, that is event=2 and censored=1."
        raise MatchwiseError(
            f"The status {levels.column!r} has the values {listing(levels.labels, 20)}. With "
            f"{listing(levels.names(events))} as the event, it is not clear what "
            f"{listing(levels.names(unnamed))} means. Name it with censored= or "
            f"competing=.{example}"
        )
    _refuse_unknown(levels, unnamed, "Otherwise name them with censored= or competing=.")
    rivals += unnamed
    # The last entry is for gaps.
    by_level = np.full(len(levels.labels) + 1, np.nan)
    for code, chosen in ((EVENT, events), (CENSORED, censorings), (COMPETING, rivals)):
        by_level[list(chosen)] = code
    status = by_level[np.fmin(levels.positions, len(levels.labels)).astype(np.int64)]
    coding = _coding(levels, status, events, {"censored": censorings, "competing": rivals})
    return coding._replace(findings=(*coding.findings, *_taken_as_competing(levels, unnamed)))


def _usual_event(levels: Levels, censorings: Sequence[int] | None) -> list[int]:
    """The status 1, unless its label or the declared ``censorings`` say that it is censoring."""
    one = levels.find(1)
    is_flag = all(_SAYS_YES.fullmatch(name) or _SAYS_NO.fullmatch(name) for name in levels.labels)
    if censorings is None and is_flag and _NAMES_CENSORING.fullmatch(levels.column):
        raise MatchwiseError(
            f"In a status called {levels.column!r}, 1 or yes may mark the event, or its absence. "
            f"Say which of {listing(levels.labels)} is censoring, with censored=."
        )
    if censorings is None:
        every_level = range(len(levels.labels))
        censorings = [level for level in every_level if _says_censored(levels.labels[level])]
    if one is not None and one not in censorings:
        return [one]
    rest = levels.others(censorings)
    # Where no status is 1, another bare number may well be a competing event.
    lacks_event = one is None and levels.are_numbers
    if not rest or (len(rest) == 1 and censorings and not lacks_event):
        return rest
    raise MatchwiseError(
        f"The status {levels.column!r} has the values {listing(levels.labels, 20)}. Choose among "
        "them for event=."
    )


def _named(levels: Levels, value: object, option: str) -> list[int]:
    """The levels that an option names. Some of its values may be absent, as may a status of 0."""
    values = one_or_more(value, option)
    present = [each for each in values if levels.find(each) is not None]
    if not values or (not present and values == [0]):
        return []
    return levels.chosen(present or values, option)


def _taken_as_competing(levels: Levels, unnamed: Sequence[int]) -> list[Finding]:
    """Words that nobody explained may be ways of leaving the study."""
    names = levels.names(unnamed)
    doubtful = [name for name in names if not (levels.are_numbers or _SAYS_RIVAL.search(name))]
    if not doubtful:
        return []
    message = (
        f"In {levels.column!r}, {listing(doubtful)} is taken to rule the event out, as death does. "
        "Confirm that with competing=, or name it with censored= if it only ends follow-up."
    )
    return [Finding("competing_assumed", message, {"column": levels.column, "values": doubtful})]


def _says_censored(label: str) -> bool:
    return any(words.fullmatch(label) for words in (_SAYS_NO, _SAYS_NO_EVENT, _SAYS_LEFT))


def _is_censoring(levels: Levels, level: int) -> bool:
    label = levels.labels[level]
    is_coded_zero = bool(levels.codes) and levels.codes[level] == "0"
    return _says_censored(label) or (is_coded_zero and not _SAYS_RIVAL.search(label))


def _refuse_unknown(levels: Levels, suspects: Sequence[int], remedy: str) -> None:
    unknown = [level for level in suspects if _looks_unknown(levels, level)]
    if unknown:
        names = levels.names(unknown)
        count = np.count_nonzero(np.isin(levels.positions, unknown))
        raise MatchwiseError(
            f"The {levels.role} {levels.column!r} has the unknown code {listing(names)}, in "
            f"{count:,} rows. If that means missing, read the file with na_values={names!r}. "
            f"{remedy}"
        )


def _looks_unknown(levels: Levels, level: int) -> bool:
    label = levels.labels[level]
    with suppress(ValueError):
        code = float(label)
        is_isolated = code >= _LEAST_FILL_CODE and levels.find(code - 1) is None
        return code < 0 or not code.is_integer() or is_isolated
    return is_nonresponse(label)


def _coding(
    levels: Levels, status: Floats, events: Sequence[int], others: dict[str, list[int]]
) -> Coding:
    names = levels.names(events)
    is_plain = all(_SAYS_YES.fullmatch(name) for name in names)
    event = None if is_plain else " or ".join(names)
    if is_plain and len(levels.labels) <= 2 and not others.get("competing"):
        return Coding(status, event, ())
    meanings = {"the event": names} | {key: levels.names(each) for key, each in others.items()}
    phrases = [f"{listing(each, 12)} is {meaning}" for meaning, each in meanings.items() if each]
    message = f"In {levels.column!r}, {'; '.join(phrases)}."
    data = {"column": levels.column, "event": names}
    return Coding(status, event, (Finding("event_coding", message, data, "note"),))
