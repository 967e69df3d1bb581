"""Trials' threads take turns at brief jobs, and none waits for another's slow one."""

import asyncio
import threading
import time

import pytest

from everyrun.processes import JobThread
from everyrun.processes.user_code import batches


@pytest.fixture
def workers():
    made = [JobThread() for _ in range(20)]
    yield made
    for worker in made:
        worker.stop()


async def test_a_function_that_had_yet_to_start_when_its_trial_ended_is_not_started():
    worker, ended, started = JobThread(), threading.Event(), []
    worker.run(ended.wait)
    late = worker.run(worker.call, lambda: started.append(True))
    worker.stop()
    ended.set()
    await asyncio.gather(late, return_exceptions=True)

    assert started == []


async def test_a_job_can_wait_for_the_event_loop_and_later_jobs_keep_their_order():
    worker, go, order = JobThread(), threading.Event(), []
    await worker.run(order.append, 0)
    jobs = [worker.run(go.wait, 30), worker.run(order.append, 1), worker.run(int, "x")]
    asyncio.get_running_loop().call_soon(go.set)
    waited, _, refused = await asyncio.gather(*jobs, return_exceptions=True)
    worker.stop()

    assert (waited, order, type(refused), worker.busy) == (True, [0, 1], ValueError, False)


async def test_brief_jobs_run_in_turn_each_on_its_own_thread(workers, monkeypatch):
    monkeypatch.setattr(batches, "_FIRST_CHECK_SECONDS", 600)
    events = []

    def job(number):
        events.append(number)
        time.sleep(0.001)
        events.append(number)
        return threading.get_ident()

    threads = await asyncio.gather(*(each.run(job, n) for n, each in enumerate(workers)))

    assert events == sorted([*range(20)] * 2)
    assert len(set(threads)) == 20


async def test_jobs_that_wait_all_run_at_once(workers):
    everyone = threading.Barrier(len(workers), timeout=30)
    places = await asyncio.gather(*(each.run(everyone.wait) for each in workers))
    assert sorted(places) == [*range(20)]


async def test_a_job_that_keeps_a_core_busy_holds_up_no_other_job_and_no_answer(workers):
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            pass

    before, spinning, after = workers[0].run(int), workers[1].run(spin), workers[2].run(int)
    try:
        assert await asyncio.wait_for(asyncio.gather(before, after), 30) == [0, 0]
        assert await asyncio.wait_for(workers[3].run(int), 30) == 0
        assert not spinning.done()
    finally:
        stop.set()
    await spinning


async def test_a_stopped_thread_does_the_jobs_that_it_was_given_and_then_ends(workers):
    last = workers[0].run(threading.current_thread)
    workers[0].stop()
    thread = await last
    await asyncio.to_thread(thread.join, 30)
    assert not thread.is_alive()
