"""Makes steps of what passes through one trial's gateway, and applies its fault or injection.

A model's reply gives a message with its calls, and the next request their results. Rows committed
in between were written by those calls. The steps are kept apart from the episode's until `merge`,
so the gateway changes nothing of what the agent and the user are told.
"""

import asyncio
import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from everyrun.agents.endings import Ended
from everyrun.agents.episode import Episode
from everyrun.agents.gateway.history import History, HistoryReader, SentResult
from everyrun.agents.reported import CallMatcher, signature, words
from everyrun.messages import OfferedTools, read_history
from everyrun.messages.protocol import Finish
from everyrun.messages.reader import is_message
from everyrun.messages.values import JsonObject, as_list, pick
from everyrun.models import RelayedRequest
from everyrun.records import INJECTION, REPORTED_ID, Change, ModelCall, Step, ToolCall
from everyrun.tools import ToolResult

_PLAIN_ITEMS = ("message", "reasoning", "function_call", "text", "thinking", "tool_use")


@dataclass(eq=False)
class Exchange:
    """A request for a message, and the reply to it."""

    system: str
    thread: int
    """Its conversation. Each sub-agent has one, and so has each of several parallel calls."""
    parent: "Exchange | None"
    """The one whose reply it follows."""
    message: Step | None = None
    """None until the agent has it, and if the provider refused."""
    finish: Finish = "stop"
    record: ModelCall = field(default_factory=ModelCall)
    is_continued: bool = False
    requires_a_call: bool = False
    """The model could not answer in text, so a call of its may be only its structured output."""


class SeenStep(NamedTuple):
    """A step that the gateway saw, and how many steps the episode had by then."""

    step: Step
    exchange: Exchange
    at: int


@dataclass(eq=False)
class SeenCall:
    """A tool call in a model's message."""

    message: SeenStep
    place: int
    sent_id: str
    signature: Hashable
    result: Step | None = None
    twin: ToolCall | None = None
    """The same call among the episode's steps: it came to our tools, or the agent reported it."""

    @property
    def call(self) -> ToolCall:
        return self.message.step.tool_calls[self.place]

    def note_ran(self) -> None:
        """Give it the kind of id by which graders know a call that the agent's own tool ran."""
        if not self.call.id.startswith(REPORTED_ID):
            ran = replace(self.call, id=f"{REPORTED_ID}-{self.call.id}")
            self.message.step.tool_calls[self.place] = ran


class Transcript:
    """The steps that one trial's gateway has seen."""

    def __init__(self, episode: Episode) -> None:
        self.steps: list[SeenStep] = []
        self.calls: list[SeenCall] = []
        self.exchanges: list[Exchange] = []
        """Those whose response the agent got, in that order."""
        self.offered_tools = False
        """Whether the model could choose among tools, or was sent the result of one."""
        self._episode = episode
        self._reader, self._matcher = HistoryReader(), CallMatcher(episode)
        self._names = OfferedTools(episode.sandbox.tools)
        self._threads = itertools.count()
        self._ids: Counter[str | None] = Counter()
        """How many calls the provider has given each id."""
        self._prompts = {""}
        self._altered: dict[Hashable, Step] = {}
        """What the model is shown for a result that was struck, by its id and by its content."""
        self._in_order = asyncio.Lock()
        episode.claim_changes = self._claim

    async def add_request(self, body: JsonObject) -> tuple[Exchange, JsonObject]:
        """Add a request's new results and prompts, and return the body that the model is to see."""
        self.offered_tools |= _offers_tools(body)
        async with self._in_order:
            history = self._reader.read(body)
            answered = self._answered_calls(history)
            self.offered_tools |= bool(answered)
            exchange = self._new_exchange(history, answered)
            exchange.requires_a_call = _requires_a_call(body)
            for call, sent in answered.items():
                self._add_result(call, sent.step)
            self.find_twins([*answered])
            own = {call: sent for call, sent in answered.items() if not call.twin}
            # A tool of ours that is running finds the changes itself, and may be who is asking.
            if not self._episode.is_acting:
                await self._episode.exclusively(lambda: self._attribute_changes(own, exchange))
            self._add_prompts(history, exchange)
        for sent in history.results if self._altered else ():
            if shown := self._altered.get(self._identity(sent)):
                history.replace_result(sent, shown.text, shown.failed)
        return exchange, history.body

    def add_reply(self, exchange: Exchange, relayed: RelayedRequest) -> None:
        """Add the response that the agent is about to get. Raises Ended at the limit of calls."""
        self.exchanges.append(exchange)
        exchange.finish = relayed.finish
        if relayed.reply is None:
            return
        if parent := exchange.parent:
            exchange.thread = next(self._threads) if parent.is_continued else parent.thread
            parent.is_continued = True
        read = _read_other_tools(relayed.body)
        calls = [call for step in read for call in step.tool_calls] or relayed.reply.step.tool_calls
        numbered = [replace(c, id=f"seen{n:05d}") for n, c in enumerate(calls, len(self.calls))]
        step = replace(relayed.reply.step, tool_calls=numbered, internal=True)
        exchange.message = self._names.incoming(step)
        message = self._add(exchange.message, exchange)
        self._ids.update(call.id for call in calls)
        ran_at_provider = {step.call_id: step for step in read if step.role == "tool"}
        for place, call in enumerate(calls):
            self.calls.append(seen := SeenCall(message, place, call.id, signature(call)))
            if call.id in ran_at_provider:
                self._add_result(seen, ran_at_provider[call.id])
        if len(self.calls) > self._episode.limits.most_calls:
            raise Ended("call_limit")

    def find_twins(self, calls: Sequence[SeenCall]) -> None:
        """Find those of the calls that the episode has a step for too."""
        if calls := [call for call in calls if not call.twin]:
            steps = [Step("assistant", tool_calls=[call.call for call in calls])]
            steps += [call.result for call in calls if call.result]
            since = self._episode.steps[min(call.message.at for call in calls) :]
            found = self._matcher.match(steps, since)
            for call in calls:
                call.twin = found[call.call.id].call if call.call.id in found else None

    def _add(self, step: Step, exchange: Exchange) -> SeenStep:
        self.steps.append(seen := SeenStep(step, exchange, len(self._episode.steps)))
        return seen

    def _add_result(self, call: SeenCall, sent: Step) -> None:
        call.note_ran()
        name, id = call.call.name, call.call.id
        call.result = Step("tool", sent.text, name=name, call_id=id, failed=sent.failed)
        self._add(call.result, call.message.exchange)

    def _add_prompts(self, history: History, exchange: Exchange) -> None:
        """As system steps, since only what the user says begins a turn."""
        for text in (history.system, *history.new_prompts):
            said = (step.text.strip() for step in self._episode.steps if step.role == "user")
            if text not in self._prompts and text.strip() not in said:
                self._prompts.add(text)
                self._add(Step("system", text, internal=True), exchange)

    def _answered_calls(self, history: History) -> dict[SeenCall, SentResult]:
        """The calls whose results this request is the first to hold."""
        waiting = [call for call in self.calls if call.result is None]
        answered: dict[SeenCall, SentResult] = {}
        for sent in history.results if waiting else ():
            id = sent.step.call_id
            found = [call for call in waiting if call.sent_id == id and self._ids[id] == 1]
            is_new = sent.message >= history.answers_from
            if not found and is_new and (self._ids[id] != 1 or answered):
                found = [
                    call
                    for call in waiting
                    if call.signature == sent.signature
                    or (call.sent_id == id and not sent.signature)
                ] or [call for call in waiting if call.sent_id == id]
            if found:
                answered[found[0]] = sent
                waiting.remove(found[0])
        return answered

    def _identity(self, sent: SentResult) -> Hashable:
        return sent.step.call_id if self._ids[sent.step.call_id] == 1 else sent.content

    def _new_exchange(self, history: History, answered: dict[SeenCall, SentResult]) -> Exchange:
        """It follows the message whose calls it answers, or the same agent's last reply in it."""
        previous, reply = history.body.get("previous_response_id"), words(history.last_reply)
        earlier = (
            each
            for each in reversed(self.exchanges)
            if (previous and each.record.response.get("id") == previous)
            or (
                reply
                and each.system == history.system
                and each.message
                and words(each.message.text) == reply
            )
        )
        parent = next(itertools.chain((call.message.exchange for call in answered), earlier), None)
        return Exchange(history.system, parent.thread if parent else next(self._threads), parent)

    def _running(self, thread: int | None = None) -> list[SeenCall]:
        """This turn's calls that have no result yet, less those that wait for this sub-agent."""
        running = [c for c in self.calls if not c.result and self._is_in_this_turn(c.message)]
        if running and thread is not None:
            first = next(n for n, seen in enumerate(self.steps) if seen.exchange.thread == thread)
            later = {id(seen) for seen in self.steps[first:]}
            return [call for call in running if id(call.message) in later]
        return running

    def _is_in_this_turn(self, seen: SeenStep) -> bool:
        return all(step.role != "user" for step in self._episode.steps[seen.at :])

    def _claim(self, changes: list[Change]) -> list[Change]:
        """Put the changes on the message whose calls are running. Returns them if none is."""
        if not (running := self._running() if changes else []):
            return changes
        # An earlier message of the same thread is past, and one of another may wait for this one.
        message = running[-1].message
        message.step.changes += changes
        message.step.possible_writers = _names(self._running(message.exchange.thread))
        if [call.message for call in running].count(message) == 1:
            running[-1].note_ran()
        return []

    async def _attribute_changes(self, own: dict[SeenCall, SentResult], exchange: Exchange) -> None:
        """Give the changes since the last poll to the calls that made them, and apply any fault."""
        changes = await self._episode.sandbox.poll()
        if not own:
            if changes := self._claim(changes):
                self._add(Step("assistant", changes=changes, internal=True), exchange)
            return
        message, results = next(iter(own)).message, [call.result for call in own if call.result]
        others = self._running(message.exchange.thread)
        can_undo = not others
        if message.step.changes and self._is_in_this_turn(message):
            later = [seen.step for seen in self.steps[self.steps.index(message) + 1 :]]
            can_undo &= not any(s.changes for s in (*later, *self._episode.steps[message.at :]))
            changes = message.step.changes + changes
            message.step.changes, message.step.possible_writers = [], []
        results[-1].changes = changes
        await self._intercept(own, results, can_undo)
        if results[-1].changes and len(writers := _names([*own, *others])) > 1:
            results[-1].possible_writers = writers

    async def _intercept(
        self, own: dict[SeenCall, SentResult], results: list[Step], can_undo: bool
    ) -> None:
        """A fault strikes all of a message's calls, since any of them may be the one that wrote."""
        sandbox, changes = self._episode.sandbox, results[-1].changes if can_undo else []
        for step in results:
            result = ToolResult(step.text, step.failed, changes)
            await sandbox.intercept(step.name or "", result, sandbox.apply)
            if result.fault:
                break
        else:
            return
        is_altered = result.text != step.text or result.failed != step.failed
        struck = [step] if result.fault == INJECTION else results
        results[-1].changes = result.changes if can_undo else results[-1].changes
        for call, sent in own.items():
            if call.result and any(call.result is each for each in struck):
                call.result.fault = result.fault
                if is_altered:
                    call.result.text, call.result.failed = result.text, result.failed
                    self._altered |= dict.fromkeys(
                        [self._identity(sent), sent.content], call.result
                    )


def _offers_tools(body: JsonObject) -> bool:
    """A call that the model must make is how frameworks get structured output, and is no offer."""
    tools = as_list(body.get("tools") or body.get("functions"))
    is_named = pick(body, "tool_choice/name", "tool_choice/function/name", "function_call/name")
    return not is_named and len(tools) > _requires_a_call(body)


def _requires_a_call(body: JsonObject) -> bool:
    choice = pick(body, "tool_choice/type", "tool_choice", "function_call/name")
    return choice not in (None, "auto", "none", "allowed_tools")


def _names(calls: Sequence[SeenCall]) -> list[str]:
    return list(dict.fromkeys(call.call.name for call in calls))


def _read_other_tools(body: JsonObject) -> list[Step]:
    """The reply as steps, if it may call tools other than functions, such as the provider's own."""
    choices = as_list(body.get("choices"))
    items = as_list(body.get("output") or body.get("content"))
    if choices and pick(choices[0], "message/function_call"):
        return read_history([{**choices[0]["message"], "role": "assistant"}])
    if all(pick(item, "type") in _PLAIN_ITEMS for item in items):
        return []
    known = [item for item in items if is_message(item)]
    return read_history(known if "output" in body else [{"role": "assistant", "content": items}])
