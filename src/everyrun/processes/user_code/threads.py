"""Moves work between threads: off the event loop with `JobThread`, and onto one with `run_sync`."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, overload

from everyrun.processes.user_code import batches
from everyrun.processes.user_code.background import Background, untracked

T = TypeVar("T")


class Abandoned(BaseException):
    """Raised inside work that has been given up on."""


class JobThread:
    """A thread that runs one trial's blocking jobs in order, and can be given up on if one hangs.

    A pool would not do: hung jobs would use it up, and block the exit.
    """

    def __init__(self) -> None:
        self.background = Background()
        """What the functions given to `call` have started."""
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._runner: asyncio.Runner | None = None
        self._interruptible = self._stopped = False
        self._guard = threading.Lock()
        self._started = self._finished = 0

    @property
    def busy(self) -> bool:
        """Whether a job is running or queued."""
        return self._started > self._finished

    def run(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Queue a job. Cancelling the future does not take it back."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self._thread is None:
            thread = threading.Thread(target=self._serve, name="everyrun-trial", daemon=True)
            thread.start()
            self._thread = thread
        self._started += 1
        job = partial(contextvars.copy_context().run, function, *arguments)
        batches.submit(lambda ended: self._jobs.put(partial(self._do, job, future, ended)))
        return future

    @overload
    def call(self, function: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    def call(self, function: Callable[[], T | Awaitable[T]]) -> T: ...
    def call(self, function: Callable[[], T | Awaitable[T]]) -> T:
        """From inside a job, call a user's function, sync or async, so that `stop` can end it."""
        try:
            with self._guard:
                if self._stopped:
                    raise Abandoned
                self._interruptible = True
            with self.background.tracking():
                result = function()
                if inspect.isawaitable(result):
                    self._runner = self._runner or asyncio.Runner()
                    return self._runner.run(_wait(result))
                return result
        finally:
            with self._guard:
                self._interruptible = False

    async def settle(self) -> bool:
        """Wait for the `background`, as its `wait` does. Tasks on this thread's loop get to run."""
        runner, waiting = self._runner, self.background.wait
        if runner is None or self.busy or self.background.is_quiet():
            return await waiting()

        def run_tasks() -> bool:
            with untracked():
                return runner.run(waiting(), context=contextvars.Context())

        return await self.run(self.call, run_tasks)

    def stop(self) -> None:
        """End the thread after its jobs. A user's function that is still running is interrupted."""
        with self._guard:
            self._stopped = True
            if self._interruptible and self._thread and self._thread.ident:
                # Otherwise an endless loop would compete with every other trial for good.
                thread = ctypes.c_ulong(self._thread.ident)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Abandoned))
                if self._runner:
                    with suppress(RuntimeError):
                        self._runner.get_loop().call_soon_threadsafe(lambda: None)
        if not self.busy:
            self._jobs.put(lambda: None)

    def _serve(self) -> None:
        with suppress(Abandoned):
            while self.busy or not self._stopped:
                self._jobs.get()()
            if self._runner:
                self._runner.close()

    def _do(
        self,
        job: Callable[[], T],
        future: "asyncio.Future[T]",
        ended: Callable[[batches.Answer], None],
    ) -> None:
        try:
            answer = partial(_deliver, future, job(), None)
        except BaseException as error:
            answer = partial(_deliver, future, None, error)
        self._finished += 1
        ended(answer)


async def _wait(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _deliver(future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    elif isinstance(error, Exception) and not isinstance(error, StopIteration):
        future.set_exception(error)
    else:
        # sys.exit() in a user's function must not end the run, and a future refuses StopIteration.
        wrapped = RuntimeError(f"{type(error).__name__}({error})")
        wrapped.__cause__ = error
        future.set_exception(wrapped)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run to the end on a thread of its own, so that it also works where a loop is running.

    Ctrl-C cancels the work and lets it clean up. A second Ctrl-C does not wait for that.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    finished: Future[T] = Future()

    def serve() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                result = runner.get_loop().run_until_complete(task)
        except BaseException as error:
            finished.set_exception(error)
        else:
            finished.set_result(result)

    threading.Thread(target=serve, name="everyrun-engine", daemon=True).start()
    try:
        wait([finished])
    except BaseException:
        with suppress(RuntimeError):  # It has just ended by itself.
            loop.call_soon_threadsafe(task.cancel)
        wait([finished])
        raise
    return finished.result()
