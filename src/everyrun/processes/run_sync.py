"""The one door from sync code into async code."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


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
