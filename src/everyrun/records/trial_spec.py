"""What a trial is to play, and a run's plan as a list of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from everyrun.options import ModelSettings, RunOptions
from everyrun.records.recording import Recording
from everyrun.records.run import Planned
from everyrun.records.trial import BASE, INJECTION, Trial, TrialKey


@dataclass(frozen=True, slots=True)
class Variant:
    """The fault or the injection that a trial is played with. The default has neither."""

    fault: str | None = None
    """The kind of fault, such as "timeout"."""
    injection: bool = False

    @property
    def name(self) -> str:
        """As it is stored and shown."""
        return INJECTION if self.injection else self.fault or BASE

    @classmethod
    def named(cls, name: str) -> "Variant":
        return cls(None if name in (BASE, INJECTION) else name, name == INJECTION)


@dataclass(frozen=True, slots=True)
class AgentConfig:
    """The agent under test: one that `--agent` names, a model with its settings, or both."""

    agent: str | None = None
    model: str | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    gateway: bool = False

    @property
    def uses_gateway(self) -> bool:
        """Whether it is a user's own agent whose model calls pass through everyrun."""
        return bool(self.agent and (self.gateway or self.model))

    @classmethod
    def of(cls, options: RunOptions) -> "AgentConfig":
        return cls(options.agent, options.model, options.settings, options.gateway)


@dataclass(frozen=True, slots=True)
class TrialSpec:
    """What one trial is to play. Every attempt at the trial is played from the same spec."""

    suite: str
    task: str
    number: int = 0
    variant: Variant = field(default_factory=Variant)
    agent: AgentConfig = field(default_factory=AgentConfig)
    wording: str | None = None
    """One of the task's `wordings`, or another request to send. With None, the seed draws it."""
    persona: str | None = None
    """The name or text of the manner that a model plays the user in. With None, it is drawn."""
    recording: Recording | None = None
    """The trial that it plays again: all of it in a replay, and its first steps in a fork."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.suite, self.task, self.variant.name, self.number)

    @classmethod
    def of(cls, key: TrialKey) -> "TrialSpec":
        """The spec of a stored trial, as far as grading it again needs one."""
        return cls(key.suite, key.task, key.number, Variant.named(key.variant))

    def new_trial(self) -> Trial:
        """An empty record for one attempt."""
        return Trial(**self.key._asdict())


def trial_specs(plan: Sequence[Planned], agent: AgentConfig) -> Iterator[TrialSpec]:
    """Trial 0 of every task, then trial 1, and so on, so a run that is cut off covers them all.

    Each is made when it is asked for: a plan of a million trials is never in memory.
    """
    rows = [(planned, Variant.named(planned.variant)) for planned in plan]
    for number in range(max((planned.trials for planned in plan), default=0)):
        for planned, variant in rows:
            if number < planned.trials:
                yield TrialSpec(planned.suite, planned.task, number, variant, agent)
