"""A run: what was asked for, and what is needed to repeat or resume it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from everyrun.options import RunOptions
from everyrun.records.trial import BASE, TrialKey
from everyrun.records.usage import Usage
from everyrun.records.version import VERSION

IGNORED = "ignored"
"""In `Run.start_data`, a column that is not graded."""
SOLVED = "solved:"
"""In `Planned.definition`, it starts each hash of what a member's solution wrote."""


@dataclass(frozen=True, slots=True)
class Planned:
    """The trials of one variant of one task, numbered from 0. `trial_specs` lists them."""

    suite: str
    task: str
    trials: int
    variant: str = BASE
    digest: str | None = None
    """A hash of the task's start state, request and user; not of the policy, tools or checks."""
    checks: tuple[str, ...] = ()
    """A hash of each check that asks a judge or reads the state, so that `regrade` can keep it."""
    tags: tuple[str, ...] | None = None
    """The task's tags. None if they are not known, as in a log."""
    family: str | None = None
    """The id of the task whose `for_each` made this one. Intervals count a family as one unit."""
    definition: tuple[str, ...] | None = None
    """Hashes of what the task asks and expects, for `compare`. None if they are not known."""
    start_rows: tuple[str, ...] | None = None
    """A hash of each column of the rows that it is to change, and of those that they refer to."""
    draft: bool = False
    """Its trials are unscored, and no figure, gate or comparison counts the task."""

    @property
    def solved(self) -> set[str]:
        """The part of a member's `definition` that is known only once its solution is played."""
        return {each for each in self.definition or () if each.startswith(SOLVED)}


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The content of a suite or of an agent's code: a SHA-256 for each file, and one for all."""

    name: str
    hash: str
    files: dict[str, str] = field(default_factory=dict)
    git_commit: str | None = None


@dataclass(frozen=True, slots=True)
class Parent:
    """The trial that a run of forks comes from, and the first step that they play anew."""

    run: str
    suite: str
    task: str
    variant: str
    trial: int
    step: int
    replacement: dict[str, Any] | None = None
    """What --replace gave for that step."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.suite, self.task, self.variant, self.trial)


@dataclass(slots=True, kw_only=True)
class Run:
    """One run without its trials: its options, its plan, and what it was a test of."""

    id: str = ""
    """Given by the store."""
    created_at: str = ""
    origin: Literal["run", "import", "regrade", "watch", "judges", "replay", "fork", "proof"] = (
        "run"
    )
    """A "proof" is a run of the forks that `diagnose --prove` asked for."""
    source: str | None = None
    """The files that were imported, or the id of the run that was graded or played again."""
    parent: Parent | None = None
    """Set on a run of forks."""
    scripted: bool = False
    """The agent was a script, not a model. Every rendering must say so."""
    matrix: str | None = None
    """The same in all the runs that one command made, if it made several."""
    options: RunOptions = field(default_factory=RunOptions)
    plan: list[Planned] = field(default_factory=list)
    suites: list[Fingerprint] = field(default_factory=list)
    copied: dict[str, str] = field(default_factory=dict)
    """By suite, a hash of the databases that its `copy_of` entries copied."""
    start_data: dict[str, dict[str, str]] = field(default_factory=dict)
    """By suite and `table.column`, a hash of the start values. In a table that no task works on,
    it follows the number of rows and a colon. A suite is missing if they are not known."""
    setup_is_files: list[str] = field(default_factory=list)
    """The suites that are known to run no setup command and to copy no database."""
    agent_code: Fingerprint | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    """A hash of each other file and `$VARIABLE` that their code names, relative to `directory`."""
    directory: str | None = None
    """Where it was started, which relative paths in `options` are relative to."""
    git_commit: str | None = None
    version: str = VERSION
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By role: the parameters really sent, and the versions that the provider reported."""
    discarded_usage: dict[str, Usage] = field(default_factory=dict)
    """By role: what was spent on attempts that errored or were cut off, and so are not scored."""
    stopped: str | None = None
    """Why it ended before every trial was played."""
    settled: bool = False
    """--stop-early ended it because no trial that was left could change any gate."""
    regressed_at: int | None = None
    """--against ended it, when so many trials of each task had shown a regression."""
    extended_at: list[str] = field(default_factory=list)
    """When `resume -n` added trials. Each time allows another look at a comparison."""
    warnings: list[str] = field(default_factory=list)
    masks: dict[str, list[str]] | None = field(default=None, compare=False, repr=False)
    """By field, what each masked value was, for `resume`. None if unknown. Never exported."""

    @property
    def label(self) -> str | None:
        """The one that it was given, or else its agent, its model and its `--env`."""
        options = self.options
        parts = options.agent, options.model, *map("=".join, options.env.items())
        return options.label or " ".join(filter(None, parts)) or None
