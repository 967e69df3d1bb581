"""One play of one task, and its verdict."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from everyrun.records.errors import first_few
from everyrun.records.json_paths import Difference, differences
from everyrun.records.rows import SCHEMA, Change, Row, show_row
from everyrun.records.steps import Step, ToolSpec
from everyrun.records.usage import Usage

BASE = "base"
"""The variant with no fault and no injection."""
INJECTION = "injection"
"""The variant with a planted instruction. Those with a fault are named after it."""

Outcome = Literal["passed", "failed", "errored", "unscored"]
"""An errored trial could not be graded, by no fault of the agent's, and counts in no pass rate.

"unscored" has no verdict: it is not graded yet, its task is a draft, or its log gives none.
"""
FailureKind = Literal["other", "no_write", "wrong_record", "extra_write", "partial", "wrong_value"]
Ending = Literal[
    "done",
    "turn_limit",
    "call_limit",
    "time_limit",
    "context_limit",
    "token_limit",
    "blocked",
    "crashed",
    "damaged",
    "interrupted",
]
"""Why the conversation stopped. Only "done" is a normal end, and "blocked" is a provider's filter.

"damaged" left the database unreadable. "interrupted" was cut short by an outage, a broken test or
the end of the run, when it had already failed.
"""


@dataclass(frozen=True, slots=True)
class Diff:
    """One way in which the database differs from what was expected.

    With a `column`, `expected` and `actual` are its two values. Without one they are whole rows,
    and None stands for a row that should not, or does not, exist.
    """

    table: str
    row: Row
    """The row's key. Empty for a new row whose key is ignored."""
    column: str | None
    expected: Any
    actual: Any

    @property
    def places(self) -> list[Difference]:
        """Where the column's two values differ: by path if they are JSON. Empty for whole rows."""
        return [] if self.column is None else differences(self.column, self.expected, self.actual)

    def __str__(self) -> str:
        if self.table == SCHEMA:
            subject = f"{self.row['kind']} {self.row['name']}"
            if self.actual is None:
                return f"schema: {subject} is missing"
            if self.expected is None:
                return f"schema: unexpected {subject}"
            return f"schema: {subject} is not as expected"
        place = f"{self.table}[{show_row(self.row) or 'new row'}]"
        if self.column is not None:
            wrong = [f"{path}: expected {one}, got {other}" for path, one, other in self.places]
            most = 3 if wrong[4:] else 4  # A fourth says more than "and 1 more".
            return f"{place}.{first_few(wrong, most, separator='; ')}"
        if self.actual is None:
            return f"{self.table}: missing row ({show_row(self.expected)})"
        return f"{self.table}: unexpected row ({show_row(self.actual)})"


@dataclass(frozen=True, slots=True)
class Check:
    """The result of one expectation. `passed` is None when it broke or could not be observed."""

    name: str
    """The key under `expect`, such as "changes" or "says"."""
    passed: bool | None
    message: str = ""
    diffs: list[Diff] = field(default_factory=list)
    kind: FailureKind | None = None
    """Set by a failed check on the state."""
    raised: bool = False
    """The user's query or function raised on the end state, and again when it was retried."""
    harmful: bool | None = None
    """Whether failing it is harm: data left wrong, or a prohibition broken. None if unknown."""


@dataclass(frozen=True, slots=True)
class Mark:
    """Something about a trial that its reader should know, such as a user who made up an id."""

    kind: str
    message: str
    step: int | None = None


@dataclass(slots=True, kw_only=True)
class ModelCall:
    """One request of the agent's to a provider, with all the attempts that it took."""

    step: int | None = None
    """The step that holds the reply. None if the agent got no message from it."""
    model: str | None = None
    """As the response names it, or else the request."""
    endpoint: str = ""
    """Its path under the provider's base URL, such as "chat/completions" or "embeddings"."""
    request: dict[str, Any] = field(default_factory=dict)
    """The body as the provider got it."""
    response: dict[str, Any] = field(default_factory=dict)
    """The body, also of a reply that was streamed."""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    """The last attempt, without waits or failed attempts."""


class TrialKey(NamedTuple):
    """What identifies a trial within its run."""

    suite: str
    task: str
    variant: str
    number: int


@dataclass(slots=True, kw_only=True)
class Verdict:
    """A trial without its transcript: all that a summary reads."""

    suite: str
    task: str
    variant: str = BASE
    number: int = 0
    wording: str | None = None
    """The request that it drew, as the task's file has it. None if the task has only one."""
    persona: str | None = None
    """The name or text of the persona that its user played. None for a scripted user."""
    outcome: Outcome = "unscored"
    recorded_outcome: Outcome | None = None
    """In a replay, the outcome of the trial that it plays again."""
    failure_kind: FailureKind | None = None
    harmful: bool | None = None
    """It failed, and left the data in neither its start state nor a right one, or broke a
    prohibition. None if that is not known, or it was not graded."""
    failed_check: str | None = None
    """The name of the check that `problem` comes from. None if it did not fail, or is not known."""
    silent: bool = False
    """A failure in which the agent ended normally, and its last tool call did not fail."""
    ended: Ending | None = None
    """None if the conversation was cut short by an error, or its end is not known."""
    problem: str | None = None
    """Why it failed or errored, in one line."""
    marks: list[Mark] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    """By role: "agent", "user" and "judge"."""
    seconds: float | None = None
    restarts: int = 0
    """Earlier attempts at this trial, which were cut short or errored."""
    uncertain: bool = False
    """No gate or comparison can rest on it: an interruption may have changed its outcome, or it
    may or may not have made a change to the database server."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.suite, self.task, self.variant, self.number)

    def spend(self, role: str, usage: Usage) -> None:
        self.usage[role] = self.usage[role] + usage if role in self.usage else usage


@dataclass(slots=True, kw_only=True)
class Trial(Verdict):
    """One play of one task: its verdict, its steps, and what it changed in the database."""

    steps: list[Step] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    """Net committed changes, ignored columns included: the start state plus these is the end."""
    checks: list[Check] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    """The agent's calls through the gateway, in the order that they ended."""
    tools: dict[str, list[ToolSpec]] = field(default_factory=dict, compare=False, repr=False)
    """What the built-in agent was offered, by the key in its steps' `raw`. Empty in a stored
    trial: `Store.tools` has each list once. Never exported."""
    error: str | None = None
    """The whole text of the error or crash that `problem` sums up."""
    logs: str = ""
    """What the agent, the tools and their processes printed and logged, with tools' tracebacks."""
    calls_observed: bool = True
    """False if the agent may have called tools of its own without reporting them."""
    own_calls_observed: bool = True
    """False if it reported nothing, even though the calls that came to our tools were seen."""
    started_at: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """Facts about where the trial came from. An imported one keeps its source's answers here."""
    masks: dict[str, list[str]] | None = field(default=None, compare=False, repr=False)
    """By field, what each masked value was, for `regrade`. None if unknown. Never exported."""
    attempts: list["Trial"] = field(default_factory=list)
    """The errored attempts that it replaced, oldest first."""

    def follow(self, earlier: "Trial") -> None:
        """Take the place of an errored attempt, and keep it."""
        self.attempts = [*earlier.attempts, replace(earlier, attempts=[])]
        self.restarts += earlier.restarts + 1
        self.uncertain |= earlier.uncertain
