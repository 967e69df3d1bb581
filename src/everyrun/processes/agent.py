"""Plays an agent that is a Python function, in everyrun's process or in the trial's own.

`drive` calls it for each turn, whether it is sync or async, and a context manager or not.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import datetime
from typing import Any

from everyrun.processes.outages import as_outage
from everyrun.processes.user_code.logs import users_traceback
from everyrun.processes.user_code.threads import JobThread
from everyrun.records import AgentCrashed, AgentFunction, Conversation, InputError, describe

Send = Callable[..., Future[Any]]
"""Takes the name of a method of the trial's `AgentApi`, and its arguments."""


class RelayedConversation(Conversation):
    """What an agent holds on any thread or in any process. Requests go to the trial by `send`."""

    def __init__(self, facts: Mapping[str, Any], send: Send) -> None:
        self.trial_id = facts["trial_id"]
        self.policy = facts["policy"]
        self.instructions = facts["instructions"]
        self.now = facts["now"] and datetime.fromisoformat(facts["now"])
        self.context = facts["context"]
        self._services = facts["services"]
        self._send = send

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self._send("messages").result())

    @property
    def tools(self) -> list[dict[str, Any]]:
        return list(self._send("tools").result())

    @property
    def mcp_url(self) -> str:
        return str(self._send("mcp_url").result())

    @property
    def db_url(self) -> str:
        return str(self._send("db_url").result())

    @property
    def model_url(self) -> str:
        return str(self._send("model_url").result())

    @property
    def services(self) -> Mapping[str, str]:
        return dict(self._services)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return str(await asyncio.wrap_future(self._send("call", name, arguments)))

    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return str(self._send("call", name, arguments).result())

    def record(
        self, messages: Iterable[Any] | None = None, usage: Any = None, *, model: str | None = None
    ) -> None:
        self._send("record", None if messages is None else list(messages), usage, model).result()

    async def end_turn(self, reply: str) -> bool:
        return bool(await asyncio.wrap_future(self._send("end_turn", reply)))

    async def left_running(self) -> None:
        await asyncio.wrap_future(self._send("left_running"))


def verify_agent(function: Any, name: str) -> None:
    """Raises InputError unless it can be called with a conversation, or with nothing."""
    try:
        if inspect.signature(function).parameters:
            inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a function of one parameter, the conversation. If it is a "
            "framework's agent object, write a function that calls it and returns the reply."
        ) from None


async def drive(
    function: AgentFunction, conversation: RelayedConversation, *others: JobThread
) -> None:
    """Call the agent for each of the user's messages, and then wait for its background work.

    That of the `others` is waited for too.
    Raises Outage if its provider was down, and AgentCrashed for anything else that it raises.
    """
    thread = JobThread()
    try:
        async with AsyncExitStack() as stack:
            stack.enter_context(thread.background.tracking())
            result = await _invoke(_as_context_manager(function), conversation, thread)
            if hasattr(result, "__aenter__") or hasattr(result, "__enter__"):
                function = await _enter(result, stack, thread)
                result = await _invoke(function, conversation, thread)
            while await conversation.end_turn(_as_reply(result)):
                result = await _invoke(function, conversation, thread)
        if not all([await each.settle() for each in (thread, *others)]):
            await conversation.left_running()
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        raise as_outage(error) or AgentCrashed(_report(error)) from None
    finally:
        thread.stop()


def _as_context_manager(function: Any) -> Any:
    if inspect.isasyncgenfunction(function):
        return asynccontextmanager(function)
    return contextmanager(function) if inspect.isgeneratorfunction(function) else function


async def _invoke(function: Any, conversation: Conversation, thread: JobThread) -> Any:
    arguments = [conversation] if inspect.signature(function).parameters else []
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    (result,) = await thread.run(thread.call, lambda: [function(*arguments)])
    return await result if inspect.isawaitable(result) else result


async def _enter(manager: Any, stack: AsyncExitStack, thread: JobThread) -> Any:
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)

    async def leave(*exception: Any) -> None:
        # Behind a turn that has hung, this is queued for when the thread has been interrupted.
        stuck = thread.busy
        leaving = thread.run(manager.__exit__, *(3 * [None] if stuck else exception))
        if stuck:
            leaving.cancel()
        else:
            await leaving

    entered = await thread.run(thread.call, manager.__enter__)
    stack.push_async_exit(leave)
    return entered


def _as_reply(result: Any) -> str:
    if result is None or isinstance(result, str):
        return str(result or "")
    raise TypeError(f"the agent must return its reply as a str, not as {type(result).__name__}")


def _report(error: BaseException) -> str:
    """One line, then the traceback through the user's own code."""
    return f"{' '.join(describe(error).split())[:300]}\n{users_traceback(error)}"
