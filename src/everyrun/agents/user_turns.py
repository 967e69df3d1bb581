"""The user's side of an episode: its messages, and the calls that it makes to its own tools."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from everyrun.agents.endings import Ended
from everyrun.agents.user import User, UserTools
from everyrun.records import (
    Change,
    Ending,
    InfrastructureError,
    Limits,
    Step,
    Task,
    ToolCall,
    Trial,
    UserCall,
)
from everyrun.sandbox import Sandbox
from everyrun.tools import ToolResult

MALFORMED = "Error: The arguments are not a valid JSON object."


class UserTurns:
    """Adds each of the user's turns to a trial, as one step that holds the user's calls."""

    def __init__(
        self,
        user: User,
        trial: Trial,
        task: Task,
        sandbox: Sandbox,
        limits: Limits,
        exclusively: Callable[[Callable[[], Awaitable[None]]], Awaitable[None]],
    ) -> None:
        """`exclusively` is the episode's, so that no call of the agent's runs beside the user's."""
        self.requests: list[Change] | None = None
        """While a tool of the user's runs, what it has written through services."""
        self._user, self._trial, self._sandbox, self._limits = user, trial, sandbox, limits
        self._rules, self._exclusively = task.rules, exclusively
        self._opening, self._replies = len(trial.steps), 0
        self._calls: list[UserCall] = []
        """Those that the user has made for its next message."""

    @property
    def since_request(self) -> list[Step]:
        """The steps that the task's rules count."""
        return self._trial.steps[self._opening :]

    async def open(self) -> str:
        """Have the user write the request, and return it."""
        if await self._hear():
            raise InfrastructureError("The simulated user left before it had made a request.")
        self._opening = len(self._trial.steps)
        return self._trial.steps[-1].text

    async def answer(self, reply: Step) -> Ending | None:
        """Add the user's answer to the agent's reply, or return why there is none."""
        self._replies += 1
        if self._rules.is_last(reply):
            return "done"
        if self._rules.is_spent(self.since_request, user_is_next=True):
            return "turn_limit"
        return await self._hear()

    async def _hear(self) -> Ending | None:
        """Add the user's next message, or return why there is none. Its calls are kept anyway."""
        tools = UserTools(self._sandbox.user_tools, self._call)
        step = unheard = Step("user", internal=True)
        try:
            if (message := await self._user.reply(self._trial, tools)) is None:
                return "done"
            if message.internal:
                step = message
                return "done"
            if self._replies >= self._limits.most_turns:
                return "turn_limit"
            # What is committed while the user thinks was done without the user's answer.
            self._add_before_user(await self._sandbox.poll())
            step = message
            return None
        except Ended as ended:
            return ended.ending
        finally:
            step.user_calls, self._calls = self._calls, []
            self._trial.steps += [step] if step is not unheard or step.user_calls else []

    def _add_before_user(self, changes: list[Change]) -> None:
        if changes:
            self._trial.steps[-1].changes += changes

    async def _call(self, call: ToolCall) -> UserCall:
        """Run a tool of the user's. Raises Ended once the task's rules allow no more."""
        if len(self._calls) >= self._limits.most_calls:
            raise InfrastructureError(
                f"The simulated user made {self._limits.most_calls} calls and did not answer."
            )
        call = replace(call, id=f"user{len(self._trial.steps) + 1:05d}n{len(self._calls)}")

        async def run() -> None:
            result = ToolResult(MALFORMED, failed=True)
            requests: list[Change] = []
            self.requests = requests
            try:
                if call.malformed is None:
                    result = await self._sandbox.call(call.name, call.arguments, by_user=True)
            finally:
                self.requests = None
            self._add_before_user(result.earlier)
            changes = requests + result.changes
            self._calls.append(UserCall(call, result.text, result.failed, changes))

        await self._exclusively(run)
        so_far = Step("user", internal=True, user_calls=self._calls)
        if self._rules.is_spent([*self.since_request, so_far]):
            raise Ended("turn_limit")
        return self._calls[-1]
