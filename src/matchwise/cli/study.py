"""A study: one command's options, kept as TOML. It holds only data, and names no outputs."""

import difflib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from cyclopts import App, Argument

from matchwise import __version__
from matchwise.cli.options import Output, split_names
from matchwise.errors import MatchwiseError

LARGEST_STUDY = 1_000_000
# A Dask scheduler can make its clients run code, so only the person at the keyboard may name one.
_NEVER_KEPT = {"scheduler"}


@dataclass(frozen=True)
class Study:
    """A command and its options, by their names on the command line."""

    command: str
    options: Mapping[str, Any]

    def as_toml(self, folder: Path | None = None, files: Sequence[Path] = ()) -> str:
        """Give files' places relative to `folder`, or only their names without one."""
        import tomli_w

        from matchwise.reporting.provenance import file_checksum

        def placed(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [placed(item) for item in value]
            if not isinstance(value, Path):
                return value
            real = Path(os.path.realpath(value.parent), value.name)
            if folder is None:
                return real.name
            return Path(os.path.relpath(real, os.path.realpath(folder))).as_posix()

        content = {"command": self.command, "version": __version__}
        content |= {key: placed(value) for key, value in self.options.items()}
        checksums = {placed(file): file_checksum(file) for file in files}
        return tomli_w.dumps(content | ({"sha256": checksums} if checksums else {}))


def study_of(app: App, command: str, given: Mapping[str, Any]) -> Study:
    """Keep those of a command's parsed arguments that differ from their defaults."""
    options = {}
    for key, parameter, argument in _options(app[command]):
        if parameter in given:
            value = reduce(getattr, argument.keys, given[parameter])
            if value is not None and value != argument.field_info.default:
                options[key] = value
    return Study(command, options)


def read_study(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_STUDY + 1)
        if len(content) > LARGEST_STUDY:
            raise MatchwiseError(
                f"'{path}' is over {LARGEST_STUDY:,} bytes, too large for a study."
            )
        # Windows editors save UTF-16 or put a mark before UTF-8.
        is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise MatchwiseError(f"Could not read the study '{path}': {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise MatchwiseError(
            f"'{path}' is not a study in TOML, saved as UTF-8: {error}. "
            "Any command writes one with --save FILE.toml."
        ) from error


def as_arguments(
    command: App, options: Mapping[str, Any], folder: Path, overriding: Collection[str] = ()
) -> list[str]:
    """Turn a study's options into arguments, leaving out those that `overriding` gives anew."""
    known = {key: argument for key, _, argument in _options(command)}
    given = {word.partition("=")[0] for word in overriding}
    arguments = []
    for key, value in options.items():
        argument = known.get(key.replace("_", "-"))
        if argument is None:
            raise MatchwiseError(_unknown(key, known))
        if given.isdisjoint(argument.names):
            items = value if isinstance(value, list) else [value]
            arguments += [_argument(argument, item, folder, value is not item) for item in items]
    return arguments


def _options(command: App) -> Iterator[tuple[str, str, Argument]]:
    """Yield each option that a study may hold: its key, its function's parameter, and itself."""
    for argument in command.assemble_argument_collection():
        if not argument.keys:
            parameter = argument
        key = argument.name.removeprefix("--")
        if not argument.children and parameter.hint is not Output and key not in _NEVER_KEPT:
            yield key, parameter.field_info.name, argument


def _argument(argument: Argument, value: object, folder: Path, in_list: bool) -> str:
    if not isinstance(value, str | int | float | date) or "\0" in str(value):
        raise MatchwiseError(
            f"In the study, {argument.name.removeprefix('--')} should be text, a number, a date, "
            "true or false, or a list of those."
        )
    if isinstance(value, bool):
        value = str(value).lower()
    elif _holds_paths(argument.hint):
        value = folder / str(value)
    elif in_list and argument.parameter.converter is split_names and "," in str(value):
        value = f'"{value}"'
    return f"{argument.name}={value}"


def _holds_paths(hint: Any) -> bool:
    return hint is Path or any(map(_holds_paths, get_args(hint)))


def _unknown(key: str, known: Collection[str]) -> str:
    if key in _NEVER_KEPT or key in Output.__dataclass_fields__:
        return f"A study may not set {key!r}. Remove it, and add --{key} to matchwise run instead."
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "Its keys are the command's options."
    return f"The study has an unknown key {key!r}. {hint}"
