"""How alike the two groups are, before and after matching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.covariates import Covariates, is_name, name_list
from matchwise.data.imputations import Label
from matchwise.data.sample import Sample, read_sample
from matchwise.design.design import Design
from matchwise.design.estimand import Estimand
from matchwise.design.imputed import AnyDesign, ImputedDesign, distinct_decisions, findings_across
from matchwise.design.keywords import explaining_keywords
from matchwise.design.match_steps import match_sample
from matchwise.design.panel.design import PanelDesign
from matchwise.design.pools.held_rows import naming_held_rows
from matchwise.design.strata.binning import Closed
from matchwise.design.strata.unmatched import Unmatched
from matchwise.design.weighting.supplied import SuppliedWeights
from matchwise.diagnostics.balance.ami import Mahalanobis
from matchwise.diagnostics.balance.averaging import averaged
from matchwise.diagnostics.balance.categories import category_table
from matchwise.diagnostics.balance.codes import unbalanced_codes
from matchwise.diagnostics.balance.l1 import Bins, Histogram
from matchwise.diagnostics.balance.table import Subset, balance_table
from matchwise.diagnostics.balance.terms import Term, list_terms
from matchwise.diagnostics.balance.verdict import BALANCED, verdict
from matchwise.diagnostics.balance.weighting import Weighting, after_matching, unmatched
from matchwise.diagnostics.characteristics.groups import SampleGroups
from matchwise.diagnostics.characteristics.table_one import WithTableOne
from matchwise.diagnostics.panel_balance import PanelBalance, panel_balance
from matchwise.display import Displayable, draw
from matchwise.distances.propensity import Propensity
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like, listing
from matchwise.io.reading import Decision
from matchwise.options import require_choice, require_count, require_flag, require_number
from matchwise.runtime.forks import refuse_broken_fork

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SUBGROUPS = 1_000
MOST_DRAWS = 100_000
_GROUPS = {"treated": True, "control": False}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Balance(WithTableOne, Displayable):
    """Balance term by term, and overall. The overall measures are computed on first use.

    Parameters
    ----------
    table
        A row for each ``covariate`` and ``stage``. ``smd`` is ``difference / sd``, and ``sd`` is
        the same at both stages. A number with gaps is described by its observed values, and the
        row of its indicator gives the share missing.
    subgroups
        The same table within each ``subgroup``, if ``by`` named a column.
    reading
        What was decided while reading the data.
    """

    table: Frame
    subgroups: Frame | None
    findings: tuple[Finding, ...]
    reading: tuple[Decision, ...]
    design: Design = field(repr=False)
    terms: Sequence[Term] = field(repr=False)
    stages: Mapping[str, Weighting] = field(repr=False)
    histogram: Histogram = field(repr=False)
    mahalanobis: Mahalanobis = field(repr=False)

    @property
    def sizes(self) -> Frame:
        """``units`` and their ``effective_size``, by ``group`` and ``stage``."""
        rows = []
        for stage, weighting in self.stages.items():
            for group, treated in _GROUPS.items():
                arm = weighting.arm(treated)
                rows.append((group, stage, arm.size, arm.effective_size))
        return self._frame(rows, ["group", "stage", "units", "effective_size"])

    @property
    def categories(self) -> Frame:
        """For each category and ``stage``, one ``smd`` for all its levels, and one for each.

        The first has no ``level``, and is Yang and Dalton's (2012). All are in standard deviations
        pooled over both unmatched groups, whatever the estimand.
        """
        variables = [term.first for term in self.terms if term.second is None]
        return like(category_table(variables, self.stages), self.design.sample.data)

    @property
    def reuse(self) -> Frame:
        """How many ``units`` of each ``group`` serve as a match for ``uses`` units."""
        links = self.design.require_links("Counting reuse")
        rows = []
        for name, treated in _GROUPS.items():
            units = np.bincount(links.use_counts[self.design.sample.arm(treated)])
            if len(units) > 1:
                rows += [(name, int(uses), int(units[uses])) for uses in np.flatnonzero(units)]
        return self._frame(rows, ["group", "uses", "units"])

    @cached_property
    def ami(self) -> float:
        """After matching, the mean Mahalanobis distance from a target to the other group."""
        self.design.sample.require_whole("The average Mahalanobis imbalance")
        return self.mahalanobis.ami(self.stages["after"])

    @cached_property
    def l1(self) -> float:
        """After matching, the share of the groups' histograms that does not overlap."""
        self.design.sample.require_whole("L1")
        return self.histogram.l1(self.stages["after"])

    @property
    def bins(self) -> dict[str, list[float]]:
        """The edges of the bins behind every L1 here."""
        return self.histogram.edges

    @cached_property
    def imbalance(self) -> Frame:
        """``ami`` and ``l1`` by ``stage``, beside what random assignment of those units gives.

        ``mean_distance`` is the Mahalanobis distance between the groups' weighted means.
        """
        self.design.sample.require_whole("The table of overall imbalance")
        rows = [
            (
                stage,
                self.ami if stage == "after" else self.mahalanobis.ami(weighting),
                self.mahalanobis.random_ami(weighting),
                self.histogram.l1(weighting),
                self.histogram.random_l1(weighting),
                self.mahalanobis.between_means(weighting),
            )
            for stage, weighting in self.stages.items()
        ]
        return self._frame(rows, ["stage", "ami", "ami_random", "l1", "l1_random", "mean_distance"])

    @cached_property
    def scores(self) -> Floats:
        """The unmatched units' probabilities of treatment: the design's own, or else a logit's."""
        design = self.design
        if design.score is not None and design.untrimmed is None:
            return design.score.probability
        # The slight penalty lets groups with no overlap be fitted.
        return Propensity(penalty=1e-3).fit(design.before, design.seed).probability

    def _described(self) -> tuple[Design, list[SampleGroups]]:
        return self.design, [SampleGroups(self.design, self.terms, self.stages)]

    def plot(
        self,
        kind: Literal["love", "overlap", "distributions"] = "love",
        covariates: str | Sequence[str] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw standardised differences, the overlap of scores, or covariates' distributions.

        ``covariates`` picks what to show; by default all, or the least balanced of many.
        """
        require_choice("kind", kind, ("love", "overlap", "distributions"))
        if kind != "overlap":
            return draw(f"balance.{kind}", self, labels, ax, covariates=covariates)
        if covariates is not None:
            raise MatchwiseError("The overlap plot shows scores, not covariates. Leave them out.")
        return draw("balance.overlap", self, labels, ax)

    def _frame(self, rows: Sequence[tuple[Any, ...]], columns: list[str]) -> Frame:
        return like(pl.DataFrame(rows, columns, orient="row"), self.design.sample.data)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImputedBalance(WithTableOne, Displayable):
    """Balance over imputations. Each table holds the means of the imputations' own.

    Beside ``smd``, tables have its range as ``smd_min`` and ``smd_max``, and its largest absolute
    value as ``smd_worst``. They have no p-values.

    Parameters
    ----------
    balances
        The ordinary balance of each imputation, by its number.
    """

    balances: Mapping[Label, Balance]

    @property
    def first(self) -> Balance:
        return next(iter(self.balances.values()))

    @cached_property
    def table(self) -> Frame:
        """As ``Balance.table``, averaged over the imputations."""
        return averaged([each.table for each in self.balances.values()])

    @property
    def subgroups(self) -> Frame | None:
        """As ``Balance.subgroups``, averaged over the imputations."""
        if self.first.subgroups is None:
            return None
        return averaged([each.subgroups for each in self.balances.values()])

    @property
    def categories(self) -> Frame:
        """As ``Balance.categories``, averaged over the imputations."""
        return averaged([each.categories for each in self.balances.values()])

    @property
    def sizes(self) -> Frame:
        """As ``Balance.sizes``, averaged over the imputations."""
        return averaged([each.sizes for each in self.balances.values()])

    @property
    def findings(self) -> tuple[Finding, ...]:
        return findings_across({label: each.findings for label, each in self.balances.items()})

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return distinct_decisions([each.reading for each in self.balances.values()])

    def _described(self) -> tuple[Design, list[SampleGroups]]:
        balances = self.balances.values()
        groups = [SampleGroups(each.design, each.terms, each.stages) for each in balances]
        return self.first.design, groups

    def plot(
        self,
        kind: Literal["love"] = "love",
        covariates: str | Sequence[str] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the mean standardised differences, each with its range over the imputations."""
        if kind != "love":
            label = next(iter(self.balances))
            raise MatchwiseError(
                f"Only the 'love' plot pools imputations. Draw any other for one of them, as in "
                f"balance.balances[{label!r}].plot({kind!r})."
            )
        return draw(
            "balance.love", self.first, labels, ax, covariates=covariates, pooled=self.table
        )


@overload
def balance(design: Design, **options: Any) -> Balance: ...
@overload
def balance(design: PanelDesign) -> PanelBalance: ...
@overload
def balance(design: ImputedDesign, **options: Any) -> ImputedBalance: ...
@overload
def balance(
    design: Frame, treatment: str, covariates: str | Sequence[str], **options: Any
) -> Balance: ...
@explaining_keywords  # type: ignore[misc]
@naming_held_rows
def balance(
    design: AnyDesign | PanelDesign | Frame,
    treatment: str | None = None,
    covariates: str | Sequence[str] | None = None,
    *,
    extra: str | Sequence[str] | None = None,
    interactions: bool = False,
    by: str | None = None,
    bootstrap: int = 0,
    bins: Bins = None,
    closed: Closed = "right",
    weights: Any = None,
    sampling_weights: str | None = None,
    estimand: Estimand | None = None,
    treated: object = None,
    control: object = None,
    missing: Literal["error", "drop", "indicator"] | None = None,
) -> Balance | ImputedBalance | PanelBalance:
    """Compare the groups before and after matching. No outcome is read.

    Parameters
    ----------
    design
        What ``match`` returned; or a table, with ``treatment``, ``covariates`` and any ``weights``.
    extra
        Columns, or a formula, to check although they were not matched on.
    interactions
        Whether to check squares and two-way products too.
    by
        A column within whose values balance is also checked.
    bootstrap
        Draws for a ``ks_p_value`` column, such as 1000.
    bins, closed
        For L1: a number of bins for every covariate or for each by name, and the side on which
        they hold their edge. By default, the random binning that gives the median L1.
    weights
        For a table: a column's name, a pandas Series or an array, from any matching or weighting.
    sampling_weights
        For a table: a column that weights both stages. ``weights`` are multiplied by it.
    estimand, treated, control, missing
        For a table, as for ``match``.

    Returns
    -------
    Balance or ImputedBalance
        The ``table`` of standardised mean differences and other statistics, with findings.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"])
    >>> table = mw.balance(design, extra="re75").table
    >>> table.filter(stage="after")["covariate"].to_list()
    ['age', 'education', 're75']
    >>> round(mw.balance(data, "treat", ["age"]).table["smd"][0], 2)
    0.11
    """
    refuse_broken_fork()
    require_flag("interactions", interactions)
    require_count("bootstrap", bootstrap, 0)
    require_number("bootstrap", bootstrap, 0, MOST_DRAWS)
    for_tables = {
        "treatment": treatment,
        "covariates": covariates,
        "weights": weights,
        "treated": treated,
        "control": control,
        "sampling_weights": sampling_weights,
        "estimand": estimand,
        "missing": missing,
    }
    given = {name: value for name, value in for_tables.items() if value is not None}
    if isinstance(design, PanelDesign):
        if given or any((extra, interactions, by, bootstrap, bins)):
            raise MatchwiseError(
                "A panel design's balance is in the covariates and lags that it was matched on, "
                "and takes no options. Leave them out."
            )
        return panel_balance(design)
    is_table = not isinstance(design, AnyDesign)
    if is_table:
        design = _design_of_table(design, **given)
    elif given:
        raise MatchwiseError(
            f"A design already settles {listing(given)}. Leave that out; name further variables "
            "with extra=, or pass a table instead of the design."
        )
    if isinstance(design, ImputedDesign):
        if bootstrap:
            raise MatchwiseError("bootstrap= gives p-values, which do not pool. Leave it out.")
        options = {"interactions": interactions, "by": by, "bins": bins, "closed": closed}
        balances = design.each(lambda each: balance(each, extra=extra, **options))
        return ImputedBalance(balances=balances)
    sample = design.before
    if bootstrap:
        sample.require_whole("bootstrap=")
    before = unmatched(sample)
    after = after_matching(design, paired=True)
    stages = {"before": before, "after": after}
    histogram = Histogram(sample, before, bins, closed, design.seed)
    more = _extra_covariates(sample, extra)
    terms = list_terms(sample, more.variables, interactions)

    def tabulate(subsets: list[Subset]) -> pl.DataFrame:
        return balance_table(terms, subsets, before, design.target, bootstrap, design.seed)

    table = tabulate([Subset(stages)])
    variables = [term.first for term in terms if term.second is None]
    findings = [
        *verdict(design, table, after),
        *unbalanced_codes(variables, before, after, design.target, BALANCED),
    ]
    subgroups = None
    if by is not None:
        subsets, on_subgroups = _subgroups(sample, by, stages)
        subgroups = like(tabulate(subsets), sample.data)
        findings += on_subgroups
    read = sample.also_reading([*more.sources, *name_list(by, "by")])
    findings += more.findings
    if is_table:
        findings += [*read.findings, *sample.covariates.findings]
    else:
        # The design has already shown how its own columns were read.
        findings += [finding for finding in read.findings if finding not in sample.findings]
    return Balance(
        table=like(table, sample.data),
        subgroups=subgroups,
        findings=tuple(findings),
        reading=read.reading,
        design=design,
        terms=terms,
        stages=stages,
        histogram=histogram,
        mahalanobis=Mahalanobis(sample, design.target, design.seed),
    )


def _design_of_table(
    data: Frame,
    treatment: str | None = None,
    covariates: str | Sequence[str] | None = None,
    weights: Any = None,
    sampling_weights: str | None = None,
    estimand: Estimand = "ATT",
    **options: Any,
) -> Design:
    if treatment is None or covariates is None:
        raise MatchwiseError(
            "balance needs the design that match returned, or a table with its treatment and "
            "covariates: balance(data, 'treat', ['age', 'income'], weights='w')."
        )
    named = [str(weights)] if is_name(weights) else []
    sample = read_sample(
        data, treatment, covariates, weights=sampling_weights, also_needed=named, **options
    )
    if weights is None:
        return match_sample(sample, Unmatched(), estimand)
    method = SuppliedWeights(weights=sample.aligned(weights, "weights"))
    return match_sample(sample, method, estimand)


def _extra_covariates(sample: Sample, extra: str | Sequence[str] | None) -> Covariates:
    if extra is None or not any(name_list(extra, "extra")):
        return Covariates(variables=(), sources=())
    return sample.more_covariates(extra)


def _subgroups(
    sample: Sample, by: str, stages: Mapping[str, Weighting]
) -> tuple[list[Subset], list[Finding]]:
    if not is_name(by):
        raise MatchwiseError(f"by should name one column, not be {by!r}.")
    column = sample.variable(by, "subgroup column", as_category=True, allow_gaps=True)
    if len(column.levels) > MOST_SUBGROUPS:
        raise MatchwiseError(
            f"Column {column.name!r} has {len(column.levels):,} values; the limit for subgroups is "
            f"{MOST_SUBGROUPS:,}. Group its values first."
        )
    codes = column.values.astype(np.int64)
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    subsets = []
    one_sided = []
    for level, rows in zip(column.levels, members, strict=True):
        within = {stage: weighting.among(rows) for stage, weighting in stages.items()}
        usable = {
            stage: weighting for stage, weighting in within.items() if weighting.has_both_arms
        }
        if usable:
            subsets.append(Subset(usable, level, rows))
        if len(usable) < len(within):
            one_sided.append(level)
    if not subsets:
        raise MatchwiseError(
            f"No value of {column.name!r} has both treated units and controls. "
            "Choose another column for by."
        )
    if not one_sided:
        return subsets, []
    message = (
        f"Where {column.name!r} is {listing(one_sided)}, only one group is left after matching, so "
        "there is no balance to show. To keep both, match on it with exact=."
    )
    return subsets, [Finding("one_sided_subgroups", message, {"subgroups": one_sided})]
