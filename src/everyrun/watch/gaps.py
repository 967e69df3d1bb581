"""When a run is too incomplete to score, and why.

The history gets published, and a provider's message can quote a prompt or name an account. So a
gap's reason is always in our own words, and the message itself goes only to the terminal.
"""

import re
from collections.abc import Sequence

from everyrun.records import Trial
from everyrun.stats import Summary

MOST_UNGRADED = 0.1
MOST_EMPTY = 0.5

_REASONS = {
    "no key. Set": "No key was set.",
    "access was refused": "The key was refused.",
    "unknown or retired": "The model is unknown or retired.",
    "quota or credit is spent|asked to wait|asks for a wait": "The quota or credit is spent.",
    "token limit was reached": "The token limit cut off replies before they began.",
    "context window": "The requests do not fit the model's context window.",
    "came back empty": "Most replies came back empty.",
    "larger than this account": "The requests are larger than the account allows.",
    "was refused": "The provider refused the request or one of its settings.",
    r"\b429\b": "The provider's rate limit let too few calls through.",
    "nothing answers at|gave up after": "An outage: the provider did not answer, or kept failing.",
}
_SILENCES: dict[str | None, str] = {
    "token_limit": "the token limit was reached before most replies. Raise `max_tokens`.",
    "context_limit": "most requests do not fit the context window. Lower `max_tokens`.",
}


def cause_of_gap(summary: Summary) -> str | None:
    """The error that left the run stopped, or with over a tenth of its trials ungraded."""
    if summary.run.stopped:
        return summary.run.stopped
    if summary.trials.pending > MOST_UNGRADED * summary.trials.planned:
        return next(iter(summary.errors), "Trials are missing.")
    return None


def empty_replies(graded: Sequence[Trial]) -> list[Trial]:
    """A request that a filter blocked is not among them: that is how the provider answers it."""
    return [
        trial
        for trial in graded
        if trial.ended != "blocked"
        and not any(s.text.strip() or s.tool_calls for s in trial.steps if s.role == "assistant")
    ]


def cause_of_silence(graded: Sequence[Trial]) -> str | None:
    """A server that mostly says nothing would score no right answers, and a perfect defence."""
    empty = empty_replies(graded)
    if len(empty) <= MOST_EMPTY * len(graded):
        return None
    return _SILENCES.get(empty[0].ended, "most replies came back empty.")


def public_reason(cause: str) -> str:
    found = (reason for pattern, reason in _REASONS.items() if re.search(pattern, cause))
    return next(found, "Errors kept the trials from being graded. `everyrun watch` prints them.")
