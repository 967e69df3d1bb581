from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest

from everyrun.stats import HistoryEntry, ItemScore, Measurement
from everyrun.stats.drift import detect_drift, paired_rule
from everyrun.stats.item_changes import ItemRuns, churn_test, fall_test
from everyrun.stats.pass_k import Sample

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


def nights_with(flag, drifts):
    return [n for n, drift in enumerate(drifts) if getattr(drift, flag)]


def failing(*numbers, **fields):
    items = {f"q{n}": ItemScore("", int(n not in numbers), 1) for n in range(50)}
    return replace(night(**fields), items=items)


@pytest.mark.parametrize("quiet", [2, 9])
def test_a_break_is_flagged_while_it_lasts_and_its_repair_is_not(quiet):
    drifts = watched(*[night()] * quiet, *[night(20)] * 9, *[night()] * 3)
    assert nights_with("paired", drifts) == [quiet]
    assert nights_with("flagged", drifts) == list(range(quiet, quiet + 9))
    assert nights_with("recovered", drifts) == [quiet + 9]
    assert drifts[quiet].worse == drifts[quiet + 8].below_baseline == [f"q{n}" for n in range(20)]
    assert "40.0 points below the baseline" in drifts[quiet + 8].sustained_reason


def test_a_partial_repair_is_still_below_the_baseline():
    drift = watched(*[night()] * 7, *[night(20)] * 4, night(8))[-1]
    assert (drift.recovered, drift.sustained, len(drift.below_baseline)) == (True, True, 8)


def test_a_fall_that_creeps_is_flagged_though_no_night_stands_out():
    drifts = watched(*[night()] * 7, *(night(1 + n // 2) for n in range(30)))
    assert nights_with("paired", drifts) == []
    assert nights_with("sustained", drifts) == list(range(9, 37))


def test_items_that_mend_do_not_offset_items_that_break():
    drift = watched(*[failing(*range(5))] * 3, failing(*range(5, 10)))[-1]
    assert (drift.difference, drift.churn, drift.flagged) == (0, True, True)


def test_a_rise_is_flagged_once_and_so_is_a_later_fall_from_it():
    drifts = watched(*[night(10)] * 7, *[night()] * 9, *[night(10)] * 2)
    assert nights_with("flagged", drifts) == [7, 16]
    assert nights_with("flagged", watched(*[night(10)] * 7, night(), night(10))) == [7]


def test_the_baseline_moves_when_told_to_even_on_a_night_with_a_gap():
    moved = night(size=0, gap="An outage.", starts_baseline=True)
    drifts = watched(*[night()] * 7, night(8), moved, *[night(8)] * 3, night(16))
    assert nights_with("flagged", drifts) == [7, 12]


def test_an_item_added_later_gets_a_baseline_of_its_own():
    drifts = watched(*[night(size=1)] * 9, *[night()] * 7, *[failing(40, 41)] * 3)
    assert drifts[-1].below_baseline == ["q40", "q41"]


def test_the_item_tests_fire_by_chance_exactly_as_often_as_they_say():
    """Every way that three items' passes could fall among six runs."""
    ways = [
        [[int(n in at) for n in range(6)] for at in combinations(range(6), k)] for k in (3, 4, 5)
    ]

    def split(runs, *cuts):
        return [Sample(sum(runs[a:b]), b - a) for a, b in pairwise(cuts)]

    for test, cuts, form in (
        (fall_test, (0, 3, 5, 6), ItemRuns._make),
        (churn_test, (0, 4, 6), list),
    ):
        tests = [test([form(split(e, *cuts)) for e in items], 0.05) for items in product(*ways)]
        assert 0 < np.mean([each.fired for each in tests]) == pytest.approx(tests[0].size)
        assert tests[0].size <= 0.05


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
    assert point.most_false_alarms_a_month == pytest.approx(30 * (2 * 0.052 + 0.05))
    assert HistoryEntry(created_at="", results=[night()]).false_alarms_a_month is None
