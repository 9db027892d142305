r"""Estimate a lasting programme's or tariff's impacts by hour, from interval meter data.

By default each participant gets the four controls nearest in load shape before enrolment.

For example:

    matchwise load-impacts meters/ --participants homes.csv --design opt-in \
        --timezone Europe/London --periods 'peak=Nov-Feb Mon-Fri 16-19'
"""

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import amend, flags_of
from matchwise.cli.flags.flag import Flag
from matchwise.cli.flags.source import declaration
from matchwise.cli.flags.values import text_by_name
from matchwise.cli.groups.distances import require_score_in_use
from matchwise.cli.groups.energy import columns_flag, interval_arguments, interval_flags
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flags
from matchwise.cli.groups.reading import SCHEDULER, read_options, reading_flags
from matchwise.cli.request import Request

_OWNER = "load-impacts"


def flags() -> list[Flag]:
    declared = declaration("matchwise.energy.load_shapes.study", "load_impacts")
    own = flags_of(declared, _OWNER, "Study", without=("columns", "method", "client", "reading"))
    amend(own, "design", group="Parameters")
    amend(
        own,
        "periods",
        convert=text_by_name,
        metavar="NAME=HOURS",
        help="Named sets of hours to report, such as 'peak=Jun-Sep Mon-Fri 16-21'. The last hour "
        "is the end, and is excluded. Holidays count as Sundays.",
    )
    return [
        *interval_flags(own),
        columns_flag(_OWNER, "usage=Net,enrolled=Start"),
        SCHEDULER,
        *method_flags(show_defaults=False),
        *reading_flags(),
        *output_flags(),
    ]


def run(request: Request) -> None:
    from matchwise.reporting.views.energy.load_impacts import TABLES

    deliver(request, _impacts, TABLES)


def _impacts(request: Request) -> object:
    from matchwise.energy.efficiency.matching import DEFAULT_METHOD
    from matchwise.energy.load_shapes.study import load_impacts

    arguments = interval_arguments(request, _OWNER, load_impacts)
    # An experiment matches nobody, and the library refuses a method that was asked for.
    asks_for_method = any(flag.name in request.given for flag in method_flags())
    if arguments["design"] == "opt-in" or asks_for_method:
        arguments["method"] = method_of(request, usual=DEFAULT_METHOD)
    require_score_in_use(request)
    return load_impacts(client=request.get("scheduler"), reading=read_options(request), **arguments)
