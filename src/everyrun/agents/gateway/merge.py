"""Joins what the gateway saw with the episode's own steps, so that nothing is there twice.

The episode has the user's messages, the agent's replies, the calls that came to the suite's tools
and whatever the agent reported. Where the gateway saw the same message, the gateway's step stays.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from everyrun.agents.endings import ENDINGS
from everyrun.agents.episode import Episode
from everyrun.agents.gateway.transcript import SeenStep, Transcript
from everyrun.agents.reported import words
from everyrun.records import REPORTED_ID, Mark, Step


def merge(transcript: Transcript, episode: Episode) -> None:
    """Give the episode's trial its final steps, and say which of its calls were observed."""
    episode.claim_changes = list
    _end_if_cut_off(transcript, episode)
    if not transcript.steps:
        return
    trial, own = episode.trial, list(episode.steps)
    turns = [0, *accumulate(step.role == "user" for step in own)]  # By the count of steps so far.
    replaced = _merge_calls(transcript, own)
    replaced |= _merge_words(transcript, own, turns)
    system = _name_sub_agents(transcript, turns)
    if episode.instructions:
        replaced[id(own[0])] = None
    steps = [Step("system", system)] if system else []
    for step in _in_order(transcript.steps, own):
        if id(step) not in replaced and not (step.role == "system" and step.text == system):
            steps.append(step)
        elif step.changes:
            steps.append(Step("assistant", changes=step.changes, internal=True))
    episode.steps[:] = steps

    numbers = {id(step): number for number, step in enumerate(steps, 1)}
    for index, mark in enumerate(trial.marks):
        if mark.step:
            step = own[min(mark.step, len(own)) - 1]
            trial.marks[index] = replace(mark, step=numbers.get(id(replaced.get(id(step), step))))
    for exchange in transcript.exchanges:
        exchange.record.step = numbers.get(id(exchange.message))
    trial.marks += _unknown_writers(steps)
    unexplained = [s.changes for s in steps if s.role != "tool" and not s.possible_writers]
    forced = (each.message for each in transcript.exchanges if each.requires_a_call)
    unexplained += [message.changes for message in forced if message]  # It got no result.
    if transcript.offered_tools:  # If not, whatever the agent did was decided outside the model.
        trial.calls_observed = True
        trial.own_calls_observed |= not any(map(episode.sandbox.ignored.compared, unexplained))


def _end_if_cut_off(transcript: Transcript, episode: Episode) -> None:
    """An agent that passes on a reply that was cut off, or nothing, has not answered."""
    last, trial = next(reversed(transcript.exchanges), None), episode.trial
    if last and last.finish != "stop" and trial.ended in ("done", "turn_limit"):
        replies = (
            s.text for s in reversed(episode.steps) if s.role == "assistant" and not s.tool_calls
        )
        if words(next(replies, "")) in ("", words(last.message.text if last.message else "")):
            trial.ended = ENDINGS[last.finish]


def _merge_calls(transcript: Transcript, own: list[Step]) -> dict[int, Step | None]:
    """Move each call that both have into the model's message, as the episode has it.

    Returns the steps that are to go, by their ids, each with the one that takes its place.
    """
    transcript.find_twins(transcript.calls)
    askers = {call.id: step for step in own for call in step.tool_calls}
    results = {step.call_id: step for step in own if step.role == "tool"}
    replaced: dict[int, Step | None] = {}
    for seen in transcript.calls:
        if twin := seen.twin:
            asker, result = askers[twin.id], results.get(twin.id)
            seen.message.step.tool_calls[seen.place] = twin
            asker.tool_calls = [call for call in asker.tool_calls if call.id != twin.id]
            if not asker.body:
                replaced[id(asker)] = seen.message.step
            if seen.result:
                seen.result.call_id = twin.id
            if seen.result and result:  # What a tool of ours said has its changes and any fault.
                is_reported = twin.id.startswith(REPORTED_ID)
                stays, goes = (seen.result, result) if is_reported else (result, seen.result)
                replaced[id(goes)] = stays
    return replaced


def _merge_words(
    transcript: Transcript, own: list[Step], turns: list[int]
) -> dict[int, Step | None]:
    """A model's message is no longer internal if the agent gave it as a reply, or reported it."""
    messages: defaultdict[tuple[int, str], list[Step]] = defaultdict(list)
    for step, exchange, at in transcript.steps:
        if step is exchange.message and step.text.strip():
            messages[turns[at], words(step.text)].append(step)
    replaced: dict[int, Step | None] = {}
    for number, step in reversed(list(enumerate(own))):
        same = messages[turns[number], words(step.text)] if step.role == "assistant" else None
        if same:
            message = same.pop()
            message.text, message.internal, step.text = step.text, False, ""
            if not step.tool_calls:
                replaced[id(step)] = message
    return replaced


def _name_sub_agents(transcript: Transcript, turns: list[int]) -> str:
    """Name the steps of all but the main conversations, and return the first one's system prompt.

    A conversation is a main one if the user was given its words. In a turn that has none, it is
    the first that calls tools.
    """
    messages = [seen for seen in transcript.steps if seen.step is seen.exchange.message]
    main = {seen.exchange.thread for seen in messages if not seen.step.internal}
    for turn in range(turns[-1] + 1):
        in_turn = [seen for seen in messages if turns[seen.at] == turn]
        if in_turn and not any(seen.exchange.thread in main for seen in in_turn):
            main.add(max(in_turn, key=lambda seen: bool(seen.step.tool_calls)).exchange.thread)
    main = main or {transcript.steps[0].exchange.thread}
    names: dict[int, str] = {}
    for step, exchange, _ in transcript.steps:
        if step.role != "tool" and exchange.thread not in main:
            step.name = names.setdefault(exchange.thread, f"sub-agent {len(names) + 1}")
    return next(each.system for _, each, _ in transcript.steps if each.thread in main)


def _in_order(seen: list[SeenStep], own: list[Step]) -> Iterator[Step]:
    done = 0
    for step, _, at in seen:
        yield from own[done:at]
        yield step
        done = max(done, at)
    yield from own[done:]


def _unknown_writers(steps: list[Step]) -> Iterator[Mark]:
    for number, step in enumerate(steps, 1):
        if step.changes and len(step.possible_writers) > 1:
            writers = " or ".join(step.possible_writers)
            message = f"these rows were written by {writers}. Which of them cannot be told"
            yield Mark("writer_unknown", message, number)
