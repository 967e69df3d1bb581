"""What every kind of user's agent can ask of a trial, whichever way the request arrives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from everyrun.agents.episode import Episode
from everyrun.agents.reported import Reports
from everyrun.models import chat_messages, chat_tools, read_usage, steps_from_chat
from everyrun.records import InputError, Refused, Step, ToolCall, ToolSpec, Usage


class Gateway:
    def __init__(self, episode: Episode, charge: Callable[[Usage], None] | None) -> None:
        self.episode = episode
        self._charge = charge
        self._reports = Reports(episode)

    def messages(self) -> list[dict[str, Any]]:
        return chat_messages(step for step in list(self.episode.steps) if step.role != "system")

    def tools(self) -> list[dict[str, Any]]:
        return chat_tools(self.list_tools())

    def list_tools(self) -> Sequence[ToolSpec]:
        if self.episode.sandbox.tools:
            self._reports.uses_our_tools()
        return self.episode.sandbox.tools

    async def call_tool(self, call: ToolCall) -> Step:
        self._reports.uses_our_tools()
        return await self.episode.call(call)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None) -> str:
        if not isinstance(arguments, str | None):
            arguments = to_json(arguments, fallback=dict, inf_nan_mode="strings").decode()
        (step,) = steps_from_chat(
            [{"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]}]
        )
        return (await self.call_tool(step.tool_calls[0])).text

    async def db_url(self) -> str:
        if self.episode.sandbox.database.url is None:
            raise self._stop_the_run("The agent asks for db_url, and the suite's backend has none.")
        return self.episode.sandbox.database.url

    async def mcp_url(self) -> str:
        try:
            with self.episode.clock.paused():
                return await self.episode.sandbox.serve_mcp(self)
        except InputError as error:
            raise self._stop_the_run(str(error)) from None

    async def record(self, messages: Sequence[Any] | None, usage: Any, model: str | None) -> None:
        try:
            steps = None if messages is None else steps_from_chat(messages)
            spent = None if usage is None else read_usage(usage, model)
        except InputError as error:
            raise self._stop_the_run(f"What the agent reports cannot be read: {error}") from None
        if spent is not None:
            self._reports.add_usage(spent)
            if self._charge:
                self._charge(spent)
        if steps is not None:
            await self._reports.add_steps(steps)

    async def end_turn(self, reply: str) -> bool:
        return await self._reports.end_turn(reply)

    def _stop_the_run(self, cause: str) -> Refused:
        """A mistake in how the agent is wired to everyrun says nothing about the agent."""
        self.episode.abort(error := Refused(cause))
        return error
