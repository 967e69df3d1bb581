"""Plays the steps that a recording keeps, and then hands the trial to the agent and the user."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace

from everyrun.agents.endings import Ended
from everyrun.agents.episode import Agent, Episode
from everyrun.agents.replay.differences import Differences
from everyrun.agents.user import User, UserTools
from everyrun.records import (
    BASE,
    DIVERGED,
    AgentCrashed,
    Change,
    EveryrunError,
    Ignored,
    Mark,
    Recording,
    Refused,
    Step,
    Task,
    Trial,
    UserCall,
    is_said_to_user,
)
from everyrun.records.recording import DRAWN_AS

_USERS_MARKS = ("user_", "script_")
"""How the kinds start of the marks that a simulated user leaves."""
_ORDINARY_ENDINGS = (None, "done", "turn_limit")


class CannotReplay(EveryrunError):
    """A trial cannot go on from its recording. That errors it, whatever it had done by then."""


class ForkRefused(CannotReplay, Refused):
    """The steps before a fork did not lead to where they had. No other fork's would."""


class Replay(Agent):
    """One trial's agent and user, for as long as they follow a recording.

    Unless the recording `runs_agent`, this makes its calls and says its words. Otherwise the agent
    plays from the start, and its gateway gives it the model's recorded replies.
    """

    def __init__(
        self, recording: Recording, agent: Agent, user: User, task: Task, ignored: Ignored
    ) -> None:
        self.recording = recording
        self.differences = Differences(recording.trial, ignored)
        self.is_live = False
        """A fork has passed its step, so nothing more comes from the recording."""
        self.unused_replies: Sequence[int] = ()
        """The steps of the model's kept replies that the agent has not asked for yet."""
        self.gateway_steps: Callable[[], list[Step]] = list
        """Gives the steps that the gateway has seen."""
        self.agent, self._user, self._rules = agent, user, task.rules
        self._steps = recording.trial.steps
        self._results = {s.call_id: s for s in self._steps if s.role == "tool" and s.call_id}
        self._opening = recording.opening(task)
        self._kept = len(self._steps) if recording.step is None else recording.step - 1
        self._kept = max(recording.last_step or self._kept, self._opening)
        self._next = self._opening
        """The index of the first recorded step that has not been played."""
        self._replacement = recording.replacement
        self._user_has_left = False

    @asynccontextmanager
    async def observing(self, episode: Episode) -> AsyncIterator[None]:
        """On leaving, the trial is marked where it first differs from the recording."""
        self._episode = episode
        trial, recorded, is_fork = episode.trial, self.recording.trial, self.recording.is_fork
        if trial.variant != BASE and self.recording.drawn_as != trial.key:
            trial.metadata[DRAWN_AS] = self.recording.drawn_as.number
        if not is_fork:
            trial.recorded_outcome = recorded.outcome
            if recorded.outcome == "errored" and not recorded.ended:
                cause = recorded.problem or recorded.error or "its cause is not known"
                raise CannotReplay(f"The recorded trial errored before its end: {cause}")
        if self.recording.problem:
            raise CannotReplay(self.recording.problem)
        if not is_fork and not self.recording.runs_agent:
            self._open_as_recorded(episode)
        try:
            uses_agent = is_fork or self.recording.runs_agent
            async with self.agent.observing(episode) if uses_agent else nullcontext():
                yield
            self.go_live()
        except CannotReplay as error:
            if not self._mark_first_difference(trial):
                trial.marks.append(Mark(DIVERGED, str(error), len(trial.steps)))
            raise
        # A log's limit may also have fallen in the user's turn, which our own never do.
        is_cut_short = recorded.ended == "turn_limit" or not self.recording.runs_agent
        if not is_fork and is_cut_short and trial.ended == "done" and not self.recording.last_step:
            trial.ended = recorded.ended or "done"
        kept = [m for m in recorded.marks if not is_fork or (m.step or 0) <= self._kept]
        trial.marks += [m for m in kept if m.kind.startswith(_USERS_MARKS) and m not in trial.marks]
        self._mark_first_difference(trial)

    async def play(self, episode: Episode) -> None:
        if self.recording.runs_agent or await self._repeat(episode):
            await self.agent.play(episode)

    async def reply(self, trial: Trial, tools: UserTools) -> Step | None:
        """The user's next recorded message. After the last, a fork's own user goes on."""
        index = self._next_message()
        if not self.is_live and (index is not None or not self.recording.is_fork):
            start, self._next = self._next, self._kept if index is None else index + 1
            for made in self._user_calls(self._steps[start : self._next]):
                arguments = self.differences.carried(made.call.arguments)
                again = await tools.call(replace(made.call, arguments=arguments))
                self.differences.note(again.changes)
                self.differences.between(made.result, again.result)
            if index is None:
                return None
            self._user_has_left = bool(self._steps[index].is_last)
            return self._again(self._steps[index])
        self.go_live()
        if self._replacement and self._replacement.role == "user":
            message, self._replacement = replace(self._replacement), None
            return message
        return None if self._user_has_left else await self._user.reply(trial, tools)

    def go_live(self) -> None:
        """In a fork, leave the recording. Raises ForkRefused if it has not led to the same rows."""
        if self.is_live or not self.recording.is_fork:
            return
        problem = None
        message = self._next_message()
        if skipped := [*self.unused_replies, *([] if message is None else [message + 1])]:
            problem = f"the agent did not come to step {min(skipped)} again"
        elif self.recording.has_rows:
            before = self._steps[: self.recording.next_choice(self._kept) - 1]
            if found := self.differences.in_rows(_changes(before), self.changes_so_far()):
                problem = f"the steps before it now leave other rows. {found}"
        if problem:
            where = f"at step {self.recording.step}"
            raise ForkRefused(f"{self.recording.name} cannot be forked {where}: {problem}.")
        self.is_live = True

    def changes_so_far(self) -> list[Change]:
        """In no order. Once the gateway's steps are merged, some are in both lists."""
        changes = _changes([*self._episode.steps, *self.gateway_steps()])
        return list({id(change): change for change in changes}.values())

    def recorded_ending(self) -> Exception | None:
        """What cut the recorded trial short, to be raised where its steps run out."""
        recorded = self.recording.trial
        if self.recording.last_step:
            return Ended("done")
        if recorded.ended == "crashed":
            return AgentCrashed(recorded.error or "it crashed in the recording")
        in_mid_turn = bool(self._steps) and self._steps[-1].role == "tool"
        if recorded.ended == "turn_limit" and in_mid_turn and not self.recording.has_rows:
            return Ended("call_limit")  # A log's limit of steps, which left the user unanswered.
        return None if recorded.ended in (None, "done") else Ended(recorded.ended)

    async def _repeat(self, episode: Episode) -> bool:
        """Make the kept calls, and say the kept words. True if the agent is to go on."""
        while self._next < self._kept:
            self._next += 1
            if not await self._play_step(self._next - 1, episode):
                break
        else:
            if self.recording.is_fork:
                self.go_live()
                return await self._play_replacement(episode)
        if not self.recording.is_fork and (ending := self.recorded_ending()):
            raise ending
        return False

    def _open_as_recorded(self, episode: Episode) -> None:
        """Give a replay the recording's first steps, so that both number their steps alike."""
        recorded, trial = self.recording.trial, episode.trial
        trial.calls_observed = recorded.calls_observed
        trial.own_calls_observed = recorded.own_calls_observed
        if self._opening:
            episode.steps[:] = map(self._again, self._steps[: self._opening])

    async def _play_step(self, index: int, episode: Episode) -> bool:
        """False if the conversation ends with it."""
        step = self._steps[index]
        if step.service or step.role == "tool" or self._is_relay(step):
            return True  # The calls bring these about again.
        following = next(filter(_is_a_move, self._steps[index + 1 :]), None)
        is_last = following is None and step.role == "assistant"
        is_cut_off = is_last and self.recording.trial.ended not in _ORDINARY_ENDINGS
        is_answered = following is None or following.role == "user"
        is_reply = step.role == "assistant" and not step.internal and is_answered
        if self.recording.is_fork:
            episode.clock.charge((step.raw or {}).get("seconds", 0))
        if step.tool_calls and not is_cut_off:
            await self._act(step, episode)
        elif is_reply and not is_cut_off:
            return await episode.end_turn(self._again(step))
        elif step.role != "system" or not self.recording.is_fork:
            episode.steps.append(self._again(step))
        if is_cut_off and step.body and (ending := self.recorded_ending()):
            raise ending  # Also in a fork that keeps the message which was cut off.
        return True

    async def _act(self, step: Step, episode: Episode) -> None:
        message = self._again(step)
        if not message.raw:  # Calls that were made side by side ran in the order of their results.
            order = {id: place for place, id in enumerate(self._results)}
            message.tool_calls.sort(key=lambda call: order.get(call.id, len(order)))
        if last := self.recording.last_step:
            done_by_then = {each.call_id for each in self._steps[:last]}
            message.tool_calls = [call for call in message.tool_calls if call.id in done_by_then]
            if not message.tool_calls:
                return
        refusals = (self._results.get(c.id) for c in step.tool_calls if c.malformed is not None)
        refusal, done = next(refusals, None), len(episode.steps)
        await episode.act(message, refusal.text if refusal else None)
        self.differences.note(_changes(episode.steps[done:]))
        for result in episode.steps[done:]:
            if not result.service and (recorded := self._results.get(result.call_id or "")):
                self.differences.between(recorded.text, result.text)

    async def _play_replacement(self, episode: Episode) -> bool:
        if (step := self._replacement) is None or step.role != "assistant":
            return True
        if not step.tool_calls:
            return await episode.end_turn(self._again(step))
        await episode.act(self._again(step))
        return True

    def _user_calls(self, steps: Iterable[Step]) -> Iterator[UserCall]:
        """A log may have them as steps of their own."""
        for step in steps:
            yield from step.user_calls
            for call in step.tool_calls if step.role == "user" else ():
                result = self._results.get(call.id)
                yield UserCall(call, result.text if result else "")

    def _again(self, step: Step) -> Step:
        """A recorded message as it is sent this time."""
        carried = self.differences.carried
        calls = [replace(call, arguments=carried(call.arguments)) for call in step.tool_calls]
        text, raw = carried(step.text), carried(step.raw)
        again = replace(step, text=text, tool_calls=calls, raw=raw)
        again.changes, again.user_calls, again.possible_writers = [], [], []
        return again

    def _next_message(self) -> int | None:
        """The index of the user's next kept message."""
        indexes = range(self._next, min(self._kept, len(self._steps)))
        return next((n for n in indexes if _is_message_of_user(self._steps[n])), None)

    def _is_relay(self, step: Step) -> bool:
        return step.role == "assistant" and step.name in self._rules.relays

    def _mark_first_difference(self, trial: Trial) -> bool:
        if found := min(self._differences_of(trial), key=lambda each: each[0], default=None):
            trial.marks.append(Mark(DIVERGED, found[1], found[0]))
        return bool(found)

    def _differences_of(self, trial: Trial) -> Iterator[tuple[int, str]]:
        """Each with its step in the new trial."""
        recorded, differences = self.recording.trial, self.differences
        differences.note(_changes(trial.steps))
        is_whole = self.recording.has_rows and not self.recording.is_fork and trial.ended
        rows = differences.in_rows(recorded.changes, trial.changes) if is_whole else None
        for number, old, new in self._pairs(trial):
            subject = f"the result of {new.name}" if new.role == "tool" else "the reply"
            if found := differences.between(old.text, new.text):
                yield number, f"{subject} differs from the recording: {found[0]}"
            elif rows and (written := differences.in_rows(old.changes, new.changes)):
                yield number, f"the rows differ from the recording: {written}"
        made = [(n, call) for n, step in enumerate(trial.steps, 1) for call in step.user_calls]
        kept = self._user_calls(self._steps[: self._kept])
        for was, (number, now) in zip(kept, made, strict=False):
            for text in differences.between(was.result, now.result)[:1]:
                yield number, f"the user's {now.call.name} differs from the recording: {text}"
        if rows:
            yield len(trial.steps), f"the rows differ from the recording: {rows}"
        if is_whole and recorded.ended != trial.ended:
            yield len(trial.steps), f'it ended as "{trial.ended}", not "{recorded.ended}"'

    def _pairs(self, trial: Trial) -> Iterator[tuple[int, Step, Step]]:
        """The kept results and replies, each with the new one and that one's number."""
        kept = self._steps[: self.recording.next_choice(self._kept) - 1]
        numbered = list(enumerate(trial.steps, 1))
        if self.recording.runs_agent:
            new = [(number, step) for number, step in numbered if _is_compared(step)]
            for old, (number, step) in zip(filter(_is_compared, kept), new, strict=False):
                yield number, old, step
            return
        results = {step.call_id: step for step in kept if step.role == "tool" and step.call_id}
        for number, step in numbered:
            if found := results.pop(step.call_id or "", None):
                yield number, found, step


def _is_message_of_user(step: Step) -> bool:
    return step.role == "user" and not step.tool_calls


def _is_a_move(step: Step) -> bool:
    """Whether the agent or the user did something, or was answered."""
    is_idle = step.role == "assistant" and (step.internal or not step.text) and not step.tool_calls
    return not (step.service or step.role == "system" or is_idle)


def _is_compared(step: Step) -> bool:
    return step.role == "tool" or is_said_to_user(step)


def _changes(steps: Iterable[Step]) -> list[Change]:
    return [change for step in steps for change in step.all_changes]
