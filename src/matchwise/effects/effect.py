"""The results of estimation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.design.weights import Weights
from matchwise.display import Displayable, draw
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.outcomes.endpoint import ARM_NAMES, OutcomeKind
from matchwise.effects.outcomes.outcome import Outcome
from matchwise.effects.scales import MEASURES, Scale
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, listing, to_polars
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PLOTS = {
    "survival": "survival.curves",
    "curve": "effect.curve",
    "forest": "forest.forest",
    "flow": "flow.of_effect",
}


@dataclass(frozen=True, eq=False, repr=False)
class Basis:
    """What an effect was estimated from, for the analyses that come after it.

    ``weights`` are those of the design, or of its subgroup. ``outcome`` is made on request, and so
    are the effects ``on_every_scale``, if there is a table of ``measures`` to hold them.
    """

    design: Design
    weights: Weights
    outcome: Callable[[], Outcome]
    on_every_scale: Callable[[], Sequence["Effect"]] | None = None

    @cached_property
    def values(self) -> Floats:
        """Each unit's outcome, or NaN.

        For a rate or a time to an event they are pseudo-outcomes, whose means differ as the rates,
        the risks at the horizon or the restricted means do.
        """
        outcome = self.outcome()
        return np.where(outcome.known, outcome.raw, np.nan)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect(Displayable):
    """The effect of the treatment on one outcome.

    Parameters
    ----------
    estimate
        The effect, on the ``scale``: a difference is treated less control, and a ratio treated over
        control.
    scale
        How the groups are compared, such as ``"difference"`` or ``"hazard"``.
    estimand
        Whose effect it is: ``"ATT"``, ``"Feasible ATT"`` if some treated have no match, and so on.
    std_error, interval, p_value
        NaN when they cannot be estimated; a finding then says why. The p-value is two-sided. For
        a ratio, the interval is symmetric in logarithms.
    log_std_error
        For a ratio, the standard error of its logarithm; otherwise NaN.
    inference
        The kind of standard error, in words.
    bias_correction
        ``"flexible"``, ``"curved"``, ``"linear"``, ``"cross-fitted"`` or ``"none"``.
    mean_treated, mean_control
        The mean outcome of the units that the estimand is about, with treatment and without: a
        risk, a rate or a restricted mean if the outcome is one. Beside a hazard ratio they are the
        risks, uncorrected, by the time in ``details["risks_at"]``.
    outcome_kind
        ``"amount"``, ``"binary"``, ``"rate"`` or ``"survival"``.
    event, horizon
        The value that counts as the event, unless it is plainly 1 or yes, and the time up to which
        events count.
    units, units_total
        How many units the estimate is about, and how many the estimand asked for.
    details
        What is particular to the inference, such as the worst-case bias.
    placebos
        The same analysis of outcomes that the treatment cannot have changed.
    reading
        What was decided while reading the data.
    findings
        The design's warnings, any imbalance that it left, and remarks on the estimate itself.
    design
        What it was estimated on.
    options
        The ``inference`` and ``bias_correction`` as objects, ``exact_tests``, and the outcome's
        ``columns``.
    degrees_of_freedom
        Of the Student distribution behind the interval; infinite for a normal one.
    is_binary
        Whether the outcome is yes or no.
    by, subgroup
        The column or condition, and its level, that the effect is about, if any.
    """

    outcome: str
    estimand: str
    estimate: float
    std_error: float
    interval: tuple[float, float]
    p_value: float
    level: float
    inference: str
    degrees_of_freedom: float
    bias_correction: CorrectionKind
    scale: Scale
    is_binary: bool
    mean_treated: float
    mean_control: float
    units: int
    units_total: int
    log_std_error: float = math.nan
    outcome_kind: OutcomeKind = "amount"
    event: str | None = None
    horizon: float | None = None
    by: str | None = None
    subgroup: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    placebos: tuple["Effect", ...] = ()
    reading: tuple[Decision, ...] = ()
    findings: tuple[Finding, ...] = ()
    design: AnyDesign | PanelDesign = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    is_matched: bool = field(default=True, repr=False)
    works: tuple[str, ...] = field(default=(), repr=False)
    tables: Mapping[str, Callable[[], Frame]] = field(default_factory=dict, repr=False)
    basis: Basis | None = field(default=None, repr=False)

    @property
    def is_ratio(self) -> bool:
        """Whether no effect is 1, and errors are those of the logarithm."""
        return MEASURES[self.scale].is_ratio

    @property
    def no_effect(self) -> float:
        """1 for a ratio, and 0 for a difference."""
        return 1.0 if self.is_ratio else 0.0

    @property
    def nearer_end(self) -> float:
        """The point of the interval that is nearest to no effect. NaN without an interval."""
        lower, upper = self.interval
        if math.isnan(lower) or math.isnan(upper):
            return math.nan
        return min(max(self.no_effect, lower), upper)

    @property
    def label(self) -> str:
        """The outcome, with any subgroup."""
        if self.subgroup is None:
            return self.outcome
        return f"{self.outcome} where {self.by} is {self.subgroup}"

    @property
    def blocks(self) -> Frame:
        """The effect within each stratum, for designs that have strata."""
        return self._table("blocks", "a design with several strata")

    @property
    def coefficients(self) -> Frame:
        """Every coefficient of the regression."""
        return self._table("coefficients", "Regression or Lin inference on one sample")

    @property
    def curve(self) -> Frame:
        """The interval under weaker and stronger assumptions."""
        return self._table("curve", "Honest or Rosenbaum inference")

    @property
    def counts(self) -> Frame:
        """Each group's units and events as observed, beside its adjusted ``estimate``."""
        return self._table("counts", "a binary outcome, a Rate or a Survival")

    @property
    def observed(self) -> dict[str, float | None]:
        """The ``counts`` by names such as ``treated_events``; all None for an amount."""
        names = [(group, name) for group in ARM_NAMES for name in ("events", "units")]
        if "counts" not in self.tables:
            return {f"{group}_{name}": None for group, name in names}
        rows = {row["group"]: row for row in to_polars(self.counts).to_dicts()}
        return {f"{group}_{name}": rows[group][name] for group, name in names}

    @property
    def measures(self) -> Frame:
        """The effect on every ``scale`` that suits the outcome and the design."""
        return self._table("measures", "the usual inferences on an event, a Rate or a Survival")

    @property
    def survival(self) -> Frame:
        """Each group's weighted curve, with its band and the units at risk. It is not corrected."""
        return self._table("survival", "a Survival outcome")

    def plot(
        self,
        kind: Literal["survival", "curve", "forest", "flow"] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw survival curves, the ``curve``, the interval, or the flow of who was analysed.

        By default it is the first of these that the effect has.
        """
        kinds = [name for name in _PLOTS if name in self.tables or name in ("forest", "flow")]
        kind_drawn = kinds[0] if kind is None else kind
        require_choice("kind", kind_drawn, kinds)
        return draw(_PLOTS[kind_drawn], self, labels, ax)

    def _table(self, name: str, needs: str) -> Frame:
        if name not in self.tables:
            raise MatchwiseError(f"This effect has no {name}, which comes with {needs}.")
        return self.tables[name]()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Displayable):
    """Effects on several outcomes, or in several subgroups.

    Iterate over it, or index it by position, outcome, subgroup, or a pair of the last two.
    A subgroup is a level, which may follow its column, as in ``"sex=male"``.

    Parameters
    ----------
    table
        A row for each effect. ``p_holm`` is the p-value adjusted for testing them all.
    heterogeneity
        For each outcome, the p-value of a test that the subgroups' effects are equal. If ``by``
        is a list, there is one for each pair of an outcome and a column.
    overall
        With subgroups, each outcome's effect on all the units.
    effects
        Each ``Effect``, in the order of the table.
    by
        The column or columns of the subgroups, if any.
    placebos
        The effects on outcomes that the treatment cannot have changed.
    """

    effects: tuple[Effect, ...]
    table: Frame = field(repr=False)
    by: str | tuple[str, ...] | None = None
    heterogeneity: Mapping[str | tuple[str, str], float] = field(default_factory=dict)
    overall: Mapping[str, Effect] = field(default_factory=dict)
    placebos: tuple[Effect, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.effects[0].reading

    def __iter__(self) -> Iterator[Effect]:
        return iter(self.effects)

    def __len__(self) -> int:
        return len(self.effects)

    def __getitem__(self, key: int | str | tuple[str, str]) -> Effect:
        if isinstance(key, int):
            return self.effects[key]
        found = [effect for effect in self if key in _keys(effect)]
        if len(found) != 1:
            choices = [_keys(effect)[-1] for effect in self]
            raise MatchwiseError(f"{key!r} does not name one effect. Use {listing(choices)}.")
        return found[0]

    def plot(
        self, *, labels: Mapping[str, str] | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the forest plot. Each effect has its own curves and flow diagram."""
        return draw("forest.forest", self, labels, ax)


def measures_table(effects: Sequence[Effect]) -> pl.DataFrame:
    """A row for one effect on each of several scales."""
    rows = [
        (effect.scale, effect.estimate, effect.std_error, *effect.interval, effect.p_value)
        for effect in effects
    ]
    names = ["scale", "estimate", "std_error", "lower", "upper", "p_value"]
    return pl.DataFrame(rows, names, orient="row").fill_nan(None)


def heterogeneity_key(by: str | tuple[str, ...] | None, effect: Effect) -> str | tuple[str, str]:
    """Where ``Effects.heterogeneity`` has the test that a subgroup's effect is part of."""
    return (effect.outcome, str(effect.by)) if isinstance(by, tuple) else effect.outcome


def _keys(effect: Effect) -> list[str | tuple[str, str]]:
    """What picks an effect out of several, with the fullest last."""
    if effect.subgroup is None:
        return [effect.outcome]
    subgroups = [effect.subgroup, f"{effect.by}={effect.subgroup}"]
    return [effect.outcome, *subgroups, *((effect.outcome, each) for each in subgroups)]
