"""Run a long series of tasks in bounded memory, in this process or on a cluster."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from matchwise.runtime import cluster
from matchwise.runtime.progress import listening
from matchwise.runtime.threads import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Tasks use every processor themselves. A few at once keep them busy between steps.
_MOST_THREADS = 4


def in_order(
    work: Callable[[Task], Result],
    tasks: Iterable[Task],
    client: cluster.Client = None,
    most_threads: int = _MOST_THREADS,
) -> Generator[Result, None, None]:
    """Yield ``work(task)`` for each task in turn. Only a few results are ever waiting.

    With a ``client``, ``work`` must be picklable and pure: a cluster reruns what a lost worker
    had done. In this process, a task whose result is no longer wanted, as after Ctrl-C, stops when
    it next reports to a `tracker`.
    """
    workers: AbstractContextManager[tuple[Callable[[Task], Any], int]]
    workers = (
        _local_workers(work, most_threads) if client is None else cluster.workers(client, work)
    )
    with workers as (submit, most_waiting):
        waiting: deque[Any] = deque()
        try:
            for task in tasks:
                waiting.append(submit(task))
                if len(waiting) >= most_waiting:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


@contextmanager
def _local_workers(
    work: Callable[[Task], Any], most_threads: int
) -> Generator[tuple[Callable[[Task], Any], int], None, None]:
    """Give the function that starts a task, and how many tasks to have under way."""
    threads = min(thread_count(), most_threads)
    has_ended = threading.Event()

    def stop_if_ended(_task: str, _share_done: float) -> None:
        if has_ended.is_set():
            raise CancelledError

    def run(task: Task) -> Any:
        with listening(stop_if_ended):
            return work(task)

    with ThreadPoolExecutor(threads) as pool:
        try:
            yield (lambda task: pool.submit(run, task)), threads + 1
        finally:
            has_ended.set()
