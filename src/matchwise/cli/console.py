"""Progress and notices on standard error."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from matchwise.cli.process import mention
from matchwise.runtime.progress import listening

_QUIET_SECONDS = 0.5
_LOG_SECONDS = 10


class PlainConsole(Console):
    """A console that leaves a closed pipe to its caller, where rich's own would exit."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show work that takes a while: a bar on a terminal, else an occasional line for a log."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    from matchwise.runtime.kernels import on_compile

    console = PlainConsole(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
    )
    row = bar.add_task("", total=1)
    since = time.monotonic()
    is_announced = False
    latest = ("", 1.0)
    showing = threading.Lock()
    has_ended = threading.Event()

    def announce_compiling() -> None:
        nonlocal is_announced
        if not is_announced:
            mention("Compiling for this machine. Later runs normally skip this step.")
        is_announced = True

    def listen(task: str, share_done: float) -> None:
        nonlocal latest
        with showing:
            latest = (task, share_done)
            show(task, share_done)

    def repeat() -> None:
        """One step of a solver or a model can take minutes, and reports nothing meanwhile."""
        while not has_ended.wait(_QUIET_SECONDS):
            with showing:
                task, share_done = latest
                if share_done < 1:
                    show(task, share_done)

    def show(task: str, share_done: float) -> None:
        nonlocal since
        waited = time.monotonic() - since
        if console.is_terminal and waited > _QUIET_SECONDS:
            bar.update(row, description=task, completed=share_done)
            if not bar.live.is_started:
                bar.start()
        elif waited > _LOG_SECONDS and share_done < 1:
            mention(f"{task}: {share_done:.0%}")
            since = time.monotonic()

    repeater = threading.Thread(target=repeat, daemon=True)
    repeater.start()
    try:
        with listening(listen), on_compile(announce_compiling):
            yield
    finally:
        has_ended.set()
        repeater.join()
        bar.live.stop()
