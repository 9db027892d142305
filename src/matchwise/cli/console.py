"""Standard error: progress, notices and failures."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console

from matchwise.progress import listening

_QUIET_SECONDS = 0.5
_LOG_SECONDS = 10


def error_console() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show work that takes a while: a bar on a terminal, else an occasional line for a log."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    from matchwise.search.compiled import on_compile

    console = error_console()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, TimeElapsedColumn(), console=console, transient=True)
    row = bar.add_task("", total=1)
    since = time.monotonic()

    def listen(task: str, share_done: float) -> None:
        nonlocal since
        waited = time.monotonic() - since
        if console.is_terminal and waited > _QUIET_SECONDS:
            bar.update(row, description=task, completed=share_done)
            if not bar.live.is_started:
                stack.enter_context(bar)
        elif waited > _LOG_SECONDS:
            print(f"{task}: {share_done:.0%}", file=sys.stderr)
            since = time.monotonic()

    def announce_compiling() -> None:
        print("Compiling for this machine. Later runs skip this step.", file=sys.stderr, flush=True)

    with ExitStack() as stack, listening(listen), on_compile(announce_compiling):
        yield
