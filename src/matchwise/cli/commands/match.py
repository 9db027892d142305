r"""Match a file's units, check balance and estimate effects.

For example:

    matchwise match data.csv --treatment treat --covariates age,'re7[45]' \
        --outcome re78 --report study.html
    matchwise match data.csv --treatment treat --covariates 'kwh_*' --id home \
        --distance propensity --no-replace --caliper 0.2 --exact region \
        --out matched.csv --out pairs=pairs.csv

The tables for --out are matched, pairs, dropped, balance, table_one, effect, sensitivity and
bounds.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import amend
from matchwise.cli.flags.flag import Flag
from matchwise.cli.flags.source import declaration
from matchwise.cli.flags.values import one_or_more_values
from matchwise.cli.groups import effects
from matchwise.cli.groups.distances import require_score_in_use, score_of
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flags, save_design_flag
from matchwise.cli.groups.reading import SCHEDULER, TEXT, reading_flags
from matchwise.cli.groups.sample import match_arguments, sample_flags
from matchwise.cli.groups.tables import table_one_flags
from matchwise.cli.request import Request
from matchwise.errors import MatchwiseError

if TYPE_CHECKING:
    from matchwise.studies.matching_study import MatchingStudy


def flags() -> list[Flag]:
    declared = declaration("matchwise.design.match", "match")
    own = {
        flag.name: flag
        for flag in sample_flags(declared, "Design", without=["method", "client", "reading"])
    }
    amend(
        own,
        "trim",
        kind="list",
        convert=one_or_more_values,
        metavar="RULE",
        help="First drop units by score: common, crump, a cut such as 0.1, or bounds such as "
        "0.1,0.8.",
    )
    analysis = {flag.name: flag for flag in effects.analysis_flags()}
    # Here --cluster is the design's, and so every inference's.
    amend(analysis, "cluster", name="inference-cluster")
    amend(analysis, "missing", name="missing-outcome")
    amend(own, "missing", choices=(*own["missing"].choices, "weight"))
    return [
        *own.values(),
        *method_flags(),
        *analysis.values(),
        *reading_flags(),
        TEXT,
        SCHEDULER,
        *table_one_flags(),
        *output_flags(),
        save_design_flag(),
    ]


def run(request: Request) -> None:
    if request.get("missing") == "weight":
        # Only outcomes can be weighted for, so that is what it must mean.
        if request.get("missing-outcome") not in (None, "weight"):
            raise MatchwiseError(
                f"--missing weight contradicts --missing-outcome {request.get('missing-outcome')}. "
                "To weight for missing outcomes, give only --missing-outcome weight."
            )
        given = {name: value for name, value in request.given.items() if name != "missing"}
        request.given = {"missing-outcome": "weight", **given}
    if {"save-design", "where"} <= request.given.keys() and not request.get("id"):
        raise MatchwiseError(
            "A design on the rows that --where keeps needs ids, by which later outcomes find "
            "their units. Add --id COLUMN."
        )
    deliver(request, _study, effects.analysis_tables(request))


def _study(request: Request) -> "MatchingStudy":
    from matchwise.cli.rows import name_rows_by_id
    from matchwise.design.imputed import first_design
    from matchwise.design.match import checked_method, match
    from matchwise.design.trimming import Trim

    effects.check_analysis(request)
    chosen: dict[str, Any] = {"method": method_of(request, usual=checked_method(None))}
    if request.get("trim"):
        chosen["trim"] = Trim(request.keywords("match")["trim"], score=score_of(request))
    require_score_in_use(request)
    design = match(**match_arguments(request, chosen))
    if first_design(design).sample.pool is not None:
        request.locate_rows = partial(name_rows_by_id, design)
    return effects.analyse(request, design)
