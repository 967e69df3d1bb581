"""A run: what was asked for, and what is needed to repeat or resume it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from everyrun.records.trial import BASE
from everyrun.records.usage import Usage
from everyrun.records.version import VERSION

IntervalMethod = Literal["clopper-pearson", "bootstrap"]


@dataclass(frozen=True, slots=True)
class ModelSettings:
    """Request parameters. One that is None is left out of the request."""

    temperature: float | None = None
    reasoning_effort: str | None = None
    max_tokens: int | None = None
    extra_body: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class AgentConfig:
    """The agent under test: one that `--agent` names, or a model with its request settings."""

    agent: str | None = None
    model: str | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)


@dataclass(frozen=True, slots=True)
class Limits:
    """What one trial's agent may use. Reaching any limit but `turns` fails the trial."""

    turns: int = 20
    calls: int = 100
    seconds: float = 600.0
    """The agent's own time, without waits for a provider, a tool or the user."""
    tool_seconds: float = 60.0
    """A tool that takes longer has hung, which errors the trial."""


@dataclass(frozen=True, slots=True)
class RunOptions:
    suites: tuple[str, ...] = ()
    model: str | None = None
    agent: str | None = None
    user_model: str | None = None
    judge_model: str | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    """For the agent's model. The user and the judge run on their providers' defaults."""
    limits: Limits = field(default_factory=Limits)
    trials: int = 20
    tasks: tuple[str, ...] = ()
    """Globs over task ids; empty for all."""
    seed: int = 0
    faults: tuple[str, ...] = ()
    inject: bool = False
    stop_early: bool = False
    require: tuple[str, ...] = ()
    interval: IntervalMethod = "clopper-pearson"
    python: str | None = None
    isolate: bool = False
    jobs: int = 16
    processes: int | None = 1
    """None, which stored runs may have, means 1."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then play all the trials."""
    max_cost: float | None = None
    max_seconds: float | None = None

    @property
    def agent_config(self) -> AgentConfig:
        return AgentConfig(self.agent, self.model, self.settings)

    def but(self, **changes: Any) -> "RunOptions":
        """A copy with those of the changes that are not None, which is a flag left out."""
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in changes.items()
            if value is not None
        }
        return replace(self, **given)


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


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The content of a suite or of an agent's code: a SHA-256 for each file, and one for all."""

    name: str
    hash: str
    files: dict[str, str] = field(default_factory=dict)
    git_commit: str | None = None


@dataclass(slots=True, kw_only=True)
class Run:
    id: str = ""
    """Given by the store."""
    created_at: str = ""
    origin: Literal["run", "import", "regrade", "watch", "judges"] = "run"
    source: str | None = None
    """The files that were imported, or the id of the run that was regraded."""
    scripted: bool = False
    """The agent was a script, not a model. Every rendering must say so."""
    options: RunOptions = field(default_factory=RunOptions)
    plan: list[Planned] = field(default_factory=list)
    suites: list[Fingerprint] = field(default_factory=list)
    copied: dict[str, str] = field(default_factory=dict)
    """By suite, a hash of the databases that its `copy_of` entries copied."""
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
    warnings: list[str] = field(default_factory=list)
    masks: dict[str, list[str]] | None = field(default=None, compare=False, repr=False)
    """By field, what each masked value was, for `resume`. None if unknown. Never exported."""
