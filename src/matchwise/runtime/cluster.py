"""Hand tasks to a Dask cluster whose workers run the same matchwise."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matchwise import __version__
from matchwise.errors import MatchwiseError
from matchwise.runtime import source

# A ``distributed.Client``, a scheduler's address, or None to work in this process.
Client = Any
RELEASE = f"matchwise {__version__} (source {source.CHECKSUM})"

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60
_SCHEDULER_LOST = (
    "The connection to the Dask scheduler was lost, or the work was cancelled there. Check that "
    "the scheduler is running, connect again and rerun, or leave out client= to work on this "
    "machine."
)


@contextmanager
def connected(client: Client) -> Iterator[Client]:
    """Turn a scheduler's address into a client for the block. A client or None passes through."""
    if isinstance(client, str):
        with _connect(client) as opened:
            yield opened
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

        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise MatchwiseError(
                "The cluster has no workers. Start some with 'dask worker'."
            ) from None
        # The work is sent once, as a task's result. Unlike scattered data, that is rebuilt when
        # the worker that held it dies.
        pickled_work = client.submit(bytes, cloudpickle.dumps(work), pure=False)
        run = _checked_runner(RELEASE)

        def submit(task: Any) -> _RemoteTask:
            _require_scheduler(client)
            return _RemoteTask(
                client.submit(run, pickled_work, cloudpickle.dumps(task), pure=False)
            )

        threads = sum(client.nthreads().values())
        yield submit, 2 * threads + 1


def _connect(address: str) -> Client:
    try:
        import distributed
    except ImportError:
        raise MatchwiseError(
            "Running on a cluster needs Dask. Install it with: pip install 'dask[distributed]'"
        ) from None
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MatchwiseError(
            f"No Dask scheduler answered at {address!r} ({error}). Give the address that "
            "'dask scheduler' prints."
        ) from None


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
        release, result = self.future.result()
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
