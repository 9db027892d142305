"""The table of commands, and what happens around every one of them."""

import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from matchwise import __version__
from matchwise.errors import MatchwiseError

# Each command is the function of its name in the module of its name, loaded only when used.
COMMANDS = {
    "demo": "Run a worked example that needs no files.",
}

_HELP = """Matching for causal inference.

For example:

    matchwise demo
    matchwise match study.csv --treatment treat --covariates age,income --outcome y
    matchwise match --help
"""


def build() -> App:
    app = App(
        name="matchwise",
        help=_HELP,
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative_iterable=()),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"matchwise.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    try:
        command, bound, _ = build().parse_args(arguments, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(str(error), 2)
    except MatchwiseError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _fail(message: str, status: int) -> int:
    from matchwise.cli.console import error_console
    from matchwise.reporting.terminal import show_remark

    show_remark("Error", message, "bold red", error_console())
    return status
