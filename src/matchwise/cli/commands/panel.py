r"""Match units that start treatment to others at that time, and estimate an event study.

For example:

    matchwise panel firms.csv --treatment trained --covariates size,sector \
        --unit firm --time year --lags 2 --outcome sales --horizons -4..4 \
        --report study.html
    matchwise panel patients.csv --covariates age --start waited --end days \
        --survival days,died --horizon 365

The tables for --out are horizons, by_cohort, effect, matched, pairs, dropped,
cohorts, balance and table_one.
"""

from typing import TYPE_CHECKING

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import amend, flags_of
from matchwise.cli.flags.flag import Flag, unchanged
from matchwise.cli.flags.source import declaration
from matchwise.cli.groups import effects, panel
from matchwise.cli.groups.distances import require_score_in_use
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flags, save_design_flag
from matchwise.cli.groups.patterns import expand
from matchwise.cli.groups.reading import TEXT, reading_flags
from matchwise.cli.groups.sample import row_flags
from matchwise.cli.groups.tables import table_one_flags
from matchwise.cli.request import Request
from matchwise.errors import MatchwiseError

if TYPE_CHECKING:
    from matchwise.studies.panel_study import PanelStudy

_ROLES = ("treatment", "unit", "time", "start", "end", "entry", "weights", "cluster")


def flags() -> list[Flag]:
    declared = declaration("matchwise.design.panel.match_panel", "match_panel")
    own = flags_of(declared, "match_panel", "Design", without=("data", "method"))
    amend(own, *_ROLES, metavar="COLUMN")
    amend(own, "treated", kind="text", convert=unchanged)
    amend(
        own,
        "covariates",
        convert=unchanged,
        help="Columns read in the periods before each start, as names or patterns. Name the "
        "outcome among them to match on its past.",
    )
    file = Flag(
        "file",
        "files",
        "A table with a row for each unit and period, or for each unit. Several are stacked.",
        positional=True,
        required=True,
    )
    return [
        file,
        *own.values(),
        *(flag for flag in row_flags() if flag.name in ("formula", "where")),
        *method_flags(),
        *panel.estimate_flags(),
        *reading_flags(),
        TEXT,
        *table_one_flags(),
        *output_flags(),
        save_design_flag(),
    ]


def run(request: Request) -> None:
    deliver(request, _study, panel.TABLES)


def _study(request: Request) -> "PanelStudy":
    from matchwise.cli.rows import chosen_rows, read_stacked
    from matchwise.design.match import checked_method
    from matchwise.design.panel.match_panel import match_panel

    effects.check_analysis(request)
    if request.get("covariates") and "formula" in request.given:
        raise MatchwiseError("Say what to match on with --covariates or --formula, not both.")
    method = method_of(request, usual=checked_method(None))
    require_score_in_use(request)
    arguments = request.arguments("match_panel", match_panel)
    ids = [arguments["unit"]] if arguments["unit"] else []
    table = read_stacked(request, request.get("file"), ids)
    table = chosen_rows(request, table, arguments["missing"])
    other_roles = [arguments[role] for role in _ROLES if arguments[role]]
    columns = expand(arguments["covariates"] or (), table.frame.columns, "covariate", other_roles)
    arguments["covariates"] = request.get("formula") or columns
    return panel.analyse(request, match_panel(table.frame, method=method, **arguments))
