"""Runs and labels that other people published."""

import json

import pytest
from support.published import DATA, needs_published

from everyrun.diagnosis import diagnose

pytestmark = needs_published

AGENTRX = {"tau_runs.json": "tau_labels.json", "magentic": "magentic_labels.json"}


def totals(budget):
    results = [
        diagnose(DATA / "agentrx" / runs, labels=DATA / "agentrx" / labels, budget=budget, all=True)
        for runs, labels in AGENTRX.items()
    ]
    return {
        name: sum(r.scores.rates[name].count for r in results)
        / sum(r.scores.rates[name].total for r in results)
        for name in results[0].scores.rates
    }


@pytest.mark.slow
def test_signals_and_digests_meet_their_targets_on_agentrx():
    rates = totals(50_000)
    assert rates["evidence_kept"] == 1
    assert totals(12_000)["evidence_kept"] >= 0.9
    assert rates["root_cause_within_3"] >= 0.55
    assert rates["detection"] >= 0.6
    assert rates["false_alarms"] <= 0.2


@pytest.mark.slow
def test_the_first_wrong_write_is_named_in_the_airline_log():
    folder = DATA / "tau-bench"
    scores = diagnose(
        folder / "gpt-4o-airline.json", labels=folder / "first-wrong-write.csv"
    ).scores
    assert scores.rates["root_cause_exact"].count >= 70


@pytest.mark.slow
def test_rewards_and_answers_do_not_change_a_blind_diagnosis(tmp_path):
    original = DATA / "agentrx" / "tau_runs.json"
    runs = [
        run | {"reward": 1 - run["reward"], "info": {}} for run in json.loads(original.read_bytes())
    ]
    (tmp_path / "flipped.json").write_text(json.dumps(runs))
    first, second = (
        [(each.flagged, each.suspects, each.digest) for each in diagnose(path, all=True).diagnoses]
        for path in (original, tmp_path / "flipped.json")
    )
    assert first == second


def test_who_and_when_is_scored_by_its_own_labels():
    folder = DATA / "who-and-when"
    inline, named = (diagnose(folder, labels=labels).scores for labels in ("inline", folder))
    assert inline == named
    assert inline.rates["root_cause_exact"].total == 11


def test_every_format_can_be_diagnosed():
    result = diagnose(DATA / "traces", all=True, budget=2000)
    assert len(result.diagnoses) == result.trials.total() - result.trials["errored"] > 20
    assert all(each.suspects and len(each.digest.text) <= 2000 for each in result.diagnoses)
