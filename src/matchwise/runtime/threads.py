"""Run work on all processors."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba

from matchwise.runtime import limits

Task = TypeVar("Task")
Result = TypeVar("Result")

_this_thread = threading.local()
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


def thread_count() -> int:
    """The processors that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    count = int(numba.config.NUMBA_NUM_THREADS)
    if "NUMBA_NUM_THREADS" in os.environ:
        return count
    # Numba knows which processors may be used, but not for what share of the time.
    return math.ceil(min(count, _processor_limit()))


def spans(size: int, least: int, per_thread: int = 4) -> list[slice]:
    """Cut ``range(size)`` into a few slices for each thread, none shorter than ``least``."""
    most = size // max(least, 1)
    if most <= 1:
        return [slice(0, size)]
    count = max(min(most, per_thread * thread_count()), 1)
    cuts = [size * number // count for number in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def in_parallel(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    progress: Callable[[float], None] | None = None,
) -> list[Result]:
    """Return ``[work(task) for task in tasks]``, computed on all threads.

    The calling thread takes part, and between its tasks it reports progress and notices Ctrl-C.
    A single task, or a call from within ``work``, uses no other thread.
    """
    if len(tasks) == 1 and progress is None:
        return [work(tasks[0])]
    results: dict[int, Result] = {}
    waiting = list(reversed(range(len(tasks))))
    is_nested = getattr(_this_thread, "is_in_parallel", False)

    def take_tasks(report: Callable[[float], None] | None) -> None:
        _this_thread.is_in_parallel = is_nested or len(tasks) > 1
        try:
            while True:
                try:
                    number = waiting.pop()
                except IndexError:
                    return
                results[number] = work(tasks[number])
                if report is not None and len(results) < len(tasks):
                    report(len(results) / len(tasks))
        finally:
            # After an error or Ctrl-C, the other threads start no further task.
            waiting.clear()
            _this_thread.is_in_parallel = is_nested

    other_threads = 0 if is_nested else min(thread_count(), len(tasks)) - 1
    futures = [_pool(os.getpid()).submit(take_tasks, None) for _ in range(other_threads)]
    take_tasks(progress)
    for future in futures:
        # A thread that has not started yet would find nothing left to do.
        if not future.cancel():
            future.result()
    if progress is not None:
        progress(1.0)
    return [results[number] for number in range(len(tasks))]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep matrix products on the calling thread.

    BLAS's own threads spin for a tenth of a second after each product, and would take the
    processors from the search that follows. They also round sums differently.
    """
    global _blas_users
    # The limit is the whole process's, so it must last until the last thread has left.
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@cache
def _processor_limit() -> float:
    return limits.processors()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=f"matchwise-{process}")
