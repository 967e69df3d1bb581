"""Connects to the user's Dask cluster, or starts a private one."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import dask
from distributed import Client, Scheduler, Worker
from distributed.comm.inproc import global_manager

from everyrun.records import Refused, describe
from everyrun.sandbox import scratch_folder

_PRIVATE_CLUSTER: dict[str, Any] = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    # Whatever the user has configured is meant for real clusters.
    "distributed.scheduler.blocked-handlers": [],
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.lifetime.duration": None,
    **{f"distributed.{role}.preload": [] for role in ("client", "scheduler", "worker")},
    **{f"distributed.{role}.preload-argv": [] for role in ("client", "scheduler", "worker")},
}


class _WithoutHttp:
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Dask has no setting for this, and opens the port even with no dashboard."""


class _LocalScheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


@asynccontextmanager
async def dask_client(address: str | None, processes: int) -> AsyncIterator[Any]:
    """A client of the scheduler at `address`, or else of a private cluster of that many workers.

    The private cluster's scheduler and workers live on this event loop and talk through memory, so
    there is no port or socket that another user could connect to. Trials still get a core each,
    since every worker plays them in a child process.
    """
    async with AsyncExitStack() as stack:
        # What goes wrong is reported once, in our words, and not as Dask's tracebacks.
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(nothing := logging.Filter("nothing"))
            stack.callback(handler.removeFilter, nothing)
        if address is None:
            # Or Dask would find an IP for these addresses by opening a socket towards 8.8.8.8.
            global_manager._ip = global_manager._ip or "127.0.0.1"
            folder = {"temporary-directory": str(stack.enter_context(scratch_folder()))}
            stack.enter_context(dask.config.set(_PRIVATE_CLUSTER | folder))
            scheduler = await stack.enter_async_context(_LocalScheduler(protocol="inproc"))
            address = scheduler.address
            for _ in range(processes):
                worker = _Worker(address, protocol="inproc", nthreads=1, memory_limit=0)
                await stack.enter_async_context(worker)
        try:
            client = Client(
                address,
                asynchronous=True,
                set_as_default=False,
                name="everyrun",
                connection_limit=64,
            )
            stack.push_async_callback(client.close)
            await client
        except Exception as error:
            cause = describe(error.__cause__ or error).rstrip(".")
            raise Refused(f"--cluster: no Dask scheduler answers at {address}: {cause}.") from None
        yield client
