"""What a release stored opens, whole, in every later one.

Each folder `format_N` was written by the first release with that format, using scripted models,
and is never edited. `expected.jsonl` is what that release printed for each run in the store.
`format_1_forks` is from the first release that also stored families, drafts, harm, model calls,
replays, forks and proofs. It holds its suite, and `proofs.jsonl` is what `diagnose` printed.
"""

import json
import shutil
from pathlib import Path

import pytest
from support.scripted import ScriptedServer
from support.suites import cli

import everyrun
from everyrun.store import Store
from everyrun.store.migrations import MIGRATIONS
from everyrun.watch import read_history

FORMATS = sorted(folder.name for folder in Path(__file__).parent.glob("format_*"))


def only(name):
    return pytest.mark.parametrize("old", [name], indirect=True)


@pytest.fixture(params=FORMATS)
def old(request, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent / request.param, tmp_path / "old")
    monkeypatch.setenv("EVERYRUN_STORE", str(folder))
    return folder


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read(path):
    return lines(path.read_text(encoding="utf-8"))


def as_known_to(then, now):
    """`now`, without the keys that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_known_to(then[key], now[key]) for key in now.keys() & then.keys()}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_known_to, then, now))
    return now


def test_the_newest_format_has_a_fixture():
    assert f"format_{len(MIGRATIONS)}" in FORMATS


def test_every_run_gives_the_same_summary_and_trials(old):
    then = read(old / "expected.jsonl")
    now = [
        {"summary": run, "trials": lines(cli("export", run["run"], "--format", "jsonl").out)}
        for run in cli("list", "--json").json["runs"]
    ]

    assert as_known_to(then, now) == then


@only("format_1")
def test_an_unfinished_run_can_be_resumed(old):
    assert everyrun.load_run().to_json()["trials"]["skipped"] == 2

    done = cli("resume", "--force", "--json")

    assert (done.status, done.json["trials"]["skipped"]) == (0, 0)


@only("format_1")
def test_originals_and_paid_for_diagnoses_are_still_there(old, tmp_path):
    runs = {each["summary"]["origin"]: each["summary"] for each in read(old / "expected.jsonl")}
    imported = everyrun.load_run(runs["import"]["run"])
    with Store() as store:
        original = store.original(imported.run, next(imported.trials()).key)

    assert json.loads(original)[1] == {"role": "assistant", "content": "Hello"}
    assert cli("report", runs["run"]["run"], "-o", tmp_path / "site").status == 0
    pages = [page.read_bytes() for page in (tmp_path / "site").rglob("*.html")]
    assert any(b"It paid the wrong person." in page for page in pages)


def test_an_export_is_read_back(old):
    then = read(old / "expected.jsonl")[-1]["summary"]

    now = cli("import", old / "export.jsonl", "--json").json

    assert as_known_to(then["by_task"], now["by_task"]) == then["by_task"]
    assert (now["pass_hat_k"], now["cost"]) == (then["pass_hat_k"], then["cost"])


@only("format_1_forks")
def test_an_export_keeps_its_families_and_harm(old):
    runs = {each["summary"]["label"]: each["summary"] for each in read(old / "expected.jsonl")}
    then = {key: runs["monday"][key] for key in ("by_family", "by_wording", "harm", "safe_hat_k")}

    now = cli("import", old / "export_with_families.jsonl", "--json").json

    assert all(then.values())
    assert as_known_to(then, now) == then


@only("format_1_forks")
def test_a_proof_and_its_forks_are_still_there(old, tmp_path):
    (then,) = read(old / "proofs.jsonl")

    diagnoses = cli("diagnose", "monday", "--json").json["diagnoses"]

    assert [as_known_to(then, each) for each in diagnoses if each["proof"]] == [then]
    for point in then["proof"]["points"]:
        assert cli("show", point["run"], "--json").json["trials"]["passed"] == point["passed"]
    assert cli("report", "monday", "replay", "fork", "gateway", "-o", tmp_path / "s").status == 0
    headline = f"Lost at step {then['proof']['step']}"
    assert any(headline in page.read_text("utf-8") for page in (tmp_path / "s").rglob("*.html"))


@only("format_1_forks")
def test_a_run_can_be_replayed_and_forked_and_is_still_a_baseline(old):
    (proved,) = read(old / "proofs.jsonl")
    suite, trial = ("--suite", old / "suite"), (proved["task"], proved["trial"])
    fork = "--step", proved["proof"]["step"], "-n", 1, "--agent", "reference"

    replay = cli("replay", "monday", *suite, "--json").json["replay"]
    forks = cli("fork", "monday", *trial, *suite, *fork, "--json").json["trials"]
    cli("run", old / "suite", "--agent", "reference", "-n", 2, "--fault", "lost_reply")
    comparison = cli("compare", "monday", "latest", "--fail-on-regression")

    assert replay["same_verdict"] == 8, "All but the draft's four, which have no verdict."
    assert replay["diverged"] == 0
    assert forks["passed"] == 1
    assert comparison.status == 0, "An upgrade must not make unchanged tasks look edited."


def test_a_history_is_read_and_added_to(old):
    then = read(old / "history" / "history.jsonl")
    assert as_known_to(then, [point.to_json() for point in read_history(old / "history")]) == then

    item = {"id": "sum", "category": "maths", "kind": "numeric", "prompt": "1+1?", "answer": "2"}
    (old / "items.jsonl").write_text(json.dumps(item))
    with ScriptedServer(lambda body: "2") as server:
        models = f"models: [{{model: '{server.model}', name: scripted}}]"
        (old / "watch.yaml").write_text(f"{models}\ntracks: {{capability: items.jsonl}}\nsite: s")
        assert cli("watch", old / "watch.yaml").status == 0

    *earlier, added = read(old / "history" / "history.jsonl")
    assert earlier == then
    # Otherwise an upgrade would start every user's baseline afresh.
    assert added["results"][0]["items"] == then[0]["results"][0]["items"]
