"""The results database."""

import json
import sqlite3
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from everyrun.records import (
    Change,
    Check,
    Diff,
    InputError,
    Planned,
    Run,
    RunOptions,
    Step,
    StopRun,
    ToolCall,
    Trial,
    Usage,
    to_cell,
)
from everyrun.store import Store, encode, migrations

KEY = "sk-live-4f9a8b7c6d5e"


def new_run(store, task="t", **fields):
    run = Run(plan=[Planned("s", task, 1)], **fields)
    store.add_run(run)
    return run


def trial(number=0, outcome="passed", task="t", **fields):
    return Trial(suite="s", task=task, number=number, outcome=outcome, **fields)


def stored(store, saved):
    run = new_run(store, saved.task)
    store.save(run, saved)
    (found,) = store.trials(store.find(run.id))
    return found


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as opened:
        yield opened


def test_a_trial_comes_back_as_it_was_saved(store):
    cells = [None, 1, 1.5, "é\0", b"\xff", float("inf"), 2**63 - 1, 10**30]
    change = Change("t", None, {f"c{i}": to_cell(cell) for i, cell in enumerate(cells)}, {"c1": 1})
    saved = trial(
        steps=[Step("assistant", "Hi", [ToolCall("f", {"a": [1]}, "c1")], changes=[change])],
        changes=[change],
        checks=[Check("changes", False, "no", [Diff("t", {"c1": 1}, "c2", 1, 1.5)], "wrong_value")],
        usage={"agent": Usage.unknown(2)},
    )
    assert stored(store, saved) == saved


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("argument", "kept"),
    [
        pytest.param("half \ud83d", "half \ufffd", id="lone surrogate"),
        pytest.param(10**30, 10**30, id="huge"),
        pytest.param(16**5000, "0x1" + "0" * 5000, id="too long to print"),
        pytest.param(float("nan"), None, id="nan"),
        pytest.param([float("inf"), 10**30], [None, 10**30], id="infinite and huge"),
        pytest.param({1: {2}, (3,): 4}, {"1": [2], "(3,)": 4}, id="not json"),
    ],
)
def test_whatever_an_agent_sends_is_stored_as_strict_json(store, argument, kept):
    saved = trial(steps=[Step("assistant", tool_calls=[ToolCall("f", {"x": argument})])])
    assert stored(store, saved).steps[0].tool_calls[0].arguments == {"x": kept}
    json.loads(encode(saved), parse_constant=pytest.fail)


def test_arguments_nested_without_end_and_a_broken_task_id_cost_no_trial(store):
    step = Step("assistant", tool_calls=[ToolCall("f", {"x": nested(2000)})])
    assert stored(store, trial(task="a\udc80", steps=[step])).task == "a\ufffd"


@pytest.mark.parametrize("first", ["passed", "failed", "unscored"])
def test_a_graded_trial_is_never_overwritten(store, first):
    run = new_run(store)
    store.save(run, trial(outcome=first))
    with pytest.raises(StopRun, match="already in run"):
        store.save(run, trial(problem="a second try"))
    assert list(store.trials(run)) == [trial(outcome=first)]


def test_an_errored_trial_is_replaced_and_is_kept_with_its_cost(store):
    run = new_run(store)
    store.save(run, first := trial(outcome="errored", usage={"agent": Usage(1, cost=0.25)}))
    store.save(run, trial())
    assert list(store.trials(run)) == [trial(restarts=1, attempts=[first])]
    assert store.find(run.id).discarded_usage["agent"].cost == 0.25


def test_an_import_is_saved_whole_or_not_at_all(store):
    with pytest.raises(StopRun):
        store.add_run(Run(), [trial(0), trial(1), trial(0)])
    assert store.runs() == []


def test_a_run_is_found_by_a_prefix_and_latest_skips_watch(store):
    run = new_run(store)
    with pytest.raises(InputError, match="no run"):
        store.find("")
    new_run(store, origin="watch")
    assert store.find("latest") == store.find(run.id[:7]) == run
    for reference in ("%", "zz", "\udc80"):
        with pytest.raises(InputError, match="everyrun list"):
            store.find(reference)


def test_an_ambiguous_prefix_is_refused(store):
    firsts = [new_run(store).id[0] for _ in range(17)]
    with pytest.raises(InputError, match="Type more"):
        store.find(max(firsts, key=firsts.count))


WRITER = """
import sys
import tracemalloc
from everyrun.records import Run, Trial
from everyrun.store import Store
print(flush=True)
sys.stdin.read()
with Store(sys.argv[1]) as store:
    store.add_run(run := Run())
    for number in range(50):
        store.save(run, Trial(suite="s", task="t", number=number))
"""


def test_two_processes_can_create_and_fill_one_store_at_once(tmp_path):
    argv, pipe = [sys.executable, "-c", WRITER, tmp_path / "new"], subprocess.PIPE
    with (
        subprocess.Popen(argv, stdin=pipe, stdout=pipe) as one,
        subprocess.Popen(argv, stdin=pipe, stdout=pipe) as two,
    ):
        for stream in (one.stdout, two.stdout):
            stream.readline()
        one.stdin.close()
        two.stdin.close()
    assert one.returncode == two.returncode == 0
    with Store(tmp_path / "new") as store:
        assert [len(list(store.verdicts(run))) for run in store.runs()] == [50, 50]


def test_threads_can_share_a_store(store):
    run = new_run(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store.save(run, trial(number)), range(100)))
    assert len(list(store.verdicts(run))) == 100


def test_a_reader_that_is_midway_can_still_write_after_another_has(store, tmp_path):
    store.add_run(run := Run(), map(trial, range(5)))
    next(reading := store.verdicts(run))
    with Store(tmp_path) as other:
        other.save(run, trial(5))
    store.save(run, trial(6))
    assert len(list(reading)) == 4


@pytest.mark.slow
def test_only_one_holder_can_play_a_run(store):
    run = new_run(store)
    with store.claim(run), pytest.raises(InputError, match="another process"), store.claim(run):
        pass


def test_a_migration_runs_once_and_whole_or_not_at_all(store, tmp_path, monkeypatch):
    def add_notes(db):
        db.execute("CREATE TABLE notes (text)")

    run, released = new_run(store), migrations.MIGRATIONS
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, add_notes, add_notes])
    with pytest.raises(InputError, match="already exists"):
        Store(tmp_path)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, add_notes])
    for _ in range(2):
        with Store(tmp_path) as migrated:
            assert migrated.runs() == [run]
    monkeypatch.undo()
    with pytest.raises(InputError, match=rf"format {len(released) + 1}, .* Upgrade everyrun"):
        Store(tmp_path)


@pytest.mark.parametrize("script", ["CREATE TABLE runs (mine)", "PRAGMA user_version = 1", None])
def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path, script):
    path = tmp_path / "results.db"
    sql(path, script) if script else path.write_text("not a database\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"results\.db: .*--store"):
        Store(tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("damage", ["pages", "record"])
def test_a_damaged_store_gets_a_message(tmp_path, damage):
    with Store(tmp_path) as store:
        new_run(store)
    if damage == "pages":
        store.path.write_bytes(
            store.path.read_bytes()[:4096].ljust(store.path.stat().st_size, b"?")
        )
    else:
        sql(store.path, "UPDATE runs SET record = substr(record, 1, 20)")
    with pytest.raises(InputError, match=r"results\.db: .*damaged"), Store(tmp_path) as store:
        store.runs()


def test_reading_creates_no_store(tmp_path):
    with pytest.raises(InputError, match="no runs"):
        Store(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()


def test_no_key_reaches_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    change = Change("t", None, {"note": KEY})
    leaky = trial(
        problem=f"401 for {KEY}",
        error="cannot reach postgresql://app:hunter2@db/app",
        steps=[Step("assistant", KEY, [ToolCall("f", {KEY: KEY})], raw={"id": KEY})],
        changes=[change],
    )
    with Store(tmp_path) as store:
        run = Run(options=RunOptions(agent="https://agent.test/?key=abcdefgh12"))
        store.add_run(run, [leaky], {leaky.key: KEY.encode() + b" \xff"})
        store.save(run, replace(leaky, number=1))
        store.save_analysis("k", {"evidence": KEY})
        assert store.original(run, leaky.key) == b"[redacted] \xff"
        on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"401 for [redacted]" in on_disk
    for secret in (KEY, "hunter2", "abcdefgh12"):
        assert secret.encode() not in on_disk


def test_rows_that_only_look_like_credentials_are_stored_exactly(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
    row = {"link": "https://shop.test/track?key=ab12cd34ef", "visa": "not-needed"}
    change = Change("t", None, row)
    step = Step("assistant", tool_calls=[ToolCall("f", row)], changes=[change])
    with Store(tmp_path) as store:
        assert stored(store, saved := trial(steps=[step], changes=[change])) == saved


def test_a_large_run_is_read_without_holding_it_in_memory(store):
    steps = [Step("user", "x" * 10_000)]
    run = Run(plan=[Planned("s", "t", 300)])
    store.add_run(run, (trial(n, "failed", problem="y" * 10_000, steps=steps) for n in range(300)))
    for read in (store.verdicts, store.trials):
        next(read(run))
        tracemalloc.start()
        count = sum(1 for _ in read(run))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert count == 300
        assert peak < 1_000_000


@pytest.mark.parametrize("depth", [190, 230])
def test_deeply_nested_arguments_are_read_back(store, depth):
    call = ToolCall("f", {"deep": json.loads("[" * depth + "]" * depth)})
    saved = trial(steps=[Step("assistant", tool_calls=[call])])
    assert stored(store, saved) == saved
