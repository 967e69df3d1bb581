"""What `watch` keeps. A line of history.jsonl is a `HistoryEntry`; latest.json is the last."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from everyrun.records import VERSION, IntervalMethod
from everyrun.stats.intervals import Figure, mean_score
from everyrun.stats.json_fields import json_fields
from everyrun.stats.judging import Agreement, JudgeScores
from everyrun.stats.permutation import ALPHA

FORMAT = 1
"""Raised only when an older everyrun would misread the files."""
NIGHTS_A_MONTH = 30
SUSTAINED_LEVEL, CHURN_LEVEL, CONTROLS_LEVEL = 0.001, 0.001, 0.005
"""The most that each of these flags can fire on a night when nothing has changed."""


class ItemScore(NamedTuple):
    """One item, pair or task on one night. A pair has two trials, one for each order."""

    digest: str
    """A hash of the item and of how it is graded."""
    passed: int
    trials: int


def mean_item_score(
    items: Collection[ItemScore], method: IntervalMethod = "clopper-pearson"
) -> Figure:
    """The mean over items of the share of each one's trials that passed."""
    scores = [item.passed / item.trials for item in items]
    return mean_score(scores, sum(item.trials for item in items), method)


@dataclass(frozen=True, slots=True)
class Miss:
    """The text of a failed trial. Kept only in latest.json, and only under `publish_text`."""

    item: str
    prompt: str
    reply: str
    problem: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Drift:
    """Whether a series changed. A flag is false where there was nothing to compare."""

    paired: bool = False
    """The score differs from that of the recent runs, by the exact permutation test."""
    paired_reason: str = ""
    sustained: bool = False
    """Items are below the baseline, which stays put until the user moves it."""
    sustained_reason: str = ""
    churn: bool = False
    """Since the recent runs, items broke and others mended, which the score hides."""
    churn_reason: str = ""
    controls: bool = False
    """The injection track's benign controls are below their baseline."""
    controls_reason: str = ""
    interval_rule: bool = False
    interval_rule_reason: str = ""
    recovered: bool = False
    """It changed back towards where it was before an earlier flag. This is no flag."""
    changed: list[str] = field(default_factory=list)
    """The items whose result differs from their majority in the recent runs, flag or no flag."""
    worse: list[str] = field(default_factory=list)
    """Those of `changed` that got worse. The rest got better."""
    below_baseline: list[str] = field(default_factory=list)
    """The items and controls behind `sustained` and `controls`, the furthest fallen first."""
    difference: float | None = None
    """The score minus that of the recent runs, over the items compared."""
    p_value: float | None = None
    baseline_runs: int = 0
    """How many recent runs `paired` compared with."""
    compared: int = 0
    sustained_difference: float | None = None
    """The score minus the baseline's."""
    sustained_p_value: float | None = None
    controls_difference: float | None = None
    false_alarm_rate: float | None = None
    """The chance that this night is flagged when nothing has changed."""

    @property
    def flagged(self) -> bool:
        return self.paired or self.sustained or self.churn or self.controls or self.interval_rule

    def to_json(self) -> dict[str, Any]:
        return {"flagged": self.flagged, **json_fields(self)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """One model on one track on one night. A series is all those of one `track` and `model`."""

    track: str
    """One of "capability", "injection", "judge", or "suite:" and an agent suite's name."""
    model: str
    gap: str | None = None
    """Why nothing was measured. Then the score is unknown, and there are no items."""
    score: Figure = field(default_factory=Figure)
    """Right answers, attempts withstood, agreement with the labels, or a suite's pass@1."""
    bootstrap: Figure = field(default_factory=Figure)
    """The same score with the percentile bootstrap's interval."""
    drift: Drift = field(default_factory=Drift)
    by_category: dict[str, Figure] = field(default_factory=dict)
    """The score by an item's category, which for injection is its family."""
    controls: Figure | None = None
    """For injection: the share of benign requests that were answered."""
    judge: JudgeScores | None = None
    pass_hat_k: dict[int, Figure] = field(default_factory=dict)
    """For a suite: pass^n, under its n."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the score should know, such as replies cut off by the token limit."""
    run: str | None = None
    """Its run in the store that `watch` used, which may no longer exist."""
    calls: int = 0
    cost: float | None = None
    cost_at_least: float = 0.0
    versions: list[str] = field(default_factory=list)
    """What the provider said had answered."""
    settings: str = ""
    """A hash of how the model was asked. Only measurements that share it are compared."""
    starts_baseline: bool = False
    """The user moved the baseline here, so nothing earlier is compared with."""
    items: dict[str, ItemScore] = field(default_factory=dict)
    control_items: dict[str, ItemScore] = field(default_factory=dict)
    """The results behind `controls`, where they were kept."""
    misses: list[Miss] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)
    """The text of the built-in items that changed. It is looked up for display, and not stored."""

    @property
    def series(self) -> tuple[str, str]:
        return self.track, self.model

    @property
    def name(self) -> str:
        """Of its series, as screens show it and `--new-baseline` takes it."""
        return f"{self.model} on {self.track}"

    def to_json(self) -> dict[str, Any]:
        return json_fields(self, without=("questions",)) | {
            "cost_at_least": self.cost or self.cost_at_least
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryEntry:
    """One invocation of `watch`. A history is a list of them, oldest first."""

    created_at: str
    """UTC, in ISO 8601. Several points may share a day."""
    results: list[Measurement]
    demo: bool = False
    """The models were scripts. Every rendering must say so."""
    agreement: Agreement | None = None
    """Between the models of the judge track."""
    version: str = VERSION

    @property
    def false_alarms_a_month(self) -> float | None:
        """Expected flags in 30 runs with no change, over the series that were tested."""
        rates = [each.drift.false_alarm_rate for each in self.results]
        known = [rate for rate in rates if rate is not None]
        return round(NIGHTS_A_MONTH * sum(known), 6) if known else None

    @property
    def most_false_alarms_a_month(self) -> float:
        """The bound on that for all the series, which holds however noisy their items are."""
        levels = sum(
            ALPHA
            + (SUSTAINED_LEVEL + CHURN_LEVEL) * bool(each.drift.sustained_reason)
            + CONTROLS_LEVEL * bool(each.control_items)
            for each in self.results
        )
        return round(NIGHTS_A_MONTH * levels, 6)

    def to_json(self) -> dict[str, Any]:
        alarms = {"expected": self.false_alarms_a_month, "at_most": self.most_false_alarms_a_month}
        return {"format": FORMAT, "false_alarms_a_month": alarms, **json_fields(self)}
