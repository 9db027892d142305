"""The flags that the energy commands share."""

from collections.abc import Callable
from typing import Any

from matchwise.cli.flags.derived import amend
from matchwise.cli.flags.flag import Flag, unchanged
from matchwise.cli.flags.values import text_by_name
from matchwise.cli.request import Request

_DESIGNS = ("opt-in", "randomized", "randomised")


def billing_flags() -> list[Flag]:
    """The inputs of savings and of plans."""
    return [
        Flag(
            "bills",
            "file",
            "A file, folder or pattern with id, start, end and kwh. A read date and days, daily "
            "or monthly rows, a column for each month and Green Button files serve too.",
            metavar="BILLS",
            positional=True,
            required=True,
        ),
        Flag(
            "participants",
            "file",
            "A file with id, treated and enrolled (a date; blank for controls).",
            required=True,
        ),
        Flag(
            "design",
            "choice",
            "Whether homes chose to take part, or were assigned at random.",
            choices=_DESIGNS,
            required=True,
        ),
    ]


def columns_flag(owner: str, example: str) -> Flag:
    return Flag(
        "columns",
        "list",
        f"Your names for columns that are not found by themselves, as in {example!r}.",
        owner=owner,
        keyword="columns",
        convert=text_by_name,
        metavar="ROLE=NAME",
    )


def interval_flags(own: dict[str, Flag]) -> list[Flag]:
    """A study of intervals' ``own`` flags, with the command line's notation for those shared."""
    amend(own, "participants", kind="file", convert=unchanged)
    amend(own, "design", choices=_DESIGNS)
    amend(own, "timezone", "meter_timezone", metavar="ZONE")
    amend(own, "participants", "timezone", group="Parameters")
    amend(
        own,
        "intervals",
        kind="files",
        convert=unchanged,
        positional=True,
        group="Parameters",
        metavar="INTERVALS...",
        help="Files, folders or patterns with id, start and kwh, or with id, date and a column "
        "for each hour.",
    )
    amend(
        own,
        "holidays",
        kind="list",
        convert=unchanged,
        help="Countries or regions such as US or GB-SCT, dates, or none. By default the time "
        "zone's.",
    )
    group = own["holidays"].group
    return [*own.values(), Flag("holidays-file", "file", "A file of holidays' dates.", group)]


def interval_arguments(request: Request, owner: str, study: Callable[..., Any]) -> dict[str, Any]:
    arguments = request.arguments(owner, study)
    if "holidays-file" in request.given:
        arguments["holidays"] = [*(arguments["holidays"] or ()), request.get("holidays-file")]
    return arguments
