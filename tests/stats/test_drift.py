from dataclasses import replace

import numpy as np
import pytest

from everyrun.stats import HistoryEntry, ItemScore, Measurement
from everyrun.stats.drift import detect_drift, paired_rule

RATES = np.array([0.995] * 38 + [0.6] * 6 + [0.02] * 6)


def night(broken=0, size=50, digest="", **fields):
    items = {f"q{n}": ItemScore(digest, int(n >= broken), 1) for n in range(size)}
    return Measurement(track="capability", model="m", items=items, **fields)


def watched(*nights):
    series = []
    for each in nights:
        series.append(replace(each, drift=detect_drift(each, series)))
    return [each.drift for each in series]


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "least", "most"), [(0, 0, 0.025), (5, 0.7, 1), (8, 0.95, 1)])
def test_it_is_quiet_on_noise_and_finds_a_real_break(broken, least, most):
    random = np.random.default_rng(broken)

    def simulated(rates):
        passed = enumerate((random.random(50) < rates).tolist())
        return replace(night(size=0), items={str(n): ItemScore("", p, 1) for n, p in passed})

    after = np.where(np.arange(50) < broken, 0, RATES)
    fired = [
        paired_rule(simulated(after), [simulated(RATES) for _ in range(7)]).paired
        for _ in range(600)
    ]
    assert least <= np.mean(fired) <= most


def test_one_break_is_one_alarm_and_so_is_its_repair():
    drifts = watched(*[night()] * 9, *[night(8)] * 9, *[night()] * 3)
    assert [n for n, drift in enumerate(drifts) if drift.paired] == [9, 18]
    assert [drift.baseline_runs for drift in drifts[8:12]] == [7, 7, 1, 2]
    assert drifts[9].changed == drifts[9].worse == [f"q{n}" for n in range(8)]
    assert (drifts[18].changed, drifts[18].worse) == (drifts[9].changed, [])
    assert "16.0 points below the 7 runs before" in drifts[9].paired_reason


def test_a_gap_is_never_drift_and_never_in_the_baseline():
    gap = night(size=0, gap="An outage.")
    drifts = watched(night(), night(), gap, night())
    assert not any(drift.paired or drift.interval_rule for drift in drifts)
    assert drifts[2].p_value is None
    assert drifts[3].baseline_runs == 2


@pytest.mark.parametrize(
    ("change", "reason"), [({"digest": "new"}, "new or edited"), ({"settings": "hot"}, "settings")]
)
def test_other_items_or_settings_are_not_compared(change, reason):
    drift = watched(night(), night(), night(40, **change))[-1]
    assert (drift.paired, drift.interval_rule, drift.compared) == (False, False, 0)
    assert reason in drift.paired_reason


def test_new_items_that_fail_are_not_drift():
    more = night().items | {f"new{n}": ItemScore("", 0, 1) for n in range(50)}
    drift = watched(night(), replace(night(), items=more))[-1]
    assert (drift.paired, drift.interval_rule, drift.compared) == (False, False, 50)


def test_an_item_with_no_majority_is_not_listed_as_changed():
    assert watched(night(0), night(1), night(2))[-1].changed == ["q1"]


@pytest.mark.parametrize(
    ("before", "after", "size", "fires", "reason"),
    [
        (0, 49, 1000, False, "less than 5"),
        (0, 50, 1000, True, "do not overlap"),
        (10, 18, 50, False, "intervals overlap"),
        (0, 1, 1, False, "no bootstrap interval"),
    ],
)
def test_the_interval_rule_needs_5_points_and_no_overlap(before, after, size, fires, reason):
    drift = watched(night(before, size), night(after, size))[-1]
    assert drift.interval_rule is fires
    assert reason in drift.interval_rule_reason


def test_false_alarms_add_up_over_the_series():
    drift = watched(night(), night(6))[-1]
    point = HistoryEntry(created_at="", results=[night(drift=drift), night(drift=drift), night()])
    assert point.false_alarms_a_month == pytest.approx(30 * 2 * 2 / 64)
    assert point.most_false_alarms_a_month == 4.5
    assert HistoryEntry(created_at="", results=[night()]).false_alarms_a_month is None
