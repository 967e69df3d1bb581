"""What a run would take, worked out without playing it: `run --dry-run`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import fmean

from everyrun.engine.matrix import RunRequest
from everyrun.engine.options import jobs_that_fit
from everyrun.engine.runs import prepared_runs
from everyrun.records import AgentConfig, Run, RunOptions, Usage, Verdict
from everyrun.store import Store, encode, store_folder
from everyrun.suites import Suite

_TRANSCRIPTS_TO_WEIGH = 50


@dataclass(frozen=True, slots=True)
class Forecast:
    """What all of a run's planned trials would need and cost. What is unknown is None."""

    run: Run
    at_once: int
    connections: int
    """To database servers."""
    database_bytes: int | None
    """The templates, and the copies that are in use at once."""
    basis: str | None = None
    """The earlier run that the rest is estimated from."""
    store_bytes: int | None = None
    cost: float | None = None
    cost_at_least: float = 0.0
    """The estimate from those costs of the earlier run that are known."""
    seconds: float | None = None

    @property
    def tasks(self) -> int:
        return len({(planned.suite, planned.task) for planned in self.run.plan})

    @property
    def trials(self) -> int:
        return sum(planned.trials for planned in self.run.plan)

    def to_json(self) -> dict[str, object]:
        names = (
            "at_once",
            "connections",
            "database_bytes",
            "store_bytes",
            "cost",
            "cost_at_least",
            "seconds",
            "basis",
        )
        sizes = {"label": self.run.label, "tasks": self.tasks, "trials": {"planned": self.trials}}
        return sizes | {name: getattr(self, name) for name in names}


async def forecast_runs(requests: Sequence[RunRequest], store: str | Path | None) -> list[Forecast]:
    """A forecast for each run, as if it had all of -j to itself."""
    async with prepared_runs(requests, store) as prepared:
        return [_forecast(p.run, r.suites, store) for p, r in zip(prepared, requests, strict=True)]


def _forecast(run: Run, suites: Sequence[Suite], store: str | Path | None) -> Forecast:
    options = run.options
    at_once = min(jobs_that_fit(options, suites), sum(each.trials for each in run.plan))
    backends = [suite.environment.backend for suite in suites]
    sizes = [backend.copy_bytes for backend in backends if backend.schema]
    known = [size for size in sizes if size is not None]
    templates = 1 + (count if (count := options.processes or 1) > 1 else 0)
    disk = sum(known) * (templates + at_once) if known == sizes else None
    connections = at_once * max(backend.connections for backend in backends)
    forecast = Forecast(run, at_once, connections, disk)
    if not store_folder(store).exists():
        return forecast
    with Store(store) as opened:
        for earlier in filter(lambda each: _is_like(each, run), opened.runs()):
            graded = [v for v in opened.verdicts(earlier) if v.outcome in ("passed", "failed")]
            if {planned.suite for planned in run.plan} <= {verdict.suite for verdict in graded}:
                sample = islice(opened.trials(earlier), _TRANSCRIPTS_TO_WEIGH)
                seconds = _total(run, graded, lambda verdict: verdict.seconds)
                return replace(
                    forecast,
                    basis=earlier.id,
                    store_bytes=round(fmean(len(encode(t)) for t in sample) * forecast.trials),
                    cost=_total(run, graded, lambda verdict: _spent(verdict).cost),
                    cost_at_least=_total(run, graded, lambda v: _spent(v).cost_at_least) or 0.0,
                    seconds=seconds and seconds / at_once,
                )
    return forecast


def _spent(verdict: Verdict) -> Usage:
    return sum(verdict.usage.values(), Usage())


def _is_like(earlier: Run, run: Run) -> bool:
    def participants(options: RunOptions) -> object:
        return AgentConfig.of(options), options.env, options.user_model, options.judge_model

    return earlier.origin == "run" and participants(earlier.options) == participants(run.options)


def _total(
    run: Run, basis: Sequence[Verdict], measure: Callable[[Verdict], float | None]
) -> float | None:
    """Each task at its own mean, or at the mean of its suite's tasks if the basis lacks it."""
    amounts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for verdict in basis:
        if (amount := measure(verdict)) is None:
            return None
        amounts[verdict.suite][verdict.task].append(amount)
    means = {s: {task: fmean(a) for task, a in tasks.items()} for s, tasks in amounts.items()}
    usual = {suite: fmean(tasks.values()) for suite, tasks in means.items()}
    return sum(p.trials * means[p.suite].get(p.task, usual[p.suite]) for p in run.plan)
