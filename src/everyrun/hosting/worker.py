"""A thread for one trial's blocking work, which can be given up on if that work hangs."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar, overload

T = TypeVar("T")


class Abandoned(BaseException):
    """Raised inside work that has been given up on."""


class Worker:
    """Runs jobs in order. A pool would not do: hung jobs would use it up, and block the exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._runner: asyncio.Runner | None = None
        self._interruptible = self._stopped = False
        self._guard = threading.Lock()
        self._started = self._finished = 0

    @property
    def busy(self) -> bool:
        return self._started > self._finished

    def run(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        context = contextvars.copy_context()

        def job() -> None:
            outcome: tuple[Any, BaseException | None]
            try:
                outcome = context.run(function, *arguments), None
            except BaseException as error:
                outcome = None, error
            self._finished += 1
            with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
                loop.call_soon_threadsafe(_settle, future, *outcome)

        self._started += 1
        self._jobs.put(job)
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="everyrun-trial", daemon=True)
            self._thread.start()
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
            result = function()
            if inspect.isawaitable(result):
                self._runner = self._runner or asyncio.Runner()
                return self._runner.run(_wait(result))
            return result
        finally:
            with self._guard:
                self._interruptible = False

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
        self._jobs.put(None)

    def _serve(self) -> None:
        with suppress(Abandoned):
            while job := self._jobs.get():
                job()
            if self._runner:
                self._runner.close()


async def _wait(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _settle(future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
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
