r"""Estimate effects on a saved design, with outcomes that came later.

For example:

    matchwise match baseline.csv --treatment treat --covariates age,income --id id \
        --save-design design.mw
    matchwise estimate design.mw outcomes.csv --outcome y --report study.html

The tables for --out are matched, pairs, dropped, balance, table_one, effect, sensitivity and
bounds.
"""

from functools import partial
from typing import TYPE_CHECKING

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.flag import Flag
from matchwise.cli.groups import effects, panel
from matchwise.cli.groups.outcomes import has_outcome
from matchwise.cli.groups.output import output_flags
from matchwise.cli.groups.reading import READING_GROUP, TEXT, read_options, reading_flags
from matchwise.cli.groups.tables import table_one_flags
from matchwise.cli.request import Request
from matchwise.errors import MatchwiseError

if TYPE_CHECKING:
    from matchwise.design.imputed import AnyDesign
    from matchwise.studies.matching_study import MatchingStudy
    from matchwise.studies.panel_study import PanelStudy


def flags() -> list[Flag]:
    design = Flag(
        "design",
        "file",
        "The file that matchwise match or matchwise panel wrote with --save-design.",
        metavar="DESIGN",
        positional=True,
        required=True,
    )
    data = Flag(
        "data",
        "files",
        "A table with the design's id and the later columns. Several are stacked. For a design "
        "without ids, it must be the same table with more columns.",
        positional=True,
    )
    return [
        design,
        data,
        *effects.analysis_flags(),
        panel.HORIZONS,
        *reading_flags(),
        TEXT,
        *table_one_flags(),
        *output_flags(),
    ]


def run(request: Request) -> None:
    reading = request.given_in(READING_GROUP)
    if reading and not request.get("data"):
        raise MatchwiseError(
            f"{reading[0].spelling} is for reading later data. Name its file after the design."
        )
    if has_outcome(request) and not request.get("data"):
        raise MatchwiseError(
            "A saved design holds no outcomes. Name their file after the design, as in: "
            "matchwise estimate design.mw outcomes.csv --outcome y"
        )
    deliver(request, _study, dict.fromkeys([*effects.analysis_tables(request), *panel.TABLES]))


def _study(request: Request) -> "MatchingStudy | PanelStudy":
    import matchwise
    from matchwise.cli.rows import name_rows_by_id, read_stacked

    effects.check_analysis(request)
    design = matchwise.load(request.get("design"))
    if isinstance(design, matchwise.PanelDesign):
        if request.get("data"):
            unit = design.table.columns.unit
            later = read_stacked(request, request.get("data"), [] if unit is None else [unit])
            design = design.with_data(later.frame)
        return panel.analyse(request, design)
    if not isinstance(design, matchwise.Design | matchwise.ImputedDesign):
        raise MatchwiseError(
            "That file holds a plan, not a design. Use it with: matchwise savings --plan FILE"
        )
    if request.get("data"):
        design = _with_later_data(request, design)
    request.locate_rows = partial(name_rows_by_id, design)
    return effects.analyse(request, design)


def _with_later_data(request: Request, design: "AnyDesign") -> "AnyDesign":
    import polars as pl

    from matchwise.cli.rows import read_stacked
    from matchwise.design.imputed import first_design
    from matchwise.design.pools.opening import Files
    from matchwise.io.frames import column

    # Ids that the design holds as text are read as text again, so that "007" finds "007".
    first = first_design(design)
    ids = effects.id_columns(first)
    text = [name for name in ids if column(first.sample.data, name).dtype == pl.String]
    if first.sample.pool is not None:
        text += request.get("text") or ()
        return design.with_data(Files(request.get("data"), read_options(request), text))
    return design.with_data(read_stacked(request, request.get("data"), text).frame)
