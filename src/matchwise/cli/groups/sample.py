"""The flags that say which files, rows and columns make a study."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from matchwise.cli.flags.derived import amend, flags_of
from matchwise.cli.flags.flag import Flag, UsageError, unchanged
from matchwise.cli.flags.source import Declaration, declaration
from matchwise.cli.flags.values import split_list
from matchwise.cli.groups.patterns import expand, supporting_columns
from matchwise.cli.request import Request
from matchwise.cli.study_files.study import NO_CLUSTER
from matchwise.errors import MatchwiseError

if TYPE_CHECKING:
    import polars as pl

_GROUP = "Rows and columns"
_SAMPLE_OPTIONS = (
    "treatment",
    "treated",
    "control",
    "covariates",
    "id",
    "weights",
    "cluster",
    "missing",
    "imputation",
)
# The column that --treated-file adds, unless --treatment names it.
_GROUP_COLUMN = "treated"


def sample_flags(declared: Declaration, group: str, without: Collection[str] = ()) -> list[Flag]:
    """The flags of match, compare or frontier: those on the sample, then its own under `group`."""
    owner = declared.python_name
    own = flags_of(declared, owner, group, without=("data", *without))
    of_match = flags_of(declaration("matchwise.design.match", "match"), owner, _GROUP)
    shared = {keyword: of_match[keyword] for keyword in _SAMPLE_OPTIONS if keyword in own}
    for keyword in own.keys() & of_match.keys():
        if own[keyword].help.startswith("As for"):
            amend(own, keyword, help=of_match[keyword].help)
    amend(shared, "treatment", required=False, metavar="COLUMN")
    amend(shared, "treated", "control", kind="repeated", convert=unchanged, metavar="A,B")
    amend(shared, "id", convert=unchanged)
    if "imputation" in shared:
        amend(shared, "imputation", metavar="COLUMN")
    amend(
        shared,
        "covariates",
        required=False,
        convert=unchanged,
        help="Columns measured before treatment: names or patterns, as in age,'re7[45]','kwh_*'.",
    )
    amend(
        shared,
        "cluster",
        kind="text",
        convert=_cluster,
        metavar="COLUMN",
        help=shared["cluster"].help.replace("False", NO_CLUSTER),
    )
    others = [flag for keyword, flag in own.items() if keyword not in shared]
    return [*_file_flags(), *shared.values(), *row_flags(), *others]


def _cluster(_: str, text: str) -> str | bool:
    return False if text == NO_CLUSTER else text


def _file_flags() -> list[Flag]:
    about = (
        "A table with one row for each unit: CSV, Excel, Parquet, Stata, SPSS, SAS or R. "
        "Several, or those of a folder or pattern, are stacked."
    )
    return [Flag("file", "files", about, positional=True, required=True)]


def row_flags() -> list[Flag]:
    flag = partial(Flag, group=_GROUP)
    return [
        flag(
            "formula",
            "text",
            "Covariates as a formula instead, as in 'age + I(age**2) + C(region)'.",
        ),
        flag(
            "where",
            "text",
            "Study only the rows that meet a condition, such as 'age >= 18'.",
            metavar="CONDITION",
        ),
        flag(
            "treated-file",
            "file",
            "A file of the treated units, when no column tells them apart. The other files then "
            "hold the controls.",
        ),
    ]


def sample_arguments(request: Request, function: Any) -> dict[str, Any]:
    """Read the files, and return the arguments of `function`: match, compare or frontier."""
    from matchwise.cli import rows

    arguments = _given_arguments(request, function)
    treatment = arguments["treatment"]
    ids = list(request.get("id") or ())
    if "treated-file" in request.given:
        treated_file = request.get("treated-file")
        table = rows.read_groups(request, treated_file, request.get("file"), treatment, ids)
    else:
        table = rows.read_stacked(request, request.get("file"), ids)
    table = rows.chosen_rows(request, table, arguments["missing"])
    arguments |= _named_in(table.frame, request, arguments)
    if "where" in request.given and not ids:
        table, arguments["id"] = table.with_row_ids()
    return arguments | {"data": table.frame}


def match_arguments(request: Request, chosen: dict[str, Any]) -> dict[str, Any]:
    """The same for match, with the `chosen` ones. A large pool is left in its files."""
    from matchwise.cli import rows
    from matchwise.design.match import match
    from matchwise.design.pools.scope import stays_in_files

    arguments = _given_arguments(request, match) | chosen | {"client": request.get("scheduler")}
    files = rows.unread_files(request, arguments["treatment"], request.get("id") or ())
    options = arguments | {"covariates": request.get("formula") or ()}
    if not stays_in_files(files, arguments["method"], options):
        return sample_arguments(request, match) | chosen | {"in_memory": None}
    arguments |= _named_in(files.first_rows(), request, arguments)
    return arguments | {"data": files, "in_memory": False}


def _given_arguments(request: Request, function: Any) -> dict[str, Any]:
    arguments = request.arguments(function.__name__, function)
    _check_roles(request)
    return {"treatment": _GROUP_COLUMN} | arguments


def _named_in(
    frame: "pl.DataFrame", request: Request, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments whose meaning depends on the data's columns and levels."""
    groups = [group for group in ("treated", "control") if group in request.given]
    levels = {group: _levels(request.get(group), frame, arguments["treatment"]) for group in groups}
    return levels | {"covariates": _covariates(request, arguments, frame)}


def _check_roles(request: Request) -> None:
    if "treatment" not in request.given and "treated-file" not in request.given:
        raise UsageError("Say who is treated, with --treatment COLUMN or --treated-file FILE.")
    if "treated-file" in request.given and request.given.keys() & {"treated", "control"}:
        raise MatchwiseError(
            "--treated-file already says who is treated. Remove --treated and --control."
        )
    if {"imputation", "where"} <= request.given.keys() and not request.get("id"):
        raise MatchwiseError(
            "With --where, units need ids by which to be found in every imputation. Add --id."
        )
    if bool(request.get("covariates")) == ("formula" in request.given):
        raise MatchwiseError(
            "Say what to match on, either with --covariates age,income or with --formula."
        )


def _covariates(
    request: Request, arguments: Mapping[str, Any], frame: "pl.DataFrame"
) -> str | list[str]:
    """The formula, or else the columns. Patterns pass over those that have another role."""
    from matchwise.data.expression import names_in
    from matchwise.io.files.columns import present

    if "formula" in request.given:
        return str(request.get("formula"))
    other_roles = [arguments["treatment"], *(request.get("id") or ())]
    other_roles += supporting_columns(arguments)
    if arguments["treatment"] not in frame.columns:
        # It may be a condition, or a column that is spelled another way.
        names = names_in(arguments["treatment"]).columns
        other_roles += present([arguments["treatment"], *names], frame.columns)
    return expand(arguments["covariates"], frame.columns, "covariate", other_roles)


def _levels(texts: Sequence[str], frame: "pl.DataFrame", treatment: str) -> str | list[str]:
    """Commas separate levels, unless a level of the treatment has them in its own name."""
    import polars as pl

    from matchwise.io.frames import column

    levels = []
    for text in texts:
        if "," in text:
            present = column(frame, treatment, "treatment").unique().cast(pl.String).drop_nulls()
            is_level = text.strip().casefold() in {name.strip().casefold() for name in present}
            levels += [text] if is_level else split_list(text)
        else:
            levels.append(text)
    return levels[0] if len(levels) == 1 else levels
