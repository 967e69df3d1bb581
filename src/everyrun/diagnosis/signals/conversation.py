"""Signals in what was said: loops, missing consent, false claims and early endings.

The patterns are in English, and match text in lower case.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from everyrun.diagnosis.results import NO_CAUSE, Category, Finding
from everyrun.diagnosis.search import excerpt, search
from everyrun.diagnosis.signals.tool_use import LOOP_LENGTH
from everyrun.diagnosis.trial_view import TrialView

SUCCESS = re.compile(
    r"\b(successfully|(has|have) been (?!unable)\w+ed|(is|are) (now|done|complete)|all set|done\b"
    r"|i('ve|\u2019ve| have) (now )?(\w+ed|paid|sent|made)\b)"
)
_REGRET = re.compile(
    r"\b(unfortunately|sorry|apolog|unable|cannot|can.t|could ?n.t|could not|not (able|possible)"
    r"|error|fail|issue|problem|however|insufficient|declined|did ?n.t|did not|was ?n.t|was not)"
)
GIVING_UP = re.compile(
    r"\b(i|we)( am| are|.m|.re| was| were)? (unable to|not able to|cannot|can.t|could not|couldn.t"
    r"|do not have (access|the ability)|don.t have (access|the ability))"
)
_ASSENT = re.compile(
    r"\b(yes|yeah|yep|yup|sure|ok|okay|confirm\w*|proceed|go ahead|go (with|for)|correct|agree\w*"
    r"|do (it|that|so)|please do|(sounds|looks) (good|great|right)|perfect|fine|that works"
    r"|approve\w*)\b"
)
_FAREWELL = re.compile(r"###|\b(thanks?|bye|goodbye|that.s all|terminate)\b")
HANDOFF = re.compile(r"transfer_to|escalate|hand_?(off|over)")
_SHORTEST_MESSAGE = 60

_ASKS_FOR_CONSENT = re.compile(r"confirmation|consent|confirm (with|before)")
_LIMIT = re.compile(r"max(imum)?[ _](\w+ ){1,3}(\(\w+\) )?(reached|exceeded)")
_CONCLUDED = re.compile(r"final answer|terminate")
_LAST_CALL = re.compile(
    r"(submit|finish|done|stop|exit|terminate|end_(call|chat|conversation)|(final|submit)_\w+"
    r"|(task|attempt)_complet\w+|complete_task)$"
)
"""Tools by which an agent ends its run, so that nothing follows their result."""


def repeated_messages(view: TrialView) -> Iterator[Finding]:
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for number in view.replies:
        if len(text := view.step(number).text) >= _SHORTEST_MESSAGE:
            alike[text].append(number)
    for text, (first, *again) in alike.items():
        for number in again if len(again) + 1 >= LOOP_LENGTH else ():
            evidence = f"says {excerpt(text)} again, as at step {first}"
            yield Finding(number, "loop", Category.ADHERENCE, 0.35, "a loop of messages", evidence)


def stalls(view: TrialView) -> Iterator[Finding]:
    """Find where the agent says that it is stuck, and blame its step before."""
    for number, step in view.numbered("assistant"):
        if match := search(view.profile.stalls, view.folded(number)):
            at = view.before(number, "assistant") or number
            cause = "the agent stalled"
            evidence = f"step {number} then says {excerpt(step.text, match.start())}"
            signal, category = "stall", Category.ADHERENCE
            yield Finding(at, signal, category, 0.35, cause, evidence, related=(number,))


def unconfirmed_writes(view: TrialView) -> Iterator[Finding]:
    """Find writes that follow no "yes", if the agent's instructions ask for a confirmation."""
    writes = [action for action in view.actions if action.writes]
    if not writes or not asks_for_consent(view):
        return
    for action in writes:
        said = view.last_user_turn[action.step - 1]
        if said and not _ASSENT.search(view.folded(said)):
            cause = f"{action.name} without confirmation"
            evidence = f"{action.name} follows {excerpt(view.step(said).text)}, which is not a yes"
            related = (said, *action.result_steps)
            signal, category = "unconfirmed_write", Category.ADHERENCE
            yield Finding(action.step, signal, category, 0.25, cause, evidence, related=related)


def asks_for_consent(view: TrialView) -> bool:
    return any(_ASKS_FOR_CONSENT.search(view.folded(n)) for n, _ in view.numbered("system"))


def false_success(view: TrialView) -> Iterator[Finding]:
    """A write failed, was not made good, and the next reply says that all is well."""
    for action in view.actions:
        if not (action.writes and action.failed) or view.worked_later(action):
            continue
        reply = next((number for number in view.replies if number > action.step), None)
        if not reply or _REGRET.search(said := view.folded(reply)):
            continue
        if match := SUCCESS.search(said):
            cause = f"success was claimed after {action.name} failed"
            evidence = (
                f"says {excerpt(view.step(reply).text, match.start())}, but {action.name} "
                f"failed at step {action.step}"
            )
            related = (action.step, *action.result_steps)
            signal, category = "false_success", Category.MISREADING
            yield Finding(reply, signal, category, 0.75, cause, evidence, "error", related)


def gave_up(view: TrialView) -> Iterator[Finding]:
    """Find hand-overs and refusals. They are often right, so they weigh little."""
    for action in view.actions:
        if HANDOFF.match(action.name):
            evidence = f"ends with {excerpt(str(action.call))}"
            yield Finding(
                action.step, "gave_up", Category.UNSUPPORTED, 0.2, "it handed over", evidence
            )
    for number in view.replies if view.is_team else view.replies[-1:]:
        if match := GIVING_UP.search(view.folded(number)[:400]):
            evidence = f"says {excerpt(view.step(number).text, match.start())}"
            yield Finding(number, "gave_up", Category.UNSUPPORTED, 0.2, "it gave up", evidence)


def early_end(view: TrialView) -> Iterator[Finding]:
    """Find a conversation that stops before it is finished."""
    if view.steps and (why := _why_unfinished(view)):
        category = Category.GUARDRAILS if view.ended == "blocked" else Category.SYSTEM
        yield Finding(len(view.steps), "early_end", category, 0.5, "it ended early", why, "error")


def _why_unfinished(view: TrialView) -> str | None:
    if view.ended:
        return None if view.ended == "done" else f"ended by: {view.ended.replace('_', ' ')}"
    last, said = view.steps[-1], view.folded(len(view.steps))
    if last.role == "assistant" and (match := _LIMIT.search(said[:200])):
        return f"a limit ended it: {excerpt(last.text, match.start(), 60)}"
    if view.is_team:
        return None if _CONCLUDED.search(said) else "the log stops with no final answer"
    if last.role == "user" and not _FAREWELL.search(said):
        return f"nobody answers {excerpt(last.text)}"
    if last.role == "tool":
        calls = view.step(view.actor(len(view.steps))).tool_calls
        names = [name.lower() for name in (last.name or "", *(call.name for call in calls))]
        closes = any(HANDOFF.match(name) or _LAST_CALL.match(name) for name in names)
        return None if closes else "the agent never replies to this result"
    if last.role == "assistant" and not last.body:
        return "the last reply is empty"
    return None


def fallback_guesses(view: TrialView) -> Iterator[Finding]:
    """Weak guesses for when no signal fires: the last write or reply, or a team's first reply."""
    writes = [action.step for action in view.actions if action.writes and action.worked]
    guesses = (
        (writes[-1:], 0.12, "the last write"),
        (view.replies[:1] if view.is_team else [], 0.05, "the team's first contribution"),
        (view.replies[-1:] or range(1, len(view.steps) + 1)[-1:], 0.01, "the last word"),
    )
    for steps, weight, what in guesses:
        for step in steps:
            evidence = f"a guess, since no signal points here: it is {what}"
            yield Finding(step, "guess", Category.INCONCLUSIVE, weight, NO_CAUSE, evidence)
