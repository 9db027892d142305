r"""Fix a comparison group from baseline bills, check it, and find its power.

For example:

    matchwise plan baseline.csv --participants homes.csv --design opt-in \
        --save-plan plan.mw --report plan.html
    matchwise savings bills.csv --participants homes.csv --design opt-in --plan plan.mw
"""

from matchwise.cli.delivery import deliver
from matchwise.cli.flags.derived import flags_of
from matchwise.cli.flags.flag import Flag
from matchwise.cli.flags.source import declaration
from matchwise.cli.groups.distances import require_score_in_use
from matchwise.cli.groups.energy import billing_flags, columns_flag
from matchwise.cli.groups.methods import method_flags, method_of
from matchwise.cli.groups.output import output_flag, output_flags
from matchwise.cli.groups.reading import SCHEDULER, read_options, reading_flags
from matchwise.cli.request import Request
from matchwise.energy.planning.options import FIXED, INHERITED


def flags() -> list[Flag]:
    of_savings = declaration("matchwise.energy.efficiency.options", "Options")
    study = flags_of(of_savings, "plan", "Study").values()
    power = declaration("matchwise.energy.planning.options", "PowerOptions")
    return [
        *billing_flags(),
        columns_flag("plan", "id=Account,usage=Total"),
        SCHEDULER,
        *(flag for flag in study if flag.keyword in (*FIXED, *INHERITED)),
        *flags_of(power, "power", "Power").values(),
        *method_flags(show_defaults=False),
        *reading_flags(),
        *output_flags(),
        output_flag("save-plan", "file", "Keep the plan in a .mw file, for matchwise savings."),
    ]


def run(request: Request) -> None:
    from matchwise.reporting.views.energy.plan import TABLES

    deliver(request, _plan, TABLES)


def _plan(request: Request) -> object:
    from matchwise.energy.efficiency.matching import DEFAULT_METHOD
    from matchwise.energy.efficiency.options import Options
    from matchwise.energy.planning.options import PowerOptions
    from matchwise.energy.planning.study import plan

    method = method_of(request, usual=DEFAULT_METHOD)
    require_score_in_use(request)
    return plan(
        request.get("bills"),
        request.get("participants"),
        design=request.get("design"),
        method=method,
        client=request.get("scheduler"),
        reading=read_options(request),
        **request.arguments("plan", Options),
        **request.arguments("power", PowerOptions),
    )
