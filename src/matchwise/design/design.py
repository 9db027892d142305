"""The result of matching or weighting."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.attrition import Attrition
from matchwise.data.covariates import name_list
from matchwise.data.sample import Sample
from matchwise.design.assignment import STRUCTURES, Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand, attained
from matchwise.design.later_data import join_later
from matchwise.design.links import Links
from matchwise.design.method import Method
from matchwise.design.separation import SEPARATED
from matchwise.design.storage.archive import destination, write_archive
from matchwise.design.storage.writing import Contents, method_record
from matchwise.design.trimming import Trim
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, column_names, is_pandas, like, resolve
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Array = TypeVar("Array", Floats, Ints)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Assignment, Displayable):
    """Who is compared with whom, and with what weight, chosen without seeing any outcome.

    Parameters
    ----------
    sample
        The units that the method saw.
    target
        The estimand asked for. ``estimand`` is the one attained.
    untrimmed
        The sample before units were dropped for their scores, when any could be.
    fixed_columns
        The ``source_columns``, once the data is no longer the table that was matched.
    """

    sample: Sample
    method: Method
    target: Estimand
    seed: int = 0
    untrimmed: Sample | None = None
    fixed_columns: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        assignment: Assignment,
        sample: Sample,
        method: Method,
        target: Estimand,
        seed: int,
        **more: Any,
    ) -> "Design":
        decided = {field.name: getattr(assignment, field.name) for field in fields(Assignment)}
        return cls(sample=sample, method=method, target=target, seed=seed, **decided, **more)

    @property
    def before(self) -> Sample:
        """The units before trimming and matching, against which balance is judged."""
        return self.sample if self.untrimmed is None else self.untrimmed

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The covariates as given, and the other options on the data that were set."""
        return self.sample.arguments

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.sample.reading

    @property
    def estimand(self) -> str:
        """``target``, or "Feasible ATT" and so on when some of its units have no match."""
        return attained(self.target, self.targets_kept, self.targets_total)

    @cached_property
    def targets_total(self) -> int:
        """How many rows of the data the estimand is about."""
        attrition = self.sample.attrition
        total = sum(attrition.total(arm) for arm in TARGET_ARMS[self.target])
        if self.target == "ATO":
            # A score of 0 or 1 is an overlap weight of 0, so such a unit is no target.
            total -= attrition.counts().get(SEPARATED, 0)
        return total

    @cached_property
    def targets_kept(self) -> int:
        """How many of the units whose effect is wanted the design keeps."""
        return int(np.count_nonzero(self.unit_weights.is_target))

    @property
    def undrawn_controls(self) -> int:
        """Those of a large pool that would have had a weight, but were not drawn."""
        pool = self.sample.pool
        if pool is None or pool.weighted_controls is None:
            return 0
        in_use = np.count_nonzero(self.unit_weights.donor[self.sample.control_rows])
        return max(pool.weighted_controls - int(in_use), 0)

    @cached_property
    def attrition(self) -> Attrition:
        """The rows excluded from the sample, and then the targets left without a match."""
        attrition = self.sample.attrition
        for reason, units in self.lost:
            attrition = attrition.without(reason, self.sample.rows[units])
        return attrition

    @cached_property
    def weights(self) -> Floats:
        """A weight for each row of the data, 0 when unused.

        A matched target weighs 1 (or its sampling weight) and shares the same amount among its
        matches, so the two arms' weights have equal sums.
        """
        return self._by_row(self.unit_weights.total, 0)

    @cached_property
    def sets(self) -> Ints | None:
        """Each row's matched set, -1 when unused. None if sets overlap, or there are none."""
        if self.links is None or self.structure == "reuse":
            return None
        return self._by_row(self.links.sets(), -1)

    @property
    def scores(self) -> Floats | None:
        """Each row's probability of treatment, if the design used one; NaN for excluded rows."""
        if self.score is None:
            return None
        scores = self._by_row(self.score.probability, np.nan).copy()
        for reason, rows in self.sample.attrition.removals:
            if reason == SEPARATED:
                scores[rows] = self.sample.attrition.arm[rows]
        return scores

    @property
    def score_coefficients(self) -> Frame | None:
        """The score's model in the covariates' own units; None unless it is a logit or probit.

        It has a row for each ``term``, with its ``coefficient``, ``std_error`` and ``p_value``.
        A category's first level is the reference. A penalised fit has no standard errors.
        """
        if self.score is None or self.score.coefficients is None:
            return None
        return like(self.score.coefficients(), self.sample.data)

    @property
    def inverse_probabilities(self) -> Floats | None:
        """For each unit, one over the probability of its treatment, if it is weighted by that."""
        if self.equations is None:
            return None
        return self.equations.inverse_probabilities(self.sample, self.target, self.score)

    @property
    def pairs(self) -> Frame:
        """Who matched whom: ``unit``, ``match``, ``distance`` and ``weight``."""
        pairs = self.require_links("Listing pairs").pairs()
        rows = self.sample.rows
        return self.sample.labels.table(
            {"unit": rows[pairs.target], "match": rows[pairs.donor]},
            {"distance": pl.Series(pairs.distance, nan_to_null=True), "weight": pairs.weight},
        )

    @property
    def dropped(self) -> Frame:
        """Units excluded or left without a match: ``unit``, ``treated`` and ``reason``.

        Potential matches that merely were not needed are not listed; their weight is 0.
        """
        rows, removal = self.attrition.dropped()
        treated = pl.Series(self.attrition.arm[rows], nan_to_null=True)
        reasons = pl.Series([reason for reason, _ in self.attrition.removals], dtype=pl.String)
        return self.sample.labels.table(
            {"unit": rows},
            {"treated": treated.cast(pl.Boolean), "reason": reasons.gather(removal)},
        )

    @cached_property
    def source_columns(self) -> tuple[str, ...]:
        """The columns of the data that the design was made from, its ids among them."""
        if self.fixed_columns:
            return self.fixed_columns
        sample = self.before
        used = [
            *name_list(sample.arguments.get("id"), "id"),
            *sample.treatment_sources,
            *sample.covariates.sources,
            *self.method.columns,
            *name_list(sample.arguments.get("weights"), "weights"),
            *name_list(sample.cluster, "cluster"),
            *name_list(sample.arguments.get("imputation"), "imputation"),
        ]
        models = list(self.method.score_models)
        if self.score is not None:
            models.append(self.score.model)
        if isinstance(trim := sample.arguments.get("trim"), Trim):
            models.append(trim.score)
        for model in models:
            if model.covariates is not None:
                used += self.sample.more_covariates(model.covariates).sources
        names = column_names(sample.data)
        return tuple(dict.fromkeys(resolve(name, names) for name in used))

    @cached_property
    def added_columns(self) -> dict[str, str]:
        """The names that ``matched`` gives to the ``weight``, and to any ``set`` and ``score``.

        If the data has a column of such a name, the new one gains the prefix ``match_``.
        """
        roles = ["weight"]
        if self.structure in ("sets", "strata"):
            roles.append("set")
        if self.score is not None:
            roles.append("score")
        taken = {name.casefold() for name in column_names(self.sample.data)}
        names = {}
        for role in roles:
            names[role] = role
            while names[role] in taken:
                names[role] = f"match_{names[role]}"
        return names

    def matched(self) -> Frame:
        """The data's rows that are in use, with the ``added_columns``.

        Returns
        -------
        DataFrame
            A row for each unit whose weight is not zero, however often it serves as a match.

        Examples
        --------
        >>> import matchwise as mw
        >>> design = mw.match(mw.datasets.lalonde("nsw"), "treat", ["age", "re75"])
        >>> round(design.matched()["weight"].sum())
        370
        """
        data = self.sample.data
        rows = np.flatnonzero(self.weights)
        values: dict[str, Any] = {"weight": self.weights, "set": self.sets, "score": self.scores}
        added = {name: values[role][rows] for role, name in self.added_columns.items()}
        if is_pandas(data):
            return data.iloc[rows].assign(**added)
        return data[rows].with_columns(**added)

    def with_data(self, later: Frame) -> "Design":
        """Join columns that were measured or corrected after matching.

        Parameters
        ----------
        later
            A table with the design's id, in any order, or its files. Without an id it needs the
            same pandas index, or else must be the same table with more columns.

        Returns
        -------
        Design
            The same design. A column of ``later`` replaces one of the same name, unless the
            design was made from it.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.datasets.lalonde("nsw").with_row_index("id")
        >>> design = mw.match(data.select("id", "treat", "age"), "treat", ["age"], id="id")
        >>> design.with_data(data.select("id", "re78")).matched().columns
        ['id', 'treat', 'age', 're78', 'weight']
        """
        from matchwise.design.pools.later import later_table

        later = later_table(later, self.sample, self.source_columns)
        joined = join_later(self.sample, later, self.source_columns)

        def attached(sample: Sample) -> Sample:
            labels = replace(sample.labels, data=joined.data)
            kept = (each for each in sample.reading if each.column not in joined.replaced)
            reading = (*kept, *joined.decisions)
            return replace(sample, data=joined.data, labels=labels, reading=reading)

        sample = attached(self.sample)
        return replace(
            self,
            sample=sample,
            untrimmed=None if self.untrimmed is None else attached(self.untrimmed),
            space=None if self.space is None else replace(self.space, sample=sample),
            fixed_columns=self.source_columns,
        )

    def plot(
        self,
        kind: Literal["flow"] = "flow",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the flow diagram of who was kept.

        Parameters
        ----------
        labels
            What to call columns, and the groups ``"treated"`` and ``"control"``. By default
            columns have their file's own labels. Every result's ``plot`` takes this and ``ax``.
        ax
            A matplotlib axis to draw on. A plot of several panels divides its place.

        Returns
        -------
        Figure
            A matplotlib figure, which is neither shown nor saved.

        Examples
        --------
        >>> import matchwise as mw
        >>> design = mw.match(mw.datasets.cohort(), "statin", ["age", "ldl"], missing="drop")
        >>> design.plot(labels={"treated": "Statin", "ldl": "LDL"}).savefig("flow.pdf")
        """
        require_choice("kind", kind, ("flow",))
        return draw("flow.of_design", self, labels, ax)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the design to a file, so that it is fixed before any outcome exists.

        The file holds the ``source_columns``, weights, matches and settings, and no other column.

        Parameters
        ----------
        path
            Its name ends in ``.mw``. ``matchwise.load`` opens it.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import matchwise as mw
        >>> mw.match(mw.datasets.lalonde("nsw"), "treat", ["age"]).save("design.mw").name
        'design.mw'
        """
        file = destination(path, self.reading)
        write_archive(file, *self.contents())
        return file

    def contents(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        """The record and the tables that a file holds."""
        contents = Contents(self.source_columns)
        untrimmed = self.untrimmed
        record = {
            "estimand": self.target,
            "seed": int(self.seed),
            "method": method_record(self.method),
            "data": contents.data(self.sample),
            "sample": contents.sample(self.sample, "units"),
            "untrimmed": None if untrimmed is None else contents.sample(untrimmed, "untrimmed"),
            "assignment": contents.assignment(self, self.sample),
        }
        return record, contents.tables

    def require_links(self, job: str) -> Links:
        """The links, or a refusal of ``job`` if the design has none."""
        if self.links is None:
            raise MatchwiseError(
                f"{job} needs matches, but this design {STRUCTURES[self.structure]}. "
                "Use its weights, or match with a method such as Nearest."
            )
        return self.links

    def with_links(self, links: Links) -> "Design":
        return replace(self, links=links, unit_weights=links.weights)

    def without_targets(self, units: Ints, reason: str) -> "Design":
        """Everyone else keeps their matches, among which ``units`` may still serve."""
        kept = np.ones(len(self.sample), bool)
        kept[units] = False
        pruned = self.with_links(self.require_links("Dropping targets").for_targets(kept))
        return replace(pruned, lost=(*self.lost, (reason, units)), findings=())

    def _by_row(self, values: Array, absent: float) -> Array:
        by_row = values.view()
        row_count = len(self.sample.attrition.arm)
        if len(values) < row_count:
            by_row = np.full(row_count, absent, values.dtype)
            by_row[self.sample.rows] = values
        by_row.flags.writeable = False
        return by_row
