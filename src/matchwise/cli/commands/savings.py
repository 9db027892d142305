r"""Estimate an efficiency programme's savings from bills.

Unless told otherwise, participants are matched to their four nearest neighbours
by Euclidean distance on monthly use.

For example:

    matchwise savings bills.csv --participants homes.csv --design opt-in
    matchwise savings bills/ --participants homes.csv --design randomized \
        --report savings.html
"""

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import flags_of
from matchwise.cli.flags.flag import Flag
from matchwise.cli.flags.source import declaration
from matchwise.cli.groups.distances import require_score_in_use
from matchwise.cli.groups.energy import billing_flags, columns_flag
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flags
from matchwise.cli.groups.reading import SCHEDULER, read_options, reading_flags
from matchwise.cli.request import Request, defaults_of


def flags() -> list[Flag]:
    inputs = [
        *billing_flags(),
        Flag(
            "plan", "file", "A file from matchwise plan, whose comparison group and options apply."
        ),
        Flag("weather", "file", "A file of daily date and temperature, perhaps by station."),
        Flag("typical-weather", "file", "The same for a typical year, to normalise the savings."),
        columns_flag("savings", "id=Account,usage=Total"),
        SCHEDULER,
    ]
    options = declaration("matchwise.energy.efficiency.options", "Options")
    return [
        *inputs,
        *flags_of(options, "savings", "Study").values(),
        *method_flags(show_defaults=False),
        *reading_flags(),
        *output_flags(),
    ]


def run(request: Request) -> None:
    from matchwise.reporting.views.energy.savings import TABLES

    deliver(request, _savings, TABLES)


def _savings(request: Request) -> object:
    from matchwise.energy.efficiency.matching import DEFAULT_METHOD
    from matchwise.energy.efficiency.options import Options
    from matchwise.energy.efficiency.study import savings
    from matchwise.energy.planning.reuse import plan_given, planned_options

    defaults = defaults_of(Options)
    plan = None
    if request.get("plan"):
        plan = plan_given(request.get("plan"))
        defaults |= planned_options(plan)
    method = None
    if plan is None or any(flag.name in request.given for flag in method_flags()):
        method = method_of(request, usual=DEFAULT_METHOD)
    require_score_in_use(request)
    return savings(
        request.get("bills"),
        request.get("participants"),
        design=request.get("design"),
        method=method,
        plan=plan,
        weather=request.get("weather"),
        typical_weather=request.get("typical-weather"),
        client=request.get("scheduler"),
        reading=read_options(request),
        **request.completed(request.keywords("savings"), "savings", "savings", defaults),
    )
