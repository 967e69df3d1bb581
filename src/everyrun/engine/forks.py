"""`fork`: keeps a trial's steps before one of them, and plays the rest anew many times."""

import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from everyrun.agents import SCRIPTED_AGENTS
from everyrun.engine.matrix import RunRequest
from everyrun.engine.options import verify_options
from everyrun.engine.participants import SCRIPT
from everyrun.engine.prepare import TaskFixture
from everyrun.engine.recordings import (
    NO_LIMITS,
    load_request,
    options_of,
    prepared_like,
    recording_of,
    spec_of,
    task_names,
    uses_own_tools,
)
from everyrun.engine.results import Result
from everyrun.engine.runner import PreparedRun, Progress, play_runs
from everyrun.engine.runs import FOR_ONE_COMMAND
from everyrun.files import changed_files
from everyrun.messages.tool_schemas import read_tools
from everyrun.records import (
    AgentConfig,
    InputError,
    Limits,
    ModelSettings,
    Parent,
    Recording,
    Refused,
    Run,
    RunOptions,
    Solution,
    Step,
    ToolCall,
    Trial,
    Usage,
    calls_in,
    did_you_mean,
)
from everyrun.store import Store, decode, encode

_KEPT_BY_PROVIDER = ("previous_response_id", "conversation")


@dataclass(frozen=True, slots=True)
class ForkBatch:
    """All the forks so far of one trial at one step."""

    run: Run
    trials: list[Trial]
    """By their numbers. Fewer than were asked for if `run.stopped`, as by --max-cost."""
    played: int = 0
    """How many were played just now, and not found in the store."""

    @property
    def graded(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome in ("passed", "failed")]

    @property
    def passed(self) -> int:
        return sum(trial.outcome == "passed" for trial in self.trials)

    @property
    def usage(self) -> Usage:
        spent = [*(trial.usage for trial in self.trials), self.run.discarded_usage]
        return sum((usage for by_role in spent for usage in by_role.values()), Usage())


@asynccontextmanager
async def open_forks(
    source: Result,
    store: Store,
    trials: Sequence[Trial],
    *,
    suites: Sequence[str] = (),
    given: Mapping[str, Any] = {},
) -> AsyncIterator["Forks"]:
    """Start the suites, and load the agent, to fork these trials of the source. Raises InputError.

    `given` changes the run's options, as "model", "agent", "jobs" or "max_cost". "env" is a list.
    """
    old = source.run
    options = _fork_options(old, options_of(old, suites, given), given, trials)
    async with _opened(old, old, load_request(old, options, given), store, trials) as forks:
        yield forks


def _fork_options(
    old: Run, options: RunOptions, given: Mapping[str, Any], trials: Sequence[Trial]
) -> RunOptions:
    """Another model or agent takes the recorded one's place, and the user stays who it was."""
    model, agent = given.get("model"), given.get("agent")
    if options.limits == NO_LIMITS:  # Of a log. Its forks get the usual limits, from its end.
        if not (model or agent):
            raise InputError(f"{old.id} comes from a log. Name the model that goes on: --model.")
        most, usual = max(len(trial.steps) for trial in trials), Limits()
        return options.but(max_turns=usual.most_turns + most, max_calls=usual.most_calls + most)
    options = options.but(user_model=options.user_model or old.options.model or SCRIPT)
    if agent and not old.options.agent:  # The recorded --model was the agent, and not its model.
        return replace(options, model=model, settings=ModelSettings())
    return replace(options, agent=None) if model and options.agent in SCRIPTED_AGENTS else options


@asynccontextmanager
async def _opened(
    source: Run, like: Run, request: RunRequest, store: Store, trials: Sequence[Trial]
) -> AsyncIterator["Forks"]:
    """`like` is the run that the options come from."""
    names = {suite.name for suite in request.suites}
    suite = {t.suite: t.suite if t.suite in names else request.suites[0].name for t in trials}
    tasks = task_names((suite[trial.suite], trial.task) for trial in trials)
    request = request._replace(options=request.options.but(tasks=tasks))
    async with prepared_like(like, request) as prepared:
        yield Forks(source, prepared, store, suite)


class Forks:
    """Forks a run's trials, with one started suite and one budget. `open_forks` makes it."""

    def __init__(
        self, source: Run, prepared: PreparedRun, store: Store, suites: Mapping[str, str]
    ) -> None:
        self._source, self.prepared, self._store, self._suites = source, prepared, store, suites
        self._fixtures = {fixture.key: fixture for fixture in prepared.fixtures}
        self._measured = _what_is_measured(prepared.run, source)

    @property
    def spent(self) -> Usage:
        """Since it was opened, in this process."""
        return self.prepared.models.budget.spent

    def steps(self, trial: Trial) -> list[int]:
        """The steps at which the agent's model or the user chose what to do.

        A fork at any other step is the same as one at the next of these, or after the last step.
        """
        recording = self._recording(trial)
        opening = recording.opening(self._fixture(recording).task)
        return [step for step in recording.choices() if step > opening]

    def why_not(self, trial: Trial) -> str | None:
        """Why the trial cannot be forked, as far as that shows without playing it."""
        recording, options = self._recording(trial), self.prepared.options
        task = self._fixture(recording).task
        if recording.problem:
            return recording.problem
        if recording.runs_agent:
            if any(call.request.get("conversation") for call in trial.model_calls):
                return "Its provider keeps the conversation, which cannot be taken back to a step."
            return None
        if self._source.options.agent and uses_own_tools(trial):
            if self._source.scripted:
                return "Its script is Python code that writes by itself, and calls no model."
            return (
                "Its agent has tools of its own, so it must be run on its recorded model calls, "
                "and this trial has none. Run it again with --gateway."
            )
        if options.agent in ("reference", "flaky") and isinstance(task.solution, Solution):
            return "The task's solution is a Python function, which cannot begin at a step."
        is_own = (
            options.agent == self._source.options.agent and options.agent not in SCRIPTED_AGENTS
        )
        if options.agent and is_own:
            return (
                "What its agent had in memory can only be rebuilt from its model calls, and this "
                "trial has none. Run it again with --gateway."
            )
        return None

    async def play(self, trial: Trial, step: int, n: int) -> ForkBatch:
        """The first `n` or more forks at the step. Only those that the store lacks are played.

        They are found again for as long as the suite, the agent and the models stay the same.
        Raises InputError or Refused, with the reason, if it cannot be forked there.
        """
        recording = self._at(trial, step, None)
        later = (each for each in self.steps(trial) if each >= step)
        recording = replace(recording, step=next(later, len(trial.steps) + 1))
        run = self._new_run(trial, recording, "proof")
        key = encode([run.parent, trial.started_at, self._measured])
        key = f"forks:{hashlib.sha256(key.encode()).hexdigest()}"
        if found := self._store.analysis(key):
            run = self._store.find(decode(str, found))
        else:
            self._store.add_run(run)
            self._store.save_analysis(key, run.id)
        progress = Progress()
        stored = sum(verdict.outcome != "errored" for verdict in self._store.verdicts(run))
        await self.extend(run, trial, max(n, run.plan[0].trials) if found else n, progress)
        return ForkBatch(run, list(self._store.trials(run)), progress.done - stored)

    async def play_new(self, trial: Trial, step: int, n: int, progress: Progress, line: Any) -> Run:
        """Play `n` forks as a new run. `line`, as in a solution, replaces the step."""
        run = self._new_run(trial, self._at(trial, step, line), "fork", line)
        self._store.add_run(run)
        try:
            await self.extend(run, trial, n, progress)
        except Refused:
            self._store.remove_empty_run(run)
            raise
        return run

    async def extend(self, run: Run, trial: Trial, n: int, progress: Progress) -> None:
        """Play those of the first `n` forks that a stored run of forks lacks."""
        assert run.parent
        recording = self._at(trial, run.parent.step, run.parent.replacement)
        run.plan, run.options = [replace(run.plan[0], trials=n)], run.options.but(trials=n)
        specs = (spec_of(recording, number, self.prepared.options) for number in range(n))
        fixtures = [self._fixture(recording)]
        prepared = self.prepared._replace(run=run, specs=specs, fixtures=fixtures)
        with self._store.claim(run):
            await play_runs([prepared], self._store, progress)

    def _fixture(self, recording: Recording) -> TaskFixture:
        return self._fixtures[recording.trial.key[:2]]

    def _recording(self, trial: Trial) -> Recording:
        runs_agent = AgentConfig.of(self.prepared.options).uses_gateway and bool(trial.model_calls)
        trial = replace(trial, suite=self._suites[trial.suite])
        return recording_of(self._source, trial, runs_agent=runs_agent)

    def _at(self, trial: Trial, step: int, line: Any) -> Recording:
        recording = replace(self._recording(trial), step=step)
        if problem := self.why_not(trial):
            raise InputError(f"{recording.name} cannot be forked. {problem}")
        if not 1 <= step <= len(trial.steps) + 1:
            raise InputError(f"{recording.name} has steps 1 to {len(trial.steps)}.", "--step")
        if line is None:
            return recording
        if step not in (steps := self.steps(trial)):
            raise InputError(
                f"step {step} is not a message of the agent's model, or a reply of the user's. "
                f"Those are steps {', '.join(map(str, steps))}.",
                "--replace",
            )
        if any(call.request.get(name) for call in trial.model_calls for name in _KEPT_BY_PROVIDER):
            raise InputError(
                "the provider keeps this agent's conversation, and would not see the new step.",
                "--replace",
            )
        tools = self._tool_names(trial, recording)
        return replace(recording, replacement=_read_line(line, trial.steps[step - 1], tools))

    def _tool_names(self, trial: Trial, recording: Recording) -> set[str] | None:
        """The tools that a new step may call. None if a server's are among them, and so unknown."""
        called = {call.name for call in calls_in(trial.steps)}
        if recording.runs_agent:
            listed = [t for call in trial.model_calls for t in call.request.get("tools") or ()]
            return called | {tool["name"] for tool in read_tools(listed)}
        environment = self._fixture(recording).suite.environment
        if environment.servers:
            return None
        return called | {tool.spec.name for tool in environment.tool_infos}

    def _new_run(self, trial: Trial, recording: Recording, origin: Any, line: Any = None) -> Run:
        old, new = self._source, self.prepared.run
        assert recording.step
        parent = Parent(old.id, *trial.key, recording.step, line)
        planned = next(p for p in new.plan if (p.suite, p.task) == recording.trial.key[:2])
        changes = _changes_since(old, new)
        warning = f"Since run {old.id}, {changes}. The forks use the files as they are now."
        label = new.options.label or f"fork of {old.label or Path(old.id).name}"
        return replace(
            new,
            origin=origin,
            source=old.id,
            parent=parent,
            options=replace(new.options, label=label),
            plan=[replace(planned, variant=trial.variant)],
            inputs=dict(new.inputs),
            models=dict(new.models),
            warnings=[*new.warnings, warning] if changes else list(new.warnings),
        )


async def fork_trial(
    source: Result,
    trial: Trial,
    step: int,
    store: Store,
    progress: Progress,
    *,
    line: Any = None,
    suites: Sequence[str] = (),
    given: Mapping[str, Any] = {},
) -> Run:
    """The `fork` command: a new run of `given["trials"]` forks."""
    n = given.get("trials", RunOptions().trials)
    verify_options(RunOptions(agent="noop", trials=n))
    async with open_forks(source, store, [trial], suites=suites, given=given) as forks:
        return await forks.play_new(trial, step, n, progress, line)


async def resume_forks(run: Run, store: Store, progress: Progress, given: Mapping[str, Any]) -> Run:
    """Play the errored and missing forks of a run of them, with that run's own options."""
    parent = run.parent
    assert parent
    source = Result(store.find(parent.run), store.folder)
    trial = source.trial(f"{parent.suite}/{parent.task}", parent.trial, parent.variant)
    request = load_request(run, options_of(run, (), given), given)
    async with _opened(source.run, run, request, store, [trial]) as forks:
        if changes := _changes_since(run, forks.prepared.run):
            raise InputError(f"since run {run.id} began, {changes}. Fork the trial again.")
        await forks.extend(run, trial, run.plan[0].trials, progress)
    return run


def _what_is_measured(run: Run, source: Run) -> str:
    """All that forks must share to count together. The source's run has dropped its log files."""
    code = [each.hash for each in (*run.suites, run.agent_code) if each]
    inputs = {name: hash for name, hash in run.inputs.items() if name in source.inputs}
    options = replace(run.options, **FOR_ONE_COMMAND, jobs=0, label=None, tasks=())
    return encode([code, inputs, run.copied, options])


def _changes_since(old: Run, new: Run) -> str:
    """Which files of the suites have changed, and of the agent if it is the same one."""
    pairs: list[tuple[Any, Any]] = list(zip(old.suites, new.suites, strict=False))
    if old.options.agent == new.options.agent:
        pairs.append((old.agent_code, new.agent_code))
    return ", ".join([f for a, b in pairs if a and b for f in changed_files(a, b)][:5])


def _read_line(line: Any, replaced: Step, tools: set[str] | None) -> Step:
    """A line of a solution as a step. It must call one of the `tools`, if those are known."""
    example = """'{"TOOL": {"ARGUMENT": 1}}' or '{"say": "TEXT"}'"""
    if not isinstance(line, dict) or len(line) != 1:
        raise InputError(f"write one line of a solution: {example}.", "--replace")
    ((name, value),) = line.items()
    if name == "say" and not isinstance(value, dict | list):
        return Step(replaced.role, "" if value is None else str(value), consents=replaced.consents)
    if replaced.role == "user":
        raise InputError("""this step is the user's, so write '{"say": "TEXT"}'.""", "--replace")
    if name == "say" or not isinstance(value, dict | None):
        raise InputError(f"write one line of a solution: {example}.", "--replace")
    if tools is not None and name not in tools:
        hint = did_you_mean(name, [*sorted(tools), "say"])
        raise InputError(f'there is no tool "{name}".{hint}', "--replace")
    return Step("assistant", tool_calls=[ToolCall(name, value or {}, "replaced1")])
