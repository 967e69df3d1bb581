"""The one door from sync code into the async engine."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run to the end on a thread of its own, so that it also works where a loop is running.

    Ctrl-C cancels the work and lets it clean up. A second Ctrl-C does not wait for that.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def serve() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    executor = ThreadPoolExecutor(1, "everyrun-engine")
    finished = executor.submit(serve)
    executor.shutdown(wait=False)
    try:
        wait([finished])
    except BaseException:
        with suppress(RuntimeError):  # It has just ended by itself.
            loop.call_soon_threadsafe(task.cancel)
        wait([finished])
        raise
    return finished.result()
