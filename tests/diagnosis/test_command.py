import json

import pytest
from diagnosis.conversations import call, long_talk, refused_refund, save, says, talk, user
from support.suites import cli

from everyrun.diagnosis import diagnose
from everyrun.records import Trial


@pytest.fixture
def runs(tmp_path):
    """Of two failures one shows, and of two passes one looks like a failure."""
    return save(
        tmp_path / "runs.jsonl",
        refused_refund(task="a"),
        long_talk(5, task="b"),
        refused_refund(task="c", outcome="passed"),
        long_talk(1, task="d", outcome="passed"),
        refused_refund(task="e", outcome="errored"),
    )


def test_failed_trials_are_diagnosed_and_all_adds_the_passed(runs):
    document = cli("diagnose", runs, "--json").json
    assert document["model_calls"] == 0
    assert [(d["task"], d["trial"], d["flagged"]) for d in document["diagnoses"]] == [
        ("a", 0, True),
        ("b", 0, False),
    ]
    assert document["diagnoses"][0]["digest"]["kept"][0] == {"step": 1, "start": 0, "end": 18}
    assert [each.task for each in diagnose(runs, all=True).diagnoses] == list("abcd")
    assert "2 failures, 2 causes" in cli("diagnose", runs).out


def test_diagnosing_a_file_leaves_latest_alone(runs, tmp_path):
    imported = cli("import", runs, "--json").json["run"]
    assert cli("diagnose", save(tmp_path / "other.jsonl", long_talk(1))).status == 0
    assert cli("diagnose", "latest", "--json").json["source"] == imported


def test_a_budget_can_be_given_in_tokens(runs):
    document = cli("diagnose", runs, "--budget-tokens", 400, "--json").json
    assert 600 < len(document["diagnoses"][1]["digest"]["text"]) <= document["budget"] == 1200


def test_a_bad_record_is_reported_and_the_rest_are_diagnosed(runs):
    runs.write_text(runs.read_text() + "{broken\n")
    output = cli("diagnose", runs, "--json")
    assert (output.status, len(output.json["diagnoses"])) == (3, 2)
    assert "runs.jsonl:6" in output.err


def test_a_trial_with_no_steps_has_no_suspect(tmp_path):
    trace = save(tmp_path / "t.jsonl", Trial(suite="s", task="t", outcome="failed"))
    assert diagnose(trace).diagnoses[0].suspects == []
    assert "1 failure" in cli("diagnose", trace).out


def test_a_key_in_an_error_is_not_printed(tmp_path):
    key = "sk-" + "a1" * 16
    trial = talk(user("Go."), call("pay", f"Error: {key} is refused"), says("Sorry."))
    out = cli("diagnose", save(tmp_path / "t.jsonl", trial), "--json").out
    assert "[masked] is refused" in out
    assert key not in out


def test_trace_text_stays_text_on_the_screen(tmp_path):
    trial = talk(user("Go."), call("pay", "Error: \x1b[2J[red]no[/red]"), says("Sorry."))
    out = cli("diagnose", save(tmp_path / "t.jsonl", trial)).out
    assert "\\x1b[2J[red]no[/red]" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mask", "("], "--mask: '(' is not a regular expression"),
        (["--mask", "a*"], "matches empty text"),
        (["--max-cost", "0"], "not an amount above 0"),
        (["--compare-full"], "it needs --model"),
        (["--profile", "none.yaml"], "there is no file none.yaml"),
        (["--labels", "inline"], "it holds no labels"),
        (["--model", "nobody/x"], "nobody"),
    ],
)
def test_bad_input_says_what_is_wrong(runs, flags, message):
    output = cli("diagnose", runs, *flags)
    assert output.status == 2
    assert message in output.err


def test_each_score_has_its_own_denominator_and_baselines(runs, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("Task;Step;Other steps;Category\na;3;5;Invalid Invocation\nb;11;;\nz;1;;\n")
    output = cli("diagnose", runs, "--all", "--labels", labels, "--json")
    scores = output.json["scores"]
    assert {name: (s["count"], s["n"]) for name, s in scores.items() if isinstance(s, dict)} == {
        "detection": (1, 2),
        "false_alarms": (1, 2),
        "root_cause_exact": (1, 2),
        "root_cause_within_1": (1, 2),
        "root_cause_within_3": (2, 2),
        "regions": (2, 2),
        "regions_exact": (2, 2),
        "category": (1, 1),
        "evidence_kept": (2, 2),
    }
    assert scores["guesses"] == 2
    assert scores["detection"]["low"] == pytest.approx(1 - 0.975**0.5)
    assert scores["root_cause_exact"]["baselines"] == pytest.approx(
        {"random_step": (1 / 5 + 1 / 13) / 2, "best_fixed_step": 0.5, "last_step": 0}
    )
    assert "1 of the labels" in output.err


def test_false_alarms_are_unknown_without_all(runs, tmp_path):
    labels = tmp_path / "labels.json"
    failures = [{"failure_id": 1, "step_number": 5}, {"failure_id": 2, "step_number": 3}]
    entry = {"trajectory_id": "a", "failures": failures, "root_cause": {"failure_id": 2}}
    labels.write_text(json.dumps([entry]))
    rates = diagnose(runs, labels=labels).scores.rates
    assert rates["root_cause_exact"].count == 1
    assert rates["false_alarms"].figure.value is None
    assert "Add --all" in cli("diagnose", runs, "--labels", labels).out


def test_inline_labels_are_scored_and_never_shown_to_the_detector(tmp_path):
    trials = [refused_refund(task=f"t{n}", metadata={"label": {"step": n}}) for n in (1, 3)]
    result = diagnose(save(tmp_path / "t.jsonl", *trials), labels="inline")
    assert result.scores.rates["root_cause_exact"].count == 1
    assert result.diagnoses[0].suspects == result.diagnoses[1].suspects


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,step\na,0\n", 'labels:2: "0" is not a step number'),
        ("task,step\na,6\n", "past the 5 steps"),
        ("task,step\na,\n", '"step" is missing'),
        ("task,step\na,1\na,2\n", "labels:3: its trial is labelled at"),
        ("task,step\nc,1\n", "Are these the labels of this run?"),
        ("task,step,category\na,1,System Failur\n", 'Did you mean "System Failure"?'),
        ('[{"trajectory_id": "a"}]', "entry 1: an AgentRx label needs"),
        ('[{"trajectory_id": ', "this is not JSON"),
    ],
)
def test_bad_labels_are_refused(runs, tmp_path, text, message):
    (tmp_path / "labels").write_text(text)
    output = cli("diagnose", runs, "--labels", tmp_path / "labels")
    assert output.status == 2
    assert message in output.err
