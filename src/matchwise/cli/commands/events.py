r"""Estimate demand-response impacts from interval meter data.

By default each participant gets the four controls nearest in load shape and in response to weather.

For example:

    matchwise events meters.csv --participants homes.csv --events events.csv \
        --timezone Europe/London --report events.html
"""

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import amend, flags_of
from matchwise.cli.flags.flag import Flag, unchanged
from matchwise.cli.flags.source import declaration
from matchwise.cli.groups.distances import require_score_in_use
from matchwise.cli.groups.energy import columns_flag, interval_arguments, interval_flags
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flags
from matchwise.cli.groups.reading import SCHEDULER, read_options, reading_flags
from matchwise.cli.request import Request

_GROUP = "Study"


def flags() -> list[Flag]:
    declared = declaration("matchwise.energy.response.study", "events")
    own = flags_of(declared, "events", _GROUP, without=("columns", "method", "client", "reading"))
    amend(own, "events", "weather", "forecast", kind="file", convert=unchanged)
    amend(own, "forecast", metavar="FILE")
    amend(own, "events", group="Parameters")
    return [
        *interval_flags(own),
        columns_flag("events", "usage=Net,event_type=band"),
        SCHEDULER,
        *method_flags(show_defaults=False),
        *reading_flags(),
        *output_flags(),
    ]


def run(request: Request) -> None:
    from matchwise.reporting.views.energy.events import TABLES

    deliver(request, _impacts, TABLES)


def _impacts(request: Request) -> object:
    from matchwise.energy.response.shapes import DEFAULT_METHOD
    from matchwise.energy.response.study import events

    method = method_of(request, usual=DEFAULT_METHOD)
    require_score_in_use(request)
    arguments = interval_arguments(request, "events", events)
    client = request.get("scheduler")
    return events(method=method, client=client, reading=read_options(request), **arguments)
