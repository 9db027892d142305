"""Time a case: ours and each peer in its own process, with peak memory and caps on both."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import psutil

MEMORY_CAP = 14e9
TIME_CAP = 400


@dataclass(frozen=True)
class Case:
    """One job. Modules of this package list theirs in `CASES`.

    `prepare()` makes the input, untimed, in the process that is then timed. `ours(input)` and
    each of `peers` is run until a few seconds have passed, and the best time counts. A function
    that returns `Seconds` reports its own time. `target` is the least wanted ratio of the
    fastest peer's time to ours; "within 3× the baseline" is 1 / 3. `size` is "small" (LaLonde's),
    "usual", "large" (ten times that) or "huge".
    """

    name: str
    prepare: Callable[[], object]
    ours: Callable[[object], object]
    peers: Mapping[str, Callable[[object], object]] = field(default_factory=dict)
    target: float | None = None
    size: str = "usual"


class Seconds(float):
    """A time measured by the job itself, such as R's, without its start-up and reading."""


@dataclass(frozen=True)
class Timing:
    seconds: float | None = None
    gigabytes: float | None = None
    failure: str = ""


def command(*arguments):
    """Run the command line in a fresh process, as a user would."""
    line = [sys.executable, "-m", "matchwise", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def measure(case, job, time_cap=TIME_CAP):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=partial(_time, case, job, sender))
    worker.start()
    deadline = time.monotonic() + time_cap
    failure = ""
    while not failure and not receiver.poll(0.25):
        if not worker.is_alive() and not receiver.poll():
            failure = "crashed"
        elif time.monotonic() > deadline:
            failure = f"over {time_cap} s"
        elif _memory_of(worker.pid) > MEMORY_CAP:
            failure = f"over {MEMORY_CAP / 1e9:.0f} GB"
    timing = Timing(failure=failure) if failure else receiver.recv()
    worker.join(0 if failure else 10)
    for process in _family(worker.pid):
        with suppress(psutil.Error):
            process.kill()
    worker.join()
    return timing


def _time(case, job, sender):
    try:
        given = case.prepare()
        times = []
        # The first run loads or compiles code, so only a long one may stand alone.
        while len(times) < 7 and sum(times) < (30 if len(times) < 2 else 3):
            start = time.perf_counter()
            result = job(given)
            times.append(result if isinstance(result, Seconds) else time.perf_counter() - start)
            del result
        users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        peak = max(resource.getrusage(user).ru_maxrss for user in users)
        sender.send(
            Timing(float(min(times)), peak * (1 if sys.platform == "darwin" else 1024) / 1e9)
        )
    except Exception as error:
        sender.send(Timing(failure=f"{type(error).__name__}: {error}"[:100]))


def _family(pid):
    try:
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def _memory_of(pid):
    try:
        return sum(process.memory_info().rss for process in _family(pid))
    except psutil.Error:
        return 0
