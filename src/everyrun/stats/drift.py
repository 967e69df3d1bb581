"""Whether tonight's measurement differs from the earlier ones of its series, and why, in words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from everyrun.stats.history import Drift, ItemScore, Measurement
from everyrun.stats.intervals import DECIMALS, Figure, mean_score
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import PairedTest, paired_test

BASELINE_RUNS = 7
LEAST_MOVE = 0.05


def item_figures(items: Iterable[ItemScore]) -> tuple[Figure, Figure]:
    """The mean score with the default interval, and with the seeded bootstrap's."""
    items = list(items)
    scores = [item.passed / item.trials for item in items]
    trials = sum(item.trials for item in items)
    return mean_score(scores, trials), mean_score(scores, trials, "bootstrap")


def detect_drift(now: Measurement, earlier: Sequence[Measurement]) -> Drift:
    """Test `now` by both rules. `earlier` is the series so far, oldest first, gaps included."""
    baseline = baseline_for(now, earlier)
    if now.gap or not baseline:
        reason = _why_untested(now, earlier)
        return Drift(paired_reason=reason, interval_rule_reason=reason)
    fired, reason = interval_rule(now, baseline[-1])
    return replace(paired_rule(now, baseline), interval_rule=fired, interval_rule_reason=reason)


def baseline_for(now: Measurement, earlier: Sequence[Measurement]) -> list[Measurement]:
    """The last few that were asked in the same way, going back no further than a flagged one."""
    baseline: list[Measurement] = []
    for each in reversed(earlier):
        if each.settings == now.settings and _unchanged(now, each):
            baseline.insert(0, each)
            if each.drift.paired or len(baseline) == BASELINE_RUNS:
                break
    return baseline


def _unchanged(now: Measurement, then: Measurement) -> list[str]:
    return [
        name
        for name, item in now.items.items()
        if name in then.items and then.items[name].digest == item.digest
    ]


def _why_untested(now: Measurement, earlier: Sequence[Measurement]) -> str:
    measured = [each for each in earlier if not each.gap]
    if now.gap:
        return "Nothing was measured."
    if not measured:
        return "This is the first measurement."
    if measured[-1].settings != now.settings:
        return "The settings changed, so the baseline starts afresh."
    return "Every item is new or edited, so the baseline starts afresh."


def paired_rule(now: Measurement, baseline: Sequence[Measurement]) -> Drift:
    """The paired permutation test, over the items that are unedited since the baseline."""
    past: dict[str, list[ItemScore]] = {}
    for then in baseline:
        for name in _unchanged(now, then):
            past.setdefault(name, []).append(then.items[name])
    samples = {
        name: (_pooled(past[name]), _pooled([item]))
        for name, item in now.items.items()
        if name in past
    }
    moves = {name: b.passes / b.trials - a.passes / a.trials for name, (a, b) in samples.items()}
    changed = [name for name in samples if _left_its_majority(now.items[name], past[name])]
    test = paired_test(samples.values())
    drift = Drift(
        paired=test.significant,
        changed=changed,
        worse=[name for name in changed if moves[name] < 0],
        difference=round(sum(moves.values()) / len(moves), DECIMALS) + 0.0,
        p_value=test.p_value,
        baseline_runs=len(baseline),
        compared=len(samples),
        false_alarm_rate=test.size,
    )
    return replace(drift, paired_reason=_paired_reason(drift, test))


def _pooled(items: Sequence[ItemScore]) -> Sample:
    return Sample(sum(item.passed for item in items), sum(item.trials for item in items))


def _left_its_majority(item: ItemScore, past: Sequence[ItemScore]) -> bool:
    """A result is that all of an item's trials passed, that some did, or that none did."""

    def result(each: ItemScore) -> tuple[bool, bool]:
        return each.passed > 0, each.passed == each.trials

    usual, times = Counter(map(result, past)).most_common(1)[0]
    return 2 * times > len(past) and result(item) != usual


def p_in_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _points(difference: float) -> str:
    return f"{abs(difference) * 100:.1f} points"


def _paired_reason(drift: Drift, test: PairedTest) -> str:
    runs = f"the {drift.baseline_runs} runs" if drift.baseline_runs > 1 else "the run"
    difference = drift.difference or 0
    where = f"{_points(difference)} {'below' if difference < 0 else 'above'}"
    judged = "more than noise" if drift.paired else "within noise"
    return (
        f"On {drift.compared} unchanged items the score is {where if difference else 'level with'} "
        f"{runs} before, which is {judged} ({p_in_words(test.p_value)}). Against their usual "
        f"result, {len(drift.worse)} got worse and {len(drift.changed) - len(drift.worse)} better."
    )


def interval_rule(now: Measurement, previous: Measurement) -> tuple[bool, str]:
    """The score moved by 5 points or more, and the two bootstrap intervals do not overlap."""
    names = _unchanged(now, previous)
    old, new = (item_figures(each.items[name] for name in names)[1] for each in (previous, now))
    move = round((new.value or 0) - (old.value or 0), DECIMALS - 2)
    if not move:
        return False, "The score is the same as in the previous run."
    moved = f"The score {'fell' if move < 0 else 'rose'} by {_points(move)} since the previous run"
    if abs(move) < LEAST_MOVE:
        return False, f"{moved}, which is less than {LEAST_MOVE * 100:g}."
    if old.low is None or old.high is None or new.low is None or new.high is None:
        return False, f"{moved}, but one item has no bootstrap interval."
    if new.high < old.low or old.high < new.low:
        return True, f"{moved}, and the two bootstrap intervals do not overlap."
    return False, f"{moved}, but the two bootstrap intervals overlap."
