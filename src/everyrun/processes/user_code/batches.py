"""Starts the jobs of many threads one after another, for as long as that keeps a core busy.

Python runs one thread at a time. Threads that are all ready hand its lock from core to core at
every system call, which doubles the CPU time of brief jobs. So the jobs that an event loop asks
for together run in turn, and are answered together. The loop never waits for them. As soon as one
is slow, or waits for something, all the others start at once.
"""

import asyncio
import operator
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from weakref import WeakKeyDictionary

Answer = Callable[[], None]
"""Hands a job's result to whoever awaits it. It runs on the loop."""
Start = Callable[[Callable[[Answer], None]], None]
"""Sets a job going on its thread, which calls the given function when the job has ended."""

_FIRST_CHECK_SECONDS = 0.001
_BUSY_SHARE = 0.5
_BATCH_SECONDS, _SECONDS_PER_JOB = 0.025, 0.002
"""A batch runs in turn for this long at most, and this much longer for each job that has ended."""
_LOOP_DISCOUNT = 0.9
"""The share of the loop's own time that is not held against the jobs, which cannot run in it."""

_queued: WeakKeyDictionary[asyncio.AbstractEventLoop, deque[Start]] = WeakKeyDictionary()
"""The next batch's jobs, for each loop that has a batch running or about to start."""


def submit(start: Start) -> None:
    """Add a job to the running loop's next batch. Jobs are started in the order given."""
    loop = asyncio.get_running_loop()
    if (queued := _queued.get(loop)) is None:
        queued = _queued[loop] = deque()
        loop.call_soon(_start_batch, loop, context=Context())
    queued.append(start)


def _start_batch(loop: asyncio.AbstractEventLoop) -> None:
    if starts := _queued.pop(loop):
        _queued[loop] = deque()
        _Batch(loop, starts).start_next()


def _clocks() -> tuple[float, float, float]:
    return time.monotonic(), time.process_time(), time.thread_time()


class _Batch:
    """Jobs that run in turn. Each starts the next from its own thread, so the loop can sleep."""

    def __init__(self, loop: asyncio.AbstractEventLoop, starts: deque[Start]) -> None:
        self._loop, self._starts = loop, starts
        self._answers: list[Answer] = []
        self._is_over = False
        self._lock = threading.Lock()
        self._began = _clocks()
        self._timer = loop.call_later(_FIRST_CHECK_SECONDS, self._check)

    def start_next(self) -> None:
        self._starts.popleft()(self._job_ended)

    def _job_ended(self, answer: Answer) -> None:
        with self._lock, suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
            if self._is_over:
                self._loop.call_soon_threadsafe(answer, context=Context())
                return
            self._answers.append(answer)
            if self._starts:
                self.start_next()
            else:
                self._loop.call_soon_threadsafe(self._end, context=Context())

    def _check(self) -> None:
        """Go on in turn only if the jobs are brief, and the core does not idle while they wait."""
        elapsed, cpu, loop_cpu = map(operator.sub, _clocks(), self._began)
        allowed = _BATCH_SECONDS + _SECONDS_PER_JOB * len(self._answers) + _LOOP_DISCOUNT * loop_cpu
        if elapsed < allowed and cpu >= _BUSY_SHARE * elapsed:
            self._timer = self._loop.call_later(min(3 * elapsed, allowed - elapsed), self._check)
        else:
            self._end()
            waiting = _queued[self._loop]
            while waiting:  # They have been held up too.
                waiting.popleft()(self._job_ended)

    def _end(self) -> None:
        """Answer the jobs that have ended. The rest start at once, and are answered as they end."""
        with self._lock:
            if self._is_over:
                return
            self._is_over = True
            while self._starts:
                self.start_next()
        self._timer.cancel()
        for answer in self._answers:
            answer()
        self._loop.call_soon(_start_batch, self._loop)  # After the tasks that were just answered.
