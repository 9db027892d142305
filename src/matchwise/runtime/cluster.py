"""Hand tasks to a Dask cluster whose workers run the same matchwise.

Dask redoes the work of a worker that dies or loses its link. But it waits for ever when no worker
is left, when its scheduler freezes, or when a worker that it lists cannot be reached. So while a
result is awaited, the cluster is watched. The coroutines here run in the client's event loop.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from matchwise import __version__
from matchwise.errors import MatchwiseError
from matchwise.runtime import source

# A ``distributed.Client``, a scheduler's address, or None to work in this process.
Client = Any
RELEASE = f"matchwise {__version__} (source {source.CHECKSUM})"

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_CLOSE = 0.5
_SECONDS_BETWEEN_CHECKS = 1.0
_SECONDS_FOR_THE_SCHEDULER = 30
# To join, or to answer. Dask itself drops a worker whose link has been dead for 30 seconds.
_SECONDS_FOR_A_WORKER = 60
_SECONDS_BEFORE_CALLING_WORKERS = 10
_SCHEDULER_LOST = (
    "The connection to the Dask scheduler was lost, or the work was cancelled there. Check the "
    "network and that the scheduler is running, connect again and rerun, or leave out client= to "
    "work on this machine."
)


@contextmanager
def connected(client: Client) -> Iterator[Client]:
    """Turn a scheduler's address into a client for the block. A client or None passes through."""
    if isinstance(client, str):
        opened = _connect(client)
        try:
            yield opened
        finally:
            # A scheduler that is gone must not delay or hide the error that ended the work.
            with suppress(OSError):
                opened.close(timeout=_SECONDS_TO_CLOSE)
    elif client is None or hasattr(client, "nthreads"):
        yield client
    else:
        raise MatchwiseError(
            "client should be a dask.distributed Client or a scheduler's address, "
            f"not {type(client).__name__}."
        )


@contextmanager
def workers(
    client: Client, work: Callable[[Any], Any]
) -> Iterator[tuple[Callable[[Any], "_RemoteTask"], int]]:
    """Give the function that starts ``work`` on a task, and how many tasks to have under way."""
    with connected(client) as client, _failures_explained(client):
        import cloudpickle

        threads = sum(client.sync(_running_workers, client).values())
        # The work is sent once, as a task's result. Unlike scattered data, that is rebuilt when
        # the worker that held it dies.
        pickled_work = _submit(client, bytes, cloudpickle.dumps(work))
        run = _checked_runner(RELEASE)

        def submit(task: Any) -> _RemoteTask:
            _require_scheduler(client)
            return _RemoteTask(_submit(client, run, pickled_work, cloudpickle.dumps(task)))

        yield submit, 2 * threads + 1


def _submit(client: Client, function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings():
        # Dask would advise scattering large arguments, which a lost worker would take with it.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(function, *arguments, pure=False)


def _connect(address: str) -> Client:
    try:
        import distributed
    except ImportError:
        raise MatchwiseError(
            "Running on a cluster needs Dask. Install it with: pip install 'dask[distributed]'"
        ) from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MatchwiseError(
            f"No Dask scheduler answered at {address!r} ({error}). Give the address that "
            "'dask scheduler' prints."
        ) from None
    # A wrong address should fail soon, but a link that did work deserves more patience.
    client.rpc.timeout = _SECONDS_FOR_THE_SCHEDULER
    return client


def _checked_runner(expected: str) -> Callable[[bytes, bytes], tuple[str, Any]]:
    """Return the function that a worker calls. It gives the worker's release, and the result.

    A nested function is pickled whole, not by name, so it runs on a worker with any matchwise or
    none. It checks at each task, because workers may join at any time.
    """

    def run(work: bytes, task: bytes) -> tuple[str, Any]:
        import pickle

        try:
            from matchwise.runtime.cluster import RELEASE
        except ImportError:
            return "an older matchwise, or none", None
        if expected != RELEASE:
            return RELEASE, None
        return RELEASE, pickle.loads(work)(pickle.loads(task))

    return run


@dataclass(frozen=True)
class _RemoteTask:
    future: Any

    def result(self) -> Any:
        release, result = self.future.client.sync(_result_or_failure, self.future)
        if release != RELEASE:
            raise MatchwiseError(
                f"A worker of the cluster has {release}, but this program has {RELEASE}, "
                "so their answers could differ. Install the same matchwise on every worker, and "
                "restart the workers."
            )
        return result

    def cancel(self) -> None:
        # Unlike Dask's own cancel, this does not wait for a scheduler that may be gone.
        self.future.release()


async def _result_or_failure(future: Any) -> Any:
    import asyncio

    fetching = asyncio.ensure_future(future)
    checks = [
        asyncio.ensure_future(_watch_scheduler(future.client)),
        asyncio.ensure_future(_watch_workers(future.client)),
    ]
    try:
        done, _ = await asyncio.wait([fetching, *checks], return_when=asyncio.FIRST_COMPLETED)
        # A check ends only by raising an error.
        first = fetching if fetching in done else done.pop()
        return first.result()
    finally:
        for task in (fetching, *checks):
            if not task.cancel() and not task.cancelled():
                task.exception()  # Otherwise asyncio logs an error that nobody looked at.


async def _watch_scheduler(client: Client) -> None:
    """Raise an error once the scheduler is silent, or has been left without workers."""
    import asyncio

    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        await _running_workers(client)


async def _watch_workers(client: Client) -> None:
    """Raise an error once a worker that the scheduler still counts on cannot be reached."""
    import asyncio

    while True:
        await asyncio.sleep(_SECONDS_BEFORE_CALLING_WORKERS)
        addresses = list(await _running_workers(client))
        await _require_answers(client, {worker: worker for worker in addresses})
        # Workers fetch the work from each other, so each is also called by the one before it.
        await _require_answers(client, dict(pairwise([*addresses, addresses[0]])))


async def _require_answers(client: Client, whom_to_call: Mapping[str, str]) -> None:
    """Have workers call workers. One that calls itself shows only that it hears the scheduler."""
    import asyncio

    calls = whom_to_call.items()
    answers = await asyncio.gather(*(_is_answered(client, *call) for call in calls))
    running = await _running_workers(client)
    for (caller, called), is_answered in zip(calls, answers, strict=True):
        if not is_answered and caller in running and called in running:
            whom = "the scheduler" if caller == called else f"the worker at {caller!r}"
            raise MatchwiseError(
                f"The Dask worker at {called!r} has not answered {whom} for "
                f"{_SECONDS_FOR_A_WORKER} seconds. Check that the scheduler and the other workers "
                "can reach its port, or else restart it or stop it, and rerun."
            )


async def _is_answered(client: Client, caller: str, called: str) -> bool:
    import asyncio

    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_FOR_A_WORKER):
            while not await client.run(_call, called, workers=[caller], on_error="ignore"):
                await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            return True
    return False


async def _call(address: str, dask_worker: Any) -> None:
    """Runs on a worker, which Dask passes to a parameter of that name."""
    await dask_worker.rpc(address).identity()


async def _running_workers(client: Client) -> dict[str, int]:
    """Wait for a worker that takes tasks, and return the threads of all that do, by address."""
    import asyncio

    deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
    while time.monotonic() < deadline:
        try:
            async with asyncio.timeout(_SECONDS_FOR_THE_SCHEDULER):
                threads: dict[str, int] = await client.scheduler.ncores_running()
        except OSError as error:
            raise MatchwiseError(_SCHEDULER_LOST) from error
        if threads:
            return threads
        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
    raise MatchwiseError(
        f"The cluster has had no workers for {_SECONDS_FOR_A_WORKER} seconds, or only ones that "
        "have paused for lack of memory. Start some with 'dask worker', and rerun."
    )


def _require_scheduler(client: Client) -> None:
    if client.status != "running":
        raise MatchwiseError(_SCHEDULER_LOST)


@contextmanager
def _failures_explained(client: Client) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    _require_scheduler(client)
    try:
        yield
    except MatchwiseError:
        raise
    except KilledWorker:
        raise MatchwiseError(
            "Workers died again and again on one partition, most likely for lack of memory. "
            "Give each worker thread at least 1 GB."
        ) from None
    except Exception as error:
        # A client that has lost its scheduler fails in many ways, depending on the moment.
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise MatchwiseError(_SCHEDULER_LOST) from error
        raise
