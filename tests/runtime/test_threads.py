import multiprocessing
import sys
import threading

import numba
import pytest
from threadpoolctl import ThreadpoolController

from matchwise.runtime import threads
from matchwise.runtime.threads import in_parallel, one_blas_thread, spans


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)


def meet_on_two_threads():
    barrier = threading.Barrier(2, timeout=20)
    return sorted(in_parallel(lambda _: barrier.wait(), range(2)))


def test_results_keep_the_order_of_tasks_even_when_nested():
    sums = in_parallel(lambda n: sum(in_parallel(abs, range(n))), range(50))
    assert sums == [n * (n - 1) // 2 for n in range(50)]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    assert meet_on_two_threads() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_on_two_threads) == [0, 1]


def test_one_thread_means_the_calling_one(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert set(in_parallel(lambda _: threading.get_ident(), range(99))) == {threading.get_ident()}


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / (n - 7), range(20))


@pytest.mark.parametrize("size", [0, 5, 1001])
def test_spans_cover_everything_once(size):
    assert [i for part in spans(size, 10) for i in range(size)[part]] == list(range(size))


def test_blas_keeps_to_one_thread_until_the_last_of_overlapping_blocks_ends(monkeypatch):
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS has no threads to control")
    monkeypatch.setattr(threads, "_blas", lambda: blas)

    def counts():
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=2):
        before = counts()
        first = one_blas_thread()
        first.__enter__()
        with one_blas_thread():
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == before
