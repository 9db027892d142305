"""The flags that settle what a file leaves open."""

from typing import TYPE_CHECKING

from matchwise.cli.flags.derived import amend, flags_of
from matchwise.cli.flags.flag import Flag
from matchwise.cli.flags.source import declaration
from matchwise.cli.request import Request

if TYPE_CHECKING:
    from matchwise.io.options import ReadOptions

READING_GROUP = "Reading files"
# For the commands that read a table of units. The others know what each of their columns is.
TEXT = Flag("text", "list", "Columns to keep as written, such as codes.", READING_GROUP)
# A Dask scheduler can make its clients run code, so only the person at the keyboard may name one.
SCHEDULER = Flag(
    "scheduler",
    "text",
    "Work through the files on the Dask cluster at this address.",
    keyword="client",
    metavar="ADDRESS",
    in_study=False,
)


def reading_flags() -> list[Flag]:
    flags = flags_of(declaration("matchwise.io.options", "ReadOptions"), "reading", READING_GROUP)
    # A marker such as "-9,99" may hold a comma.
    amend(flags, "na_values", kind="repeated")
    return list(flags.values())


def read_options(request: Request) -> "ReadOptions":
    from matchwise.io.options import ReadOptions

    return ReadOptions(**request.arguments("reading", ReadOptions))
