"""Turn flags into the library's option objects, refusing flags that an object lacks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any

from matchwise.errors import MatchwiseError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(options: Any, names: Collection[str] | None = None) -> dict[str, Any]:
    """Return the fields of a dataclass of flags that the user set."""
    return {
        field.name: getattr(options, field.name)
        for field in fields(options)
        if (names is None or field.name in names) and getattr(options, field.name) != field.default
    }


def field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def check_fields(
    choice: str,
    kind: Any,
    names: Iterable[str],
    kinds: Mapping[str, Any],
    flag: Callable[[str], str] = flag,
) -> None:
    """Refuse names that `kind`, chosen with the flag `choice`, lacks; say which kinds have them."""
    for name in names:
        if name not in field_names(kind):
            own = next(key for key, other in kinds.items() if other is kind)
            takers = [key for key, other in kinds.items() if name in field_names(other)]
            remedy = f"Remove it, or use {choice} {' or '.join(takers)}."
            raise MatchwiseError(
                f"{flag(name)} does not apply to {choice} {own}. "
                + (remedy if takers else f"Its options are {', '.join(field_names(kind))}.")
            )


def check_required(choice: str, kind: Any, names: Iterable[str]) -> None:
    for field in fields(kind):
        if field.default is field.default_factory is MISSING and field.name not in names:
            raise MatchwiseError(f"{choice} needs {flag(field.name)}.")


def value_of(text: str) -> Any:
    """Read a number, a TOML value such as [9, 12], or else a word. The library judges the rest."""
    import tomllib

    for parse in (int, float, lambda text: tomllib.loads(f"value = {text}")["value"]):
        with suppress(ValueError, RecursionError):
            return parse(text)
    return text


def pairs(option: str, items: Iterable[str], example: str) -> dict[str, str]:
    """Read NAME=VALUE items."""
    found = {}
    for item in items:
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or name in found:
            raise MatchwiseError(
                f"{option} takes one NAME=VALUE for each name, as in {example}; not {item!r}."
            )
        found[name] = value
    return found


def one_or_each(option: str, items: Sequence[str], example: str) -> Any:
    """Read one value for all columns, or NAME=VALUE for each."""
    if len(items) == 1 and "=" not in items[0]:
        return value_of(items[0])
    return {name: value_of(text) for name, text in pairs(option, items, example).items()}


def settings(items: Iterable[str]) -> dict[str, Any]:
    """Read the NAME=VALUE items of ``--set``, whose values may hold further equals signs."""
    found = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise MatchwiseError(f"--set takes NAME=VALUE, as in neighbors=2; not {item!r}.")
        found[name.replace("-", "_")] = value_of(text)
    return found
