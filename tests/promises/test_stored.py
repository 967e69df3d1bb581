"""What a release stored opens, whole, in every later one.

Each folder `format_N` was written by the first release with that format, using scripted models,
and is never edited. `expected.jsonl` is what that release printed for each run in the store.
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

FORMATS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def old(request, tmp_path, monkeypatch):
    folder = shutil.copytree(request.param, tmp_path / "old")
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
    assert f"format_{len(MIGRATIONS)}" in [folder.name for folder in FORMATS]


def test_every_run_gives_the_same_summary_and_trials(old):
    then = read(old / "expected.jsonl")
    now = [
        {"summary": run, "trials": lines(cli("export", run["run"], "--format", "jsonl").out)}
        for run in cli("list", "--json").json["runs"]
    ]

    assert as_known_to(then, now) == then


def test_an_unfinished_run_can_be_resumed(old):
    assert everyrun.load_run().to_json()["trials"]["skipped"] == 2

    done = cli("resume", "--force", "--json")

    assert (done.status, done.json["trials"]["skipped"]) == (0, 0)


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
