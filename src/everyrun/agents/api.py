"""What every kind of user's agent can ask of a trial, whichever way the request arrives."""

import asyncio
import copy
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from everyrun.agents.endings import Ended
from everyrun.agents.episode import Episode
from everyrun.agents.reported import ReportedSteps
from everyrun.messages import OfferedTools, chat_messages, chat_tools, read_history, tool_call
from everyrun.models import Spend, priced_usage
from everyrun.records import InputError, Refused, Step, ToolCall, ToolSpec, Usage
from everyrun.tools import serving_mcp

MAX_REPLY_BYTES = 32 * 2**20
TOO_LONG = f"its reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB."


@asynccontextmanager
async def open_agent_api(
    episode: Episode, charge: Spend | None = None
) -> AsyncIterator["AgentApi"]:
    """The API for one episode. Its MCP server, if one was asked for, stops on leaving.

    `charge` counts the agent's own usage towards the run's cap.
    """
    async with AsyncExitStack() as stack:
        api = AgentApi(episode, charge, stack)
        try:
            yield api
        except BaseException as error:
            api.note_missing_usage(stopped=isinstance(error, asyncio.CancelledError))
            raise


class AgentApi:
    """The episode as a user's agent sees it: JSON in and out, and tools by their offered names.

    A function reaches these methods through its `conversation`, and any agent through MCP.
    """

    def __init__(self, episode: Episode, charge: Spend | None, stack: AsyncExitStack) -> None:
        self._turn_has_usage = self._usage_came_after_end = False
        self._episode = episode
        self._charge = charge
        self._reported = ReportedSteps(episode)
        self._stack = stack
        self._context = copy_context()
        """The trial's, which holds its log and its run's `--env`."""
        self._mcp_url: str | None = None
        self._mcp_lock = asyncio.Lock()

    @cached_property
    def offered(self) -> OfferedTools:
        """For an agent that passes tools and messages on to its model as they are."""
        return OfferedTools(self._episode.sandbox.tools)

    def facts(self) -> dict[str, Any]:
        """What stays the same for the whole trial, as JSON."""
        episode, task = self._episode, self._episode.task
        return {
            "trial_id": episode.id,
            "policy": task.policy,
            "instructions": episode.instructions,
            "now": task.now and task.now.isoformat(),
            "context": copy.deepcopy(task.context),
            "services": episode.sandbox.services,
        }

    async def values(self) -> dict[str, str]:
        """What a program is told in its environment, and a service in headers."""
        episode = self._episode
        episode.sandbox.share_addresses("the agent's program", is_agent=True)
        own = {"trial_id": episode.id, "mcp_url": await self.mcp_url()}
        return own | episode.sandbox.agent_values()

    async def messages(self) -> list[dict[str, Any]]:
        steps = (step for step in self._episode.conversation if step.role != "system")
        return chat_messages(map(self.offered.outgoing, steps))

    async def tools(self) -> list[dict[str, Any]]:
        return copy.deepcopy(chat_tools(self.offered.specs)) if self.list_tools() else []

    def list_tools(self) -> Sequence[ToolSpec]:
        if self._episode.sandbox.tools:
            self._reported.uses_our_tools()
        return self._episode.sandbox.tools

    async def call_tool(self, call: ToolCall) -> Step:
        """For the MCP server, which all trials share, and whose context is none of theirs."""
        return await asyncio.create_task(self._call(call), context=self._context.copy())

    async def _call(self, call: ToolCall) -> Step:
        self._reported.uses_our_tools()
        return await self._episode.call(replace(call, name=self.offered.real_name(call.name)))

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None) -> str:
        if not isinstance(arguments, str | None):
            arguments = to_json(arguments, fallback=dict, inf_nan_mode="strings").decode()
        return (await self._call(tool_call(name, arguments))).text

    async def db_url(self) -> str:
        if self._episode.sandbox.database.url is None:
            raise self.cannot_serve("The agent asks for db_url, and the suite's backend has none.")
        return self._episode.sandbox.database.url

    async def model_url(self) -> str:
        if self._episode.sandbox.model_url is None:
            raise self.cannot_serve("The agent asks for model_url. Add --gateway, or --model.")
        return self._episode.sandbox.model_url

    async def mcp_url(self) -> str:
        with self._episode.clock.paused():
            async with self._mcp_lock:
                if self._episode.is_over:
                    raise Ended("done")
                self._mcp_url = self._mcp_url or await self._serve_mcp()
        return self._mcp_url

    async def _serve_mcp(self) -> str:
        try:
            return await self._stack.enter_async_context(serving_mcp(self))
        except Exception as error:
            self._episode.abort(error)  # Or the agent, which gets it next, would seem to crash.
            raise

    async def record(self, messages: Sequence[Any] | None, usage: Any, model: str | None) -> None:
        """Add the messages and the usage that the agent reports of itself."""
        try:
            steps = None if messages is None else list(map(_as_json, read_history(messages)))
            spent = None if usage is None else priced_usage(usage, model)
        except InputError as error:
            raise self.cannot_serve(f"What the agent reports cannot be read: {error}") from None
        if model and model not in (models := self._episode.trial.metadata.get("models", [])):
            self._episode.trial.metadata["models"] = [*models, str(model)]
        self._episode.reported_tokens += spent.tokens_at_least if spent else 0
        if spent is not None and not self._episode.is_metered:
            self._turn_has_usage, self._usage_came_after_end = True, self._episode.is_over
            self._reported.add_usage(spent)
            if self._charge:
                self._charge(spent)
        if steps is not None:
            await self._reported.add_steps(list(map(self.offered.incoming, steps)))

    async def end_turn(self, reply: str) -> bool:
        """Give the user the agent's reply. True if the user says something more."""
        continues = await self._reported.end_turn(reply)
        self._turn_has_usage = not continues
        return continues

    def note_missing_usage(self, *, stopped: bool) -> None:
        """Make the usage a lower bound, if the agent had no chance to report all of it.

        One that was `stopped` from outside may have had a call in flight.
        """
        is_whole = self._usage_came_after_end if stopped else self._turn_has_usage
        if not is_whole and not self._episode.is_metered:
            self._episode.spend(Usage.unknown())

    async def left_running(self) -> None:
        self._episode.note_left_running()

    def cannot_serve(self, error: InputError | str) -> Refused:
        """End the episode and the run: a mistake in connecting the agent is not its failure."""
        self._episode.abort(refusal := Refused(str(error)))
        return refusal


def _as_json(step: Step) -> Step:
    """An agent's own calls may have dates and other objects among their arguments."""
    calls = [
        replace(call, arguments=json.loads(json.dumps(call.arguments, default=str)))
        for call in step.tool_calls
    ]
    return replace(step, tool_calls=calls)
