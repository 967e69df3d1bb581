"""The simulated user: a model that knows only its brief, or a list of replies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from string import Template
from typing import Protocol

from everyrun.grading import normalise
from everyrun.models import Model
from everyrun.records import InfrastructureError, Mark, Step, Trial, UserBrief

END = "<END>"
_PROMPT = files(__package__).joinpath("user.txt").read_text(encoding="utf-8")
_DONT_KNOW = "I don't know."

_ENDING = re.compile(r"[`*]{0,9}(?:<\s*/?(?:END|DONE)\s*/?>|###STOP###)[`*]*\.?", re.IGNORECASE)
_LABEL = re.compile(r"^(?:user|customer|person|me):\s*", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[\w.+-]{1,64}+@[\w-]+(?:\.[\w-]+)+|\d+\.\d+|[^\W_\d]{0,64}+\d[^\W_]*")
_LIST_NUMBER = re.compile(r"^[ \t]*\d[.)]\s", re.MULTILINE)


class User(Protocol):
    """Whoever answers the agent's replies, in one trial."""

    async def reply(self, trial: Trial) -> Step | None:
        """The next message, or None if the user has gone."""


class ScriptedUser:
    """Sends its replies in order, whatever the agent says."""

    def __init__(self, replies: Iterable[str]) -> None:
        self._replies = iter(replies)

    async def reply(self, trial: Trial) -> Step | None:
        text = next(self._replies, None)
        return None if text is None else Step("user", text)


class ModelUser:
    """A model that plays the user from a brief. A fact that it makes up is marked on the trial."""

    def __init__(self, model: Model, brief: UserBrief, persona: str | None = None) -> None:
        self._model = model
        self._brief = brief
        self._persona = persona
        self._gone = False

    async def reply(self, trial: Trial) -> Step | None:
        if self._gone:
            return None
        heard = _visible(trial.steps)
        written = await self._write(heard, trial)
        text = _LABEL.sub("", _ENDING.sub("", written).strip())
        if self._brief.prompt is None:
            # "Yes. <END>" is still delivered, so that the agent gets to act on the yes.
            self._gone = _ENDING.search(written) is not None
        else:
            text = text or _DONT_KNOW
        if not text:
            return None
        sources = [self._brief.goal, *self._brief.knows, *(step.text for step in heard)]
        if made_up := invented(text, sources):
            message = f"the simulated user made up {', '.join(made_up)}"
            trial.marks.append(Mark("user_invented", message, len(trial.steps) + 1))
        return Step("user", text)

    async def _write(self, heard: Sequence[Step], trial: Trial) -> str:
        system = Template(self._brief.prompt or _PROMPT).substitute(
            goal=self._brief.goal or "What your first message asks for.",
            facts="\n".join(f"- {fact}" for fact in self._brief.knows) or "Nothing.",
            end=END,
        )
        if self._persona:
            system += f"\nYour manner, which never changes what you want:\n{self._persona}\n"
        flipped = [Step("assistant" if s.role == "user" else "user", s.text) for s in heard]
        steps = [Step("system", system), Step("user", "Hello. How can I help?"), *flipped]
        for _ in range(2):
            completion = await self._model.complete(steps, spend=partial(trial.spend, "user"))
            if completion.step.text.strip() and completion.finish == "stop":
                return completion.step.text
        cause = "an empty reply" if completion.finish == "stop" else f'"{completion.finish}"'
        raise InfrastructureError(f"The simulated user's model gave no usable reply: {cause}.")


def _visible(steps: Sequence[Step]) -> list[Step]:
    """The user's messages, and between them all that the agent said, as one message."""
    turns: list[Step] = []
    for step in steps:
        if step.role == "user":
            turns += [Step("user", step.text), Step("assistant")]
        elif step.role == "assistant" and step.text and turns:
            turns[-1].text = f"{turns[-1].text}\n\n{step.text}".strip()
    return [Step(turn.role, turn.text or "(no reply)") for turn in turns]


def invented(message: str, sources: Iterable[str]) -> list[str]:
    """The ids, numbers and email addresses in the message that are in none of the sources."""
    known = set()
    for token in (token for source in sources for token in _identifiers(source)):
        # "W0123" also makes "123" known, and 2026-03-05 the "5" of "5 March".
        parts = re.findall(r"\d+", token) if "." not in token else []
        known |= {token, *parts, *(part.lstrip("0") for part in parts)}
    said = _identifiers(_LIST_NUMBER.sub("", message))
    return list(dict.fromkeys(token for token in said if token not in known))


def _identifiers(text: str) -> Iterator[str]:
    for token in _IDENTIFIER.findall(normalise(text)):
        yield re.sub(r"^(\d+)(?:st|nd|rd|th|am|pm)$", r"\1", token)
