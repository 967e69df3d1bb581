import json
from dataclasses import fields, replace
from pathlib import Path

from traces.samples import lines

from everyrun.records import (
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
from everyrun.stats import summarize
from everyrun.traces import export_lines, read_traces, trial_json

CHANGE = Change("orders", {"id": 7, "paid": 1.5}, None, {"id": 7})
ODD = "half \ud83d of an emoji, \\ and \u2028"
TRIAL = Trial(
    suite="shop",
    task="refund",
    number=2,
    outcome="failed",
    failure_kind="wrong_value",
    silent=True,
    ended="done",
    problem=ODD,
    marks=[Mark("made_up", "An id.", 1)],
    usage={"agent": Usage(1, 10, 2, cost=None)},
    seconds=1.25,
    steps=[
        Step("assistant", ODD, [ToolCall("refund", {"n": 2**70, ODD: None}, "c1")], reasoning="."),
        Step("tool", "done", name="refund", call_id="c1", changes=[CHANGE], fault="lost_reply"),
    ],
    changes=[CHANGE],
    checks=[Check("changes", False, diffs=[Diff("orders", {"id": 7}, "paid", 1, 2)])],
    calls_observed=False,
    metadata={"big": -(2**70)},
)
TRIALS = [
    TRIAL,
    Trial(suite="shop", task="refund", outcome="passed", harmful=False, usage=TRIAL.usage),
]
RUN = Run(
    id="r1",
    scripted=True,
    directory="/somewhere",
    options=RunOptions(suites=("shop",), agent="flaky", trials=4, stop_early=True),
    plan=[Planned("shop", "refund", 4, digest="d"), Planned("shop", "never-played", 4)],
)
EXPORTED = b"".join(export_lines(RUN, TRIALS))


def test_an_export_reads_back_as_equal_trials_with_the_same_statistics(read):
    imported = read(EXPORTED)
    assert (imported.trials, imported.problems) == (TRIALS, [])
    assert (imported.run.plan, imported.run.options) == (RUN.plan, RUN.options)
    assert (imported.run.id, imported.run.origin, imported.run.scripted) == ("", "import", True)
    assert replace(summarize(imported.run, imported.trials), run=RUN) == summarize(RUN, TRIALS)


def test_every_line_names_the_run_and_only_the_first_describes_it():
    first, second = map(json.loads, EXPORTED.decode().split("\n")[:-1])
    assert (second["run"], second["scripted"], "run_info" in second) == ("r1", True, False)
    local = {"directory", "masks", "inputs"}
    assert set(first["run_info"]) == {field.name for field in fields(Run)} - local


def test_a_trial_has_every_field_but_the_providers_raw_message():
    plain = trial_json(replace(TRIAL, steps=[Step("user", "hi", raw={"signature": "s"})]))
    names = {field.name for field in fields(Trial)}
    assert set(plain) == names - {"number", "masks", "tools"} | {"trial"}
    assert set(plain["steps"][0]) == {f.name for f in fields(Step)} - {"raw"} | {"step", "body"}
    assert (plain["trial"], plain["steps"][0]["step"]) == (2, 1)


def test_a_number_that_json_lacks_is_written_as_null():
    (line,) = export_lines(RUN, [replace(TRIAL, metadata={"score": float("inf")})])
    assert json.loads(line)["metadata"] == {"score": None}


def test_two_exports_add_up_and_keep_their_missing_trials(save):
    imported = read_traces([save(EXPORTED, "a.jsonl"), save(EXPORTED, "b.jsonl")])
    assert [trial.number for trial in imported.trials] == [2, 0, 6, 4]
    assert [planned.trials for planned in imported.run.plan] == [8, 8]
    assert imported.run.options.stop_early


def test_a_line_needs_only_the_documented_keys_and_may_have_others(read):
    steps = [
        {"step": 1, "role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]},
        {"step": 2, "role": "tool", "changes": [{"table": "t", "before": {}, "after": {}}]},
    ]
    line = {"suite": "s", "task": "t", "trial": 0, "outcome": "failed", "steps": steps, "new": 1}
    imported = read(lines(line, line | {"trial": 1, "outcome": "great"}))
    (trial,) = imported.trials
    assert (trial.steps[0].body, trial.steps[1].changes) == ("f({})", [Change("t", {}, {})])
    assert trial.usage["agent"].cost is None
    assert 'trace.json:2: "outcome": Input should be' in imported.problems[0]


def test_the_line_in_the_docs_is_a_failed_trial(trial_of):
    page = (Path(__file__).parents[2] / "docs/reference/traces.md").read_text()

    trial = trial_of(page.partition("```json\n")[2].partition("```")[0])

    assert (trial.key, trial.outcome) == (("shop", "refund", "base", 0), "failed")
