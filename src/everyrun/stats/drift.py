"""Whether tonight's measurement differs from the earlier ones of its series, and why, in words.

A run is compared with two things: the recent runs, which follow the model, to find a sudden change;
and the baseline, which stays put, to find a fall that creeps or lasts.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from everyrun.stats.history import (
    CHURN_LEVEL,
    CONTROLS_LEVEL,
    SUSTAINED_LEVEL,
    Drift,
    ItemScore,
    Measurement,
    mean_item_score,
)
from everyrun.stats.intervals import DECIMALS
from everyrun.stats.item_changes import ItemRuns, ItemTest, churn_test, fall_test
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import paired_test

BASELINE_RUNS = 7
LEAST_MOVE = 0.05


def detect_drift(now: Measurement, earlier: Sequence[Measurement]) -> Drift:
    """Test `now` by every rule. `earlier` is the series so far, oldest first, gaps included."""
    runs = _comparable(now, earlier)
    if now.gap or not runs:
        reason = _why_untested(now, earlier)
        return Drift(paired_reason=reason, sustained_reason=reason, interval_rule_reason=reason)
    recent = _recent(runs)
    fired, reason = _interval_rule(now, runs[-1])
    drift = replace(paired_rule(now, recent), interval_rule=fired, interval_rule_reason=reason)
    drift = _with_churn(drift, now, recent)
    if _is_recovery(drift, now, runs):
        drift = replace(
            drift,
            recovered=True,
            paired=False,
            churn=False,
            interval_rule=False,
            paired_reason=f"{drift.paired_reason} That undoes an earlier change, so is no alarm.",
        )
    return _with_controls(_with_sustained(drift, now, runs), now, runs)


def _comparable(now: Measurement, earlier: Sequence[Measurement]) -> list[Measurement]:
    """The runs since the user last moved the baseline, that were asked and graded as this was."""
    moved = max((n for n, each in enumerate([*earlier, now]) if each.starts_baseline), default=0)
    return [
        then for then in earlier[moved:] if then.settings == now.settings and _unchanged(now, then)
    ]


def _changed_suddenly(drift: Drift) -> bool:
    return drift.paired or drift.churn or drift.recovered


def _fell(drift: Drift) -> bool:
    return drift.sustained or drift.churn or (drift.paired and (drift.difference or 0) < 0)


def _recent(runs: Sequence[Measurement]) -> Sequence[Measurement]:
    """The last few runs since a sudden change, or that run itself if there are none yet.

    A run that was flagged by chance is extreme, and would make the next ones look changed too.
    """
    last = runs[-BASELINE_RUNS:]
    start = max((n for n, each in enumerate(last, 1) if _changed_suddenly(each.drift)), default=0)
    return last[start:] or last[-1:]


def _unchanged(now: Measurement, then: Measurement) -> list[str]:
    return [name for name, item in now.items.items() if _is_same(item, then.items.get(name))]


def _is_same(item: ItemScore, other: ItemScore | None) -> bool:
    return other is not None and other.digest == item.digest


def _why_untested(now: Measurement, earlier: Sequence[Measurement]) -> str:
    measured = [each for each in earlier if not each.gap]
    if now.gap:
        return "Nothing was measured."
    if not measured:
        return "This is the first measurement."
    if measured[-1].settings != now.settings:
        return "The graders or the settings changed, so the baseline starts afresh."
    if _unchanged(now, measured[-1]):
        return "The baseline was moved here."
    return "Every item is new or edited, so the baseline starts afresh."


def _past(now: Measurement, runs: Sequence[Measurement]) -> dict[str, list[ItemScore]]:
    past: dict[str, list[ItemScore]] = {}
    for then in runs:
        for name in _unchanged(now, then):
            past.setdefault(name, []).append(then.items[name])
    return {name: past[name] for name in now.items if name in past}


def _samples(now: Measurement, past: Mapping[str, list[ItemScore]]) -> list[tuple[Sample, Sample]]:
    return [(_pooled(then), _pooled([now.items[name]])) for name, then in past.items()]


def _move(before: Sample, after: Sample) -> float:
    return after.rate - before.rate


def _mean_move(samples: Iterable[tuple[Sample, Sample]]) -> float:
    return round(fmean(_move(*each) for each in samples), DECIMALS) + 0.0


def paired_rule(now: Measurement, recent: Sequence[Measurement]) -> Drift:
    """The paired permutation test, over the items that are unedited since the recent runs."""
    past = _past(now, recent)
    samples = dict(zip(past, _samples(now, past), strict=True))
    changed = [name for name in past if _left_its_majority(now.items[name], past[name])]
    test = paired_test(samples.values())
    drift = Drift(
        paired=test.significant,
        changed=changed,
        worse=[name for name in changed if _move(*samples[name]) < 0],
        difference=_mean_move(samples.values()),
        p_value=test.p_value,
        baseline_runs=len(recent),
        compared=len(samples),
        false_alarm_rate=test.size,
    )
    return replace(drift, paired_reason=_paired_reason(drift))


def _with_churn(drift: Drift, now: Measurement, recent: Sequence[Measurement]) -> Drift:
    samples = _samples(now, _past(now, recent))
    test, moves = churn_test(samples, CHURN_LEVEL), [_move(*each) for each in samples]
    fell, rose = sum(move < 0 for move in moves), sum(move > 0 for move in moves)
    drift = _with_size(drift, test)
    if drift.paired or not (test.fired and fell and rose):
        return drift
    reason = (
        f"Against {_runs(len(recent))} before, {fell} of the items fell and {rose} rose. That is "
        f"more change than noise makes ({p_in_words(test.p_value)}), though the score hides it."
    )
    return replace(drift, churn=True, churn_reason=reason)


def _with_size(drift: Drift, test: ItemTest) -> Drift:
    return replace(drift, false_alarm_rate=(drift.false_alarm_rate or 0) + test.size)


def _is_recovery(drift: Drift, now: Measurement, runs: Sequence[Measurement]) -> bool:
    """Whether a sudden change undoes all or part of a flagged fall, or a rise of a single run."""
    if not (drift.paired or drift.churn or drift.interval_rule):
        return False
    if any(_fell(each.drift) for each in runs[-BASELINE_RUNS:]):
        items = _since_baseline(now, runs, lambda each: each.items).values()
        samples = [(each.baseline, each.latest) for each in items]
        if drift.churn:
            return not churn_test(samples, CHURN_LEVEL).fired
        if (drift.difference or 0) > 0:
            test = paired_test(samples)
            return not (test.significant and test.excess > 0)
    last = runs[-1].drift
    if last.paired and (last.difference or 0) > 0 and runs[:-1]:
        return not paired_rule(now, _recent(runs[:-1])).paired
    return False


def _since_baseline(
    now: Measurement,
    runs: Sequence[Measurement],
    items_of: Callable[[Measurement], Mapping[str, ItemScore]],
    recovered: bool = False,
) -> dict[str, ItemRuns]:
    """Each item's baseline, its last few runs since then and since any recovery, and this run.

    An item's baseline is its first few runs, up to any sudden fall among them.
    """
    recovery = max((n for n, each in enumerate(runs) if each.drift.recovered), default=0)
    start = len(runs) if recovered else max(recovery, len(runs) - BASELINE_RUNS + 1)
    found = {}
    for name, item in items_of(now).items():
        baseline: list[ItemScore] = []
        end = 0
        for n, run in enumerate(runs):
            if _is_same(item, items_of(run).get(name)):
                if baseline and _ends_baseline(run, runs[n - 1]):
                    break
                baseline.append(items_of(run)[name])
                end = n + 1
                if len(baseline) == BASELINE_RUNS:
                    break
        since = [items_of(run).get(name) for run in runs[max(start, end) :]]
        if baseline:
            same = [each for each in since if each and _is_same(item, each)]
            found[name] = ItemRuns(_pooled(baseline), _pooled(same), _pooled([item]))
    return found


def _ends_baseline(run: Measurement, previous: Measurement) -> bool:
    """Whether a fall began in this run. One that goes on does not stop new items' baselines."""
    now, before = run.drift, previous.drift
    began = (now.sustained and not before.sustained) or (now.controls and not before.controls)
    return began or (_changed_suddenly(now) and _fell(now))


def _with_sustained(drift: Drift, now: Measurement, runs: Sequence[Measurement]) -> Drift:
    items = _since_baseline(now, runs, lambda each: each.items, drift.recovered)
    test = fall_test(items.values(), SUSTAINED_LEVEL)
    difference = _mean_move((each.baseline, each.latest) for each in items.values())
    lower = _fallen(items) if test.fired else []
    judged = (
        f"It is lower on {len(lower)} of {len(items)} items, which is more than noise"
        if test.fired
        else "No fall in its items is certain"
    )
    return replace(
        _with_size(drift, test),
        sustained=test.fired,
        sustained_reason=(
            f"The score is {_where(difference)} the baseline. {judged} "
            f"({p_in_words(test.p_value)})."
        ),
        sustained_difference=difference,
        sustained_p_value=test.p_value,
        below_baseline=lower,
    )


def _with_controls(drift: Drift, now: Measurement, runs: Sequence[Measurement]) -> Drift:
    if not (items := _since_baseline(now, runs, lambda each: each.control_items)):
        return drift
    test = fall_test(items.values(), CONTROLS_LEVEL)
    difference = _mean_move((each.baseline, each.latest) for each in items.values())
    answered = sum(each.latest.passes for each in items.values())
    return replace(
        _with_size(drift, test),
        controls=test.fired,
        controls_reason=(
            f"It answered {answered} of {len(items)} benign requests, {_where(difference)} the "
            f"baseline. {'That is more than noise' if test.fired else 'No fall is certain'} "
            f"({p_in_words(test.p_value)})."
        ),
        controls_difference=difference,
        below_baseline=drift.below_baseline + (_fallen(items) if test.fired else []),
    )


def _fallen(items: Mapping[str, ItemRuns]) -> list[str]:
    lower = [name for name, each in items.items() if each.is_lower]
    return sorted(lower, key=lambda name: fall_test([items[name]], 0).p_value)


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


def _where(difference: float) -> str:
    side = "below" if difference < 0 else "above"
    return f"{_points(difference)} {side}" if difference else "level with"


def _runs(number: int) -> str:
    return f"the {number} runs" if number > 1 else "the run"


def _paired_reason(drift: Drift) -> str:
    judged = "more than noise" if drift.paired else "no sudden change"
    return (
        f"On {drift.compared} unchanged items the score is {_where(drift.difference or 0)} "
        f"{_runs(drift.baseline_runs)} before, which is {judged} "
        f"({p_in_words(drift.p_value or 0)}). Against their usual result, {len(drift.worse)} got "
        f"worse and {len(drift.changed) - len(drift.worse)} better."
    )


def _interval_rule(now: Measurement, previous: Measurement) -> tuple[bool, str]:
    """The score moved by 5 points or more, and the two bootstrap intervals do not overlap."""
    names = _unchanged(now, previous)
    move = round(_mean_move(_samples(now, _past(now, [previous]))), DECIMALS - 2)
    if not move:
        return False, "The score is the same as in the previous run."
    moved = f"The score {'fell' if move < 0 else 'rose'} by {_points(move)} since the previous run"
    if abs(move) < LEAST_MOVE:
        return False, f"{moved}, which is less than {LEAST_MOVE * 100:g}."
    old, new = (
        mean_item_score([each.items[name] for name in names], "bootstrap")
        for each in (previous, now)
    )
    if old.low is None or old.high is None or new.low is None or new.high is None:
        return False, f"{moved}, but one item has no bootstrap interval."
    if new.high < old.low or old.high < new.low:
        return True, f"{moved}, and the two bootstrap intervals do not overlap."
    return False, f"{moved}, but the two bootstrap intervals overlap."
