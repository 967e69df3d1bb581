"""The simulated user: a model that knows only its brief, or a script."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from string import Template
from typing import NamedTuple, Protocol

from everyrun.agents.questions import asks, asks_for_a_yes, reads_as_yes
from everyrun.agents.user_marks import missteps
from everyrun.grading import contains_phrase
from everyrun.models import Model
from everyrun.records import (
    CONFIRMATION,
    OTHER_QUESTION,
    SCRIPT_GAP,
    InfrastructureError,
    Mark,
    Reply,
    Step,
    Task,
    ToolCall,
    ToolSpec,
    Trial,
    UserBrief,
    UserCall,
    is_said_to_user,
)

END, AGREE = "<END>", "<AGREE>"
_PROMPT = files(__package__).joinpath("user.txt").read_text(encoding="utf-8")
_CONSENT_PROMPT = files(__package__).joinpath("user_consent.txt").read_text(encoding="utf-8")
_TOOLS = (
    "- Your tools are things that you can do yourself, and the assistant sees nothing of them. Use "
    "one when the assistant asks you to, and then say what happened. Never make up a result."
)
_DONT_KNOW = "I don't know."
_GO_ON = Reply("Go on.", consents=True)

_ENDING = re.compile(r"[`*]{0,9}(?:<\s*/?(?:END|DONE)\s*/?>|###STOP###)[`*]*\.?", re.IGNORECASE)
_AGREEMENT = re.compile(r"[`*]{0,9}[<\[]\s*/?AGREED?\s*/?[>\]][`*]*\.?", re.IGNORECASE)
_LABEL = re.compile(r"^(?:user|customer|person|me):\s*", re.IGNORECASE)


class UserTools(NamedTuple):
    """What the user can do itself. The episode puts each call on the user's next step."""

    specs: Sequence[ToolSpec]
    call: Callable[[ToolCall], Awaitable[UserCall]]


class User(Protocol):
    """Whoever answers the agent's replies, in one trial."""

    async def reply(self, trial: Trial, tools: UserTools) -> Step | None:
        """The next message, or None if the user has gone. So has one whose step is `internal`."""


class ScriptedUser:
    """Answers with every rule that the agent's reply matches, or else with its next plain reply.

    Each is used once, also in a turn that another user answered, as at the start of a fork. Only
    a `$confirm` rule answers again. It sends `at_least` so many messages, and tells the agent to go
    on if it has nothing else to say.
    With `cues`, it makes calls only before its request and in answer to one of those replies.
    """

    def __init__(
        self,
        replies: Iterable[str | Reply],
        *,
        at_least: int = 0,
        marks_gaps: bool = True,
        cues: Sequence[str] | None = None,
    ) -> None:
        self._left = [Reply(each) if isinstance(each, str) else each for each in replies]
        self._at_least, self._marks_gaps, self._cues = at_least, marks_gaps, cues
        self._turns = 0
        self._last_confirmation: list[Reply] = []

    async def reply(self, trial: Trial, tools: UserTools) -> Step | None:
        *earlier, question = list(_replies(trial.steps))[self._turns :] or [""]
        for each in earlier:
            self._take(each)
        self._turns += len(earlier) + 1
        chosen = self._take(question) or ([_GO_ON] if self._turns <= self._at_least else [])
        if not chosen:
            if self._marks_gaps and asks(question):
                message = "the user's script has no answer to this question, so the user left"
                trial.marks.append(Mark(SCRIPT_GAP, message, len(trial.steps)))
            return None
        is_opening = not any(step.role == "user" for step in trial.steps)
        is_asked = self._cues is None or is_opening or question in self._cues
        for call in (call for each in chosen for call in each.calls if is_asked):
            await tools.call(call)
        text = " ".join(each.say for each in chosen)
        return Step("user", text, consents=any(each.consents for each in chosen))

    def _take(self, question: str) -> list[Reply]:
        if not self._left and not self._last_confirmation:
            return []
        wants_yes = asks_for_a_yes(question)

        def matches(phrase: str) -> bool:
            return wants_yes if phrase == CONFIRMATION else contains_phrase(question, phrase)

        chosen = [each for each in self._left if any(map(matches, each.when))]
        if not chosen and asks(question):
            chosen = [each for each in self._left if OTHER_QUESTION in each.when]
        confirmations = [each for each in chosen if CONFIRMATION in each.when]
        again = self._last_confirmation if wants_yes and not confirmations else []
        if not chosen and not again:
            chosen = [each for each in self._left if not each.when][:1]
        for each in chosen:
            self._left.remove(each)
        self._last_confirmation = confirmations or self._last_confirmation
        return chosen + [replace(each, calls=()) for each in again]


def solution_user(task: Task) -> ScriptedUser:
    """A user who lets the task's solution reach its last line, whatever the script's gaps.

    It does its own part only when the solution's words ask for it, and so not for an idle agent.
    """
    lines = task.script
    turns = sum(isinstance(line, str) for line in lines[:-1]) + (not task.request)
    replies = [replace(_GO_ON, calls=calls) for calls in task.user_solution]
    written = task.user.replies if task.user else ()
    cues = [line for line in lines if isinstance(line, str)] if replies and lines else None
    return ScriptedUser(replies or written, at_least=turns, marks_gaps=False, cues=cues)


class ModelUser:
    """A model that plays the user from a brief. Where it plays badly, the trial is marked."""

    def __init__(
        self, model: Model, brief: UserBrief, persona: str | None = None, *, graded: bool = False
    ) -> None:
        """With `graded`, the task checks `consent`, so a forgotten marker would fail the agent."""
        self._graded = graded
        self._model = model
        self._brief = brief
        self._persona = persona
        self._gone = False

    async def reply(self, trial: Trial, tools: UserTools) -> Step | None:
        if self._gone:
            return None
        brief = self._brief
        marks_consent = "$agree" in (brief.prompt or _PROMPT)
        seen = _as_the_user_sees(trial.steps, marks_consent)
        written = await self._write(seen, trial, tools)
        if any(token in written for token in brief.stop):
            return Step("user", written, internal=True)
        text = _LABEL.sub("", _AGREEMENT.sub("", _ENDING.sub("", written)).strip())
        consents = _AGREEMENT.search(written) is not None
        if brief.prompt is None:
            # "Yes. <END>" is still delivered, so that the agent gets to act on the yes.
            self._gone = _ENDING.search(written) is not None
            text = text or "Yes." * consents
        else:
            text = text or _DONT_KNOW
        if not text:
            return None
        if self._graded and marks_consent and not consents:
            consents = await self._meant_yes(seen, text, trial)
        sources = [brief.goal, *brief.knows, self._persona or "", *(step.text for step in seen)]
        for kind, message in missteps(text, brief, brief.prompt or _PROMPT, sources):
            trial.marks.append(Mark(kind, message, len(trial.steps) + 1))
        return Step("user", text, consents=consents if marks_consent else None, is_last=self._gone)

    async def _meant_yes(self, seen: Sequence[Step], answer: str, trial: Trial) -> bool:
        """Ask the model whether an answer with no marker agrees, if it may. Doubt is marked."""
        question = next(step.text for step in reversed(seen) if step.role == "user")
        wants_yes, is_yes = asks_for_a_yes(question), reads_as_yes(answer)
        if not (wants_yes or is_yes):
            return False
        steps = [
            Step("system", Template(_CONSENT_PROMPT).substitute(agree=AGREE)),
            Step("user", json.dumps({"assistant": question, "person": answer}, ensure_ascii=False)),
        ]
        verdict = await self._model.complete(steps, (), spend=partial(trial.spend, "user"))
        agrees = _AGREEMENT.fullmatch(verdict.step.text.strip()) is not None
        if wants_yes and is_yes and not agrees:
            message = "the simulated user seemed to say yes, and did not mark that as its consent"
            trial.marks.append(Mark("user_unmarked_yes", message, len(trial.steps) + 1))
        return agrees

    async def _write(self, seen: list[Step], trial: Trial, tools: UserTools) -> str:
        """Its next message. The calls that it makes first are added to `seen`."""
        system = Template(self._brief.prompt or _PROMPT).substitute(
            goal=self._brief.goal or "What your first message asks for.",
            facts="\n".join(f"- {fact}" for fact in self._brief.knows) or "Nothing.",
            end=END,
            agree=AGREE,
        )
        if tools.specs and self._brief.prompt is None:
            system += f"{_TOOLS}\n"
        if self._persona:
            system += f"\nYour manner, which never changes what you want:\n{self._persona}\n"
        while True:
            step = await self._complete([Step("system", system), *seen], trial, tools)
            if not (step.tool_calls and tools.specs):
                return step.text
            seen.append(step)
            for call in step.tool_calls:
                seen.append(_result(replace(await tools.call(call), call=call)))

    async def _complete(self, steps: Sequence[Step], trial: Trial, tools: UserTools) -> Step:
        for _ in range(2):
            spend = partial(trial.spend, "user")
            completion = await self._model.complete(steps, tools.specs, spend=spend)
            step = completion.step
            acts = step.tool_calls and tools.specs
            if (step.text.strip() or acts) and completion.finish == "stop":
                return step
        cause = "an empty reply" if completion.finish == "stop" else f'"{completion.finish}"'
        raise InfrastructureError(f"The simulated user's model gave no usable reply: {cause}.")


def _replies(steps: Sequence[Step]) -> Iterator[str]:
    """The agent's last words in each turn that has ended, the greeting and this turn included."""
    words = None
    for step in steps:
        if step.role == "user":
            yield from [] if words is None else [words]
            words = ""
        elif is_said_to_user(step):
            words = step.text
    yield words or ""


def _as_the_user_sees(steps: Sequence[Step], with_consent: bool) -> list[Step]:
    """Its own messages and calls as the assistant's, and between them all that the agent said."""
    seen = [Step("user")]
    for step in steps:
        if step.role == "user":
            for made in step.user_calls:
                seen += [Step("assistant", tool_calls=[made.call]), _result(made)]
            said = f"{step.text} {AGREE}" if step.consents and with_consent else step.text
            seen += [Step("assistant", said or "(no reply)"), Step("user")]
        elif is_said_to_user(step):
            seen[-1].text = f"{seen[-1].text}\n\n{step.text}".strip()
    seen[0].text = seen[0].text or "Hello. How can I help?"
    return [replace(s, text=s.text or "(no reply)") if s.role == "user" else s for s in seen]


def _result(made: UserCall) -> Step:
    return Step("tool", made.result, name=made.call.name, call_id=made.call.id, failed=made.failed)
