import threading

from matchwise.runtime import tasks
from matchwise.runtime.progress import tracker


def test_a_running_task_stops_once_its_result_is_not_wanted(monkeypatch):
    monkeypatch.setattr(tasks, "thread_count", lambda: 2)
    has_started = threading.Event()
    finished = []

    def work(steps):
        advance = tracker("Working")
        for step in range(steps):
            has_started.set()
            advance(step / steps)
        has_started.wait()
        finished.append(steps)

    results = tasks.in_order(work, [0, 10**8])
    next(results)
    results.close()
    assert finished == [0]
