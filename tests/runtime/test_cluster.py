"""Clusters that go wrong. Each is started here, on the loopback interface."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import matchwise as mw
from matchwise.runtime.tasks import in_order

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    )


@pytest.mark.parametrize("difference", ["none", "edited", "older"])
def test_only_a_worker_with_the_same_source_is_used(tmp_path, difference):
    copy = tmp_path / "matchwise"
    shutil.copytree(Path(mw.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    if difference == "edited":
        with (copy / "arrays.py").open("a") as module:
            module.write("EDITED = True\n")
    if difference == "older":
        shutil.rmtree(copy / "runtime")
    with local_cluster(workers=0) as cluster:
        address = cluster.scheduler_address
        line = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        line += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        line += ["--no-nanny", "--no-dashboard", "--local-directory", tmp_path]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        worker = subprocess.Popen(line, env=environment, stderr=subprocess.DEVNULL)
        try:
            if difference == "none":
                assert list(in_order(abs, range(-9, 0), address)) == list(range(9, 0, -1))
            else:
                with pytest.raises(mw.MatchwiseError, match="Install the same matchwise"):
                    next(in_order(abs, [-1], address))
        finally:
            worker.kill()
            worker.wait()


def test_a_lost_scheduler_is_explained():
    with ExitStack() as until_closed, local_cluster(workers=1) as cluster:
        results = in_order(abs, range(1000), cluster.scheduler_address)
        assert next(results) == 0
        cluster.sync(cluster.scheduler.close)
        with pytest.raises(mw.MatchwiseError, match="scheduler was lost"):
            list(results)
        # In closing, the cluster would try to reach its scheduler for half a minute.
        until_closed.enter_context(dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}))


def test_a_tasks_own_error_and_a_closed_client_are_told_apart():
    with local_cluster(workers=1) as cluster:
        client = distributed.Client(cluster, set_as_default=False)
        with client, pytest.raises(ValueError, match="invalid literal"):
            next(in_order(int, ["x"], client))
        with pytest.raises(mw.MatchwiseError, match="connect again"):
            next(in_order(abs, [1], client))


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in {
        "_SECONDS_BETWEEN_CHECKS": 0.05,
        "_SECONDS_BEFORE_CALLING_WORKERS": 0.05,
        "_SECONDS_FOR_THE_SCHEDULER": 3,
        "_SECONDS_FOR_A_WORKER": 2,
    }.items():
        monkeypatch.setattr(f"matchwise.runtime.cluster.{name}", seconds)


async def never_answer(**_):
    await asyncio.Event().wait()


def test_a_slow_task_on_a_sound_cluster_is_waited_for(impatient):
    with local_cluster(workers=1) as cluster:
        assert list(in_order(time.sleep, [3.5], cluster.scheduler_address)) == [None]


def test_losing_every_worker_is_explained(impatient):
    with local_cluster(workers=1) as cluster:
        results = in_order(abs, range(1000), cluster.scheduler_address)
        assert next(results) == 0
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(mw.MatchwiseError, match="no workers for 2 seconds"):
            list(results)


def test_a_worker_that_joins_in_time_finishes_the_work(impatient):
    with local_cluster(workers=1) as cluster:
        results = in_order(abs, range(20), cluster.scheduler_address)
        assert next(results) == 0
        cluster.sync(cluster.workers[0].close)
        cluster.scale(2)
        assert list(results) == list(range(1, 20))


def test_a_worker_that_is_listed_but_silent_is_named(impatient):
    with local_cluster(workers=1) as cluster:
        worker = cluster.workers[0]
        worker.handlers.update(identity=never_answer, get_data=never_answer)
        with pytest.raises(mw.MatchwiseError, match=f"{worker.address}' has not answered"):
            next(in_order(abs, [1], cluster.scheduler_address))


def test_a_scheduler_that_stays_connected_but_silent_is_explained(impatient):
    with local_cluster(workers=1) as cluster:
        results = in_order(abs, range(1000), cluster.scheduler_address)
        assert next(results) == 0
        cluster.scheduler.handlers.update(gather=never_answer, ncores_running=never_answer)
        with pytest.raises(mw.MatchwiseError, match="scheduler was lost"):
            list(results)
