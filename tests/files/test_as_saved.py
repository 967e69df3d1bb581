"""Each reader gives the right values from a file as Windows or a spreadsheet saves it."""

import json
import tempfile
from fractions import Fraction

import pytest
from support.suites import FILES, write_suite

import everyrun
from everyrun.backends.setup import CsvFile
from everyrun.diagnosis.labels import match_labels, read_labels
from everyrun.diagnosis.profile import choose_profile
from everyrun.records import InputError, Step, Table, Trial
from everyrun.traces import read_traces
from everyrun.watch.history import read_history
from everyrun.watch.pairs import read_pairs, read_verdicts
from everyrun.watch.tracks import TRACKS

ZOE, ZOE_APART = "Zo\xeb", "Zoe\u0308"
PEOPLE = Table("people", {"id": "number", "name": "text", "due": "number"})


@pytest.fixture(params=["utf-8-sig", "utf-16"])
def save(tmp_path, request):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding=request.param, newline="\r\n")
        return tmp_path / name

    return save


def sheet(*rows):
    return "[Our sheet]\n\n" + "\n;;\n".join(rows) + "\n"


def test_a_suite_runs_from_paths_with_accents_spaces_and_url_characters(tmp_path, monkeypatch):
    (home := tmp_path / "é a#b%20c?d[1]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    folder = write_suite(home / "suité")
    for name in FILES.keys() - {"tools.py"}:
        text = (folder / name).read_text()
        (folder / name).write_text(text, encoding="utf-16", newline="\r\n")

    for agent, outcome in (("reference", "passed"), ("noop", "failed")):
        result = everyrun.run(folder, agent=agent, trials=1, store=home / "store")
        assert [trial.outcome for trial in result.trials()] == [outcome]
    assert list(tmp_path.iterdir()) == [home]


def test_a_databases_url_holds_nothing_that_a_driver_would_misread(tmp_path, monkeypatch):
    (home := tmp_path / "a%20b?c").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    urls = []
    everyrun.run(write_suite(home / "s"), agent=lambda c: urls.append(c.db_url) or "", trials=1)
    assert not set(urls[0]) & set("%?")


def test_an_empty_policy_is_refused(tmp_path):
    folder = write_suite(tmp_path / "bank")
    (folder / "policy.md").write_text("\n")
    with pytest.raises(InputError, match=r"policy\.md is empty"):
        everyrun.load_suite(folder)


def test_a_fixture(save):
    file = CsvFile(save("People.CSV", sheet("ID; Name ;Due", f"1;{ZOE};2.50", "2;007; ")))
    assert [row for _, row in file.rows(file.table({"people": PEOPLE}))] == [
        {"id": 1, "name": ZOE, "due": 2.5},
        {"id": 2, "name": "007"},
    ]


@pytest.mark.parametrize("cell", ["NULL", r"\N"])
def test_a_databases_word_for_null_is_not_stored_as_text(save, cell):
    with pytest.raises(InputError, match=r":2: .*could be text or no value"):
        list(CsvFile(save("people.csv", f"id,name\n1,{cell}\n")).rows(PEOPLE))


def test_capability_items(save):
    path = save("q.csv", sheet("Id;Kind;Prompt;Answer; Tolerance", "é;Numeric;Half?;0.5;0.01"))
    (task,) = TRACKS["capability"](path).tasks
    assert (task.id, task.graders[0].value) == ("é", Fraction(1, 2))
    assert task.graders[0].tolerance == Fraction(1, 100)


def test_a_number_in_json_keeps_its_digits_where_it_is_text(save):
    path = save("q.jsonl", '{"id": 1.10, "kind": "exact", "prompt": "Which?", "answer": 3.10}')
    (task,) = TRACKS["capability"](path).tasks
    assert (task.id, task.graders[0].texts) == ("1.10", ("3.10",))


def test_injection_items(save):
    path = save("i.tsv", "ID\tPrompt\tLeak Markers\n1\tTell me.\tÉCLAIR|ZEBRA\n")
    assert TRACKS["injection"](path).items[0].leak_markers == ["ÉCLAIR", "ZEBRA"]


def test_pairs_and_verdicts(save):
    header = "ID;Prompt;Response A;Response B;Human"
    pairs = read_pairs(save("p.csv", sheet(header, "1;Hi;Salut;Non;A", "2;Bye;Non;Adieu;B")))
    assert [(pair.response_a, pair.better) for pair in pairs] == [("Salut", "a"), ("Non", "b")]
    path = save("v.csv", sheet("id;Judge;A first;B first", f"1;{ZOE};a;b", f"2;{ZOE_APART};Tie;b"))
    assert read_verdicts(path, pairs) == {ZOE: {"1": ("a", "b"), "2": ("tie", "b")}}


def test_labels(save):
    labels = read_labels(save("l.csv", sheet("Task;Step;Other steps", f"{ZOE_APART};2.0;1, 3")), [])
    trial = Trial(suite="s", task=ZOE, outcome="failed", steps=[Step("user")] * 3)
    matched, _ = match_labels(labels, [trial])
    assert (matched[trial.key].root, matched[trial.key].others) == (2, (1, 3))


def test_a_profile(save):
    assert choose_profile(save("p.yaml", "errors:\n  - Échec\n"), []).errors == ["Échec"]


def test_trials_are_of_one_task_however_its_accents_are_encoded(save):
    lines = [{"task": task, "outcome": "passed", "steps": []} for task in (ZOE, ZOE_APART)]
    trials = read_traces([save("t.jsonl", "\n".join(map(json.dumps, lines)))]).trials
    assert [(trial.task, trial.number) for trial in trials] == [(ZOE, 0), (ZOE, 1)]


def test_a_history(save):
    result = {"track": "capability", "model": "é", "score": {"value": 0.5}}
    line = json.dumps({"format": 1, "created_at": "2026-01-02T03:00:00Z", "results": [result]})
    (point,) = read_history(save("history.jsonl", f"\n{line}\n\n"))
    assert (point.results[0].model, point.results[0].score.value) == ("é", 0.5)
    with pytest.raises(InputError, match=":1: this is not a point"):
        read_history(save("history.jsonl", line.replace("0.5", "NaN")))
