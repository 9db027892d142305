"""Outcomes that one column holds: an amount, or whether an event happened."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats
from matchwise.data.covariates import Variable
from matchwise.data.levels import Levels
from matchwise.effects.outcomes.coding import (
    Coding,
    binary_coding,
    event_levels,
    evident_event,
    few_levels,
    refuse_flag_with_unknowns,
)
from matchwise.effects.outcomes.columns import OutcomeReader
from matchwise.effects.outcomes.endpoint import (
    Arms,
    Endpoint,
    NotEstimable,
    OutcomeKind,
    Quantity,
    WithinSets,
    ratio_counts,
)
from matchwise.effects.outcomes.outcome import Events, Outcome, scaled_outcome
from matchwise.effects.scales import Scale
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing
from matchwise.stats.conditional_odds import ConditionalOdds
from matchwise.stats.exact_counts import EventCount


@dataclass(frozen=True, eq=False, kw_only=True)
class Amount(Endpoint):
    """``codes`` are its two values, if they may well stand for an event and its absence."""

    outcome: Outcome
    codes: tuple[str, ...] = ()

    kind: ClassVar[OutcomeKind] = "amount"

    @property
    def scales(self) -> tuple[Scale, ...]:
        return ("difference",) if self.codes else ("difference", "ratio")

    def refusal_of(self, scale: Scale) -> str:
        if self.codes and scale in ("ratio", "odds", "conditional-odds"):
            return _event_needed(self.name, self.codes)
        return super().refusal_of(scale)

    def quantity(self, scale: Scale, arms: Arms) -> Quantity:
        return Quantity(self.outcome)


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Amount):
    kind = "binary"

    @property
    def scales(self) -> tuple[Scale, ...]:
        if self.codes:
            return ("difference",)
        return ("difference", "ratio", "odds", "conditional-odds")

    @property
    def occurred(self) -> Bools:
        assert self.outcome.events is not None
        return self.outcome.events.occurred

    def quantity(self, scale: Scale, arms: Arms) -> Quantity:
        if scale == "conditional-odds":
            return self._conditional(arms)
        if arms.sets is not None and _are_small(arms):
            return Quantity(self.outcome, _discordant_counts(self.occurred, arms))
        treated, control = (
            EventCount.of(self.occurred[units], shares, float(shares @ shares)).binomial()
            for units, shares in zip(arms.members, arms.shares, strict=True)
        )
        return Quantity(self.outcome, (treated, control))

    def counts(self, arms: Arms) -> dict[str, list[Any]]:
        return {"events": arms.totals(self.occurred)}

    def _conditional(self, arms: Arms) -> Quantity:
        model = ConditionalOdds(arms.set_numbers, arms.treated[arms.used], self.occurred[arms.used])
        control_count, treated_count = model.informative
        if math.isnan(model.log_ratio):
            raise NotEstimable(
                f"The conditional odds ratio of {self.name!r} cannot be estimated: in sets whose "
                f"members differ, the treated have {treated_count:,} events and the controls "
                f"{control_count:,}. Use scale='difference', whose test is exact."
            )
        return Quantity(
            self.outcome,
            ratio_counts(treated_count, control_count, math.exp(model.log_ratio)),
            within_sets=WithinSets(model.log_ratio, model.information, model.scores()),
        )


def read_column(reader: OutcomeReader, name: str | int, event: object = None) -> Amount:
    """The column as an event, if ``event`` names one or its two values do; else as an amount."""
    series = reader.series(name)
    if event is not None:
        named = event_levels(series, reader.role)
        return _binary(reader, binary_coding(named, named.chosen(event, "event")))
    levels = few_levels(series, reader.role)
    if levels is not None:
        if len(levels.labels) == 2:
            return _two_valued(reader, series, levels)
        refuse_flag_with_unknowns(levels)
    return _amount(reader, reader.numbers(series), ())


def _two_valued(reader: OutcomeReader, series: pl.Series, levels: Levels) -> Amount:
    event = evident_event(levels)
    if event is not None:
        return _binary(reader, binary_coding(levels, [event]))
    labels = tuple(levels.labels)
    if not levels.codes and not any(character.isdigit() for character in "".join(labels)):
        raise MatchwiseError(_event_needed(series.name, labels))
    values = reader.numbers(series)
    low, high = Variable(series.name, values[~np.isnan(values)]).bounds
    higher = [int(levels.positions[np.nanargmax(values)])]
    if (low, high) in ((0, 1), (1, 2)):
        # A difference is the same whatever the codes mean, once it says which value it is about.
        return _binary(reader, binary_coding(levels, higher), labels if low else ())
    are_codes = low > 0 and low.is_integer() and high.is_integer()
    return _amount(reader, values, labels if are_codes else ())


def _amount(reader: OutcomeReader, values: Floats, codes: tuple[str, ...]) -> Amount:
    (name,) = reader.names
    known = reader.known(values)
    return Amount(
        name=name,
        known=known,
        columns=(name,),
        findings=tuple(reader.findings),
        outcome=scaled_outcome(name, values, known),
        codes=codes,
    )


def _binary(reader: OutcomeReader, coding: Coding, codes: tuple[str, ...] = ()) -> Binary:
    (name,) = reader.names
    known = reader.known(coding.status)
    events = Events(coding.status == 1)
    return Binary(
        name=name,
        known=known,
        columns=(name,),
        event=coding.event,
        findings=(*reader.findings, *coding.findings),
        outcome=scaled_outcome(name, coding.status, known, events, is_risk=True),
        codes=codes,
    )


def _event_needed(name: str, values: tuple[str, ...]) -> str:
    return (
        f"{name!r} has the two values {listing(values)}. Say which one is the event, with event=."
    )


def _are_small(arms: Arms) -> bool:
    """Whether each set has one treated unit or one control."""
    is_treated = arms.treated[arms.used]
    sizes = [np.bincount(arms.set_numbers, arm) for arm in (is_treated, ~is_treated)]
    return bool((np.minimum(*sizes) == 1).all())


def _discordant_counts(occurred: Bools, arms: Arms) -> tuple[EventCount, EventCount]:
    """What the two arms of a set have in common says nothing about the effect."""
    # Count the rarer of events and non-events, whose limits cannot run past 0 or 1.
    is_common = sum(arms.means(occurred)) > 1
    is_treated = arms.treated[arms.used]
    by_arm = []
    for arm, units, shares in zip((True, False), arms.members, arms.shares, strict=True):
        by_unit = shares * (occurred[units] != is_common)
        by_arm.append(np.bincount(arms.set_numbers[is_treated == arm], by_unit))
    shared = np.minimum(*by_arm)
    treated, control = (
        EventCount.of(excess > 1e-15, excess, float(shares @ shares), base=shared.sum())
        for excess, shares in zip(by_arm - shared, arms.shares, strict=True)
    )
    return (treated.taken_from(1), control.taken_from(1)) if is_common else (treated, control)
