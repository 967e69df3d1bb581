from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from jinja2 import Environment, FileSystemBytecodeCache

from everyrun.engine import Result
from everyrun.records import (
    BASE,
    Change,
    Check,
    Diff,
    Mark,
    Planned,
    Run,
    RunOptions,
    Step,
    ToolCall,
    Trial,
    Usage,
)
from everyrun.report.site import LiveSite, serve_site
from everyrun.stats import (
    Agreement,
    Drift,
    HistoryEntry,
    ItemScore,
    Kappa,
    Measurement,
    Miss,
    proportion,
)
from everyrun.stats.judging import PairLabel, Votes, score_judge
from everyrun.store import Store, store_folder

OUTCOMES = {"P": "passed", "F": "failed", "E": "errored", "U": "unscored"}


class Samples:
    """Stored runs and histories. `extra` is added to every text that a user or a model writes."""

    def __init__(self, folder):
        self.folder = folder

    def trial(self, task, number, letter, extra="", variant=BASE, cost=0.01):
        trial = Trial(
            suite=f"bank{extra}", task=task, number=number, variant=variant, seconds=2.0,
            outcome=OUTCOMES[letter], usage={"agent": Usage(3, 900, 100, cost=cost)},
        )  # fmt: skip
        if letter == "E":
            trial.problem = trial.error = f"the provider is down{extra}"
            return trial
        table, column, cents = f"payments{extra}", f"cents{extra}", 2500 if letter == "P" else 2517
        call = ToolCall(f"pay{extra}", {column: cents, "memo": f"rent{extra}"}, id="1")
        trial.ended = "done"
        trial.changes = [Change(table, None, {column: cents, "memo": f"rent{extra}"})]
        trial.marks = [Mark("note", f"a remark{extra}", 2)]
        trial.steps = [
            Step("system", f"Pay what the customer asks.{extra}"),
            Step("user", f"Pay Ben 25.00.{extra}"),
            Step("assistant", tool_calls=[call], reasoning=f"Easy.{extra}", name=extra or None),
            Step("tool", f"paid{extra}", name=call.name, call_id="1", changes=trial.changes),
            Step("assistant", f"I paid 25.00.{extra}"),
        ]
        if letter == "P":
            trial.checks = [Check("changes", True), Check(f"says{extra}", True, extra)]
        elif letter == "F":
            diff = Diff(table, {}, column, 2500, cents)
            trial.checks = [Check("changes", False, str(diff), [diff], "wrong_value")]
            trial.failure_kind, trial.silent, trial.problem = "wrong_value", True, str(diff)
        return trial

    def run(self, tasks, extra="", *, variants=(BASE,), cost=0.01, options=None, **fields):
        """`tasks` is {"pay": "PFE."}: passed, failed, errored, and not played. U is unscored."""
        plan = [
            Planned(f"bank{extra}", task, len(letters), variant)
            for task, letters in tasks.items()
            for variant in variants
        ]
        options = RunOptions(model=f"compat/small{extra}").but(**options or {})
        trials = [
            self.trial(each.task, number, letter, extra, each.variant, cost)
            for each in plan
            for number, letter in enumerate(tasks[each.task])
            if letter != "."
        ]
        return self.store(Run(options=options, plan=plan, **fields), trials)

    def store(self, run, trials):
        with Store(self.folder) as store:
            store.add_run(run, trials)
        return Result(run, self.folder)

    def history(self, extra="", demo=False):
        """Four nights of two models: the second night is a gap, and the last a drift."""
        item, models = f"sum{extra}", (f"small{extra}", "large")
        labels = {"1": PairLabel("a", "a"), "2": PairLabel("b", "a")}
        votes = {"1": Votes("a", "a"), "2": Votes("a", "b")}

        def measured(night, track, model):
            if night == 2:
                return Measurement(track=track, model=model, gap=f"The quota is spent.{extra}")
            fell = (night, track, model) == (4, "injection", models[0])
            drift = Drift(
                paired=True, changed=[item], worse=[item], difference=-0.3, p_value=0.001,
                paired_reason=f"It fell.{extra}",
            )  # fmt: skip
            return Measurement(
                track=track,
                model=model,
                score=proportion(12 if fell else 18, 20),
                drift=drift if fell else Drift(),
                by_category={f"role_play{extra}": proportion(3, 4)},
                judge=score_judge(model, labels, votes) if track == "judge" else None,
                items={item: ItemScore("d", int(not fell), 1)},
                notes=[extra] if extra else [],
                versions=[model],
                misses=[Miss(item, f"Add these.{extra}", f"A private reply.{extra}", "wrong")],
            )

        tracks = ("injection", "judge", f"suite:bank{extra}")
        return [
            HistoryEntry(
                created_at=f"2026-03-0{night}T02:00:00+00:00",
                results=[measured(night, track, model) for track in tracks for model in models],
                agreement=Agreement([Kappa(*models, 0.625, 4)], 0.6),
                demo=demo,
            )
            for night in (1, 2, 3, 4)
        ]


@pytest.fixture(autouse=True)
def templates_compiled_once(tmp_path_factory, monkeypatch):
    """Each store gets a renderer of its own, and compiling is most of the work for a small site."""
    folder = tmp_path_factory.getbasetemp() / "templates"
    folder.mkdir(exist_ok=True)
    cached = partial(Environment, bytecode_cache=FileSystemBytecodeCache(str(folder)))
    monkeypatch.setattr("everyrun.report.site.rendering.Environment", cached)


@pytest.fixture
def samples():
    return Samples(store_folder())


@pytest.fixture
def served(samples):
    """The address of a server of the test's store."""
    serving = serve_site(LiveSite(samples.folder))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving) as url:
        yield url
