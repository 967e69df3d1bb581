"""How well judges of pairs agree with the labels and with each other, and how they lean."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import Any, Literal, NamedTuple

from everyrun.stats.intervals import Figure, mean_difference, mean_score, proportion
from everyrun.stats.json_fields import json_fields

Choice = Literal["a", "b", "tie"]
"""The better response of a pair, by its name in the pair and not by where it was shown."""


class PairLabel(NamedTuple):
    """Which response of a pair is better, and which is longer."""

    better: Choice
    longer: Choice


class Votes(NamedTuple):
    """A judge's choices with response a shown first, and with b. None is an unparsed reply."""

    a_first: Choice | None
    b_first: Choice | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeScores:
    """One judge's figures. The pair is the unit, since its two verdicts are not independent."""

    name: str
    agreement: Figure
    """Verdicts that match the label. An unparsed reply does not."""
    flip_rate: Figure
    """Pairs whose verdict changes with the order, of those parsed in both."""
    first_position_rate: Figure
    """Verdicts for the response shown first, of pairs with a winner in both orders. Fair is 0.5."""
    verbosity_bias: Figure
    """`prefers_longer` minus `longer_is_better`, from -1 to 1. Fair is 0."""
    prefers_longer: Figure
    """Verdicts for the longer response, of those that pick a winner where the label does too."""
    longer_is_better: Figure
    """Labels for the longer response, in the same pairs."""
    unparsed: int
    """Replies, of which there are two for each pair."""
    cohen_kappa: float | None
    """With the labels: the mean of the two orders. An unparsed reply is a class of its own."""
    cohen_kappa_low: float | None = None
    cohen_kappa_high: float | None = None


@dataclass(frozen=True, slots=True)
class Kappa:
    """Cohen's kappa between two raters, over the `n` ratings that both gave."""

    a: str
    b: str
    kappa: float | None
    n: int
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Agreement:
    """Between several raters. A kappa that is undefined is None."""

    cohen_kappa: list[Kappa] = field(default_factory=list)
    fleiss_kappa: float | None = None
    fleiss_kappa_low: float | None = None
    fleiss_kappa_high: float | None = None
    unit: Literal["pair", "verdict"] = "verdict"
    """What a rating is. Old histories rated each of a pair's two verdicts."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    """The result of `everyrun judges`."""

    pairs: int
    ties: int
    model_labelled: bool
    """The pairs are the bundled ones, which a model wrote and labelled."""
    judges: list[JudgeScores]
    between_judges: Agreement
    annotators: Agreement | None
    """Between the people behind the labels, if the file has each one's."""
    runs: dict[str, str]
    """Each live judge's run in the store."""
    gaps: dict[str, str]
    """The live judges that could not be measured, and why."""
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        document = json_fields(self, without=("between_judges", "runs"))
        for judge in document["judges"]:
            judge["run"] = self.runs.get(judge["name"])
        return document | json_fields(self.between_judges)


def score_judge(
    name: str, labels: Mapping[str, PairLabel], votes: Mapping[str, Votes]
) -> JudgeScores:
    """A judge's agreement and biases, over the pairs that have both a label and votes."""
    judged = [(labels[pair], each) for pair, each in votes.items() if pair in labels]
    parsed = [each for _, each in judged if None not in each]
    decided = [each for each in parsed if "tie" not in each]
    chosen, better = _length_preferences(judged)
    truth = [label.better for label, _ in judged]
    orders = [[each[order] for _, each in judged] for order in (0, 1)]
    kappas = [cohen_kappa(truth, order).value for order in orders]
    agreement = _mean([each.count(label.better) / 2 for label, each in judged])
    kappa = Figure()
    if None not in kappas:
        by_chance = sum(_by_chance(truth, order) for order in orders) / 2
        kappa = _with_interval(sum(filter(None, kappas)) / 2, agreement, by_chance)
    return JudgeScores(
        name=name,
        agreement=agreement,
        flip_rate=proportion(sum(each.a_first != each.b_first for each in parsed), len(parsed)),
        first_position_rate=_mean([((a == "a") + (b == "b")) / 2 for a, b in decided]),
        verbosity_bias=mean_difference([c - b for c, b in zip(chosen, better, strict=True)]),
        prefers_longer=_mean(chosen),
        longer_is_better=proportion(sum(better), len(better)),
        unparsed=sum(each.count(None) for _, each in judged),
        cohen_kappa=kappa.value,
        cohen_kappa_low=kappa.low,
        cohen_kappa_high=kappa.high,
    )


def _mean(scores: Sequence[float]) -> Figure:
    return mean_score(scores, 2 * len(scores))


def _length_preferences(
    judged: Sequence[tuple[PairLabel, Votes]],
) -> tuple[list[float], list[bool]]:
    """For each pair that can show it: how often the longer was chosen, and whether it is better."""
    chosen, better = [], []
    for label, votes in judged:
        winners: list[Choice] = [vote for vote in votes if vote in ("a", "b")]
        if winners and "tie" not in label:
            chosen.append(winners.count(label.longer) / len(winners))
            better.append(label.better == label.longer)
    return chosen, better


def between_judges(votes: Mapping[str, Mapping[str, Votes]]) -> Agreement:
    """The kappas between judges, over the pairs that they gave a verdict on in both orders.

    A pair is one rating. A verdict that changes with the order picks no winner, and so is a tie.
    """
    return between_raters(
        {
            name: {
                pair: first if first == second else "tie"
                for pair, (first, second) in by_pair.items()
                if first and second
            }
            for name, by_pair in votes.items()
        }
    )


def between_raters(ratings: Mapping[str, Mapping[Any, Choice]]) -> Agreement:
    """Cohen's kappa for each two raters, and Fleiss' over the subjects that all of them rated."""
    kappas = []
    for (a, first), (b, second) in combinations(ratings.items(), 2):
        shared = [subject for subject in first if subject in second]
        kappa = cohen_kappa([first[each] for each in shared], [second[each] for each in shared])
        kappas.append(Kappa(a, b, kappa.value, len(shared), kappa.low, kappa.high))
    raters = list(ratings.values())
    by_all = [s for s in (raters[0] if raters else ()) if all(s in rater for rater in raters)]
    fleiss = fleiss_kappa([[rater[s] for rater in raters] for s in by_all])
    return Agreement(kappas, fleiss.value, fleiss.low, fleiss.high, "pair")


def cohen_kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> Figure:
    """Unweighted Cohen's kappa. Unknown with no ratings, or if both raters only ever give one."""
    if not first:
        return Figure()
    agreed = [Fraction(a == b) for a, b in zip(first, second, strict=True)]
    return _beyond_chance(agreed, 2, _by_chance(first, second))


def _by_chance(first: Sequence[Hashable], second: Sequence[Hashable]) -> Fraction:
    counts = Counter(second)
    return Fraction(sum(counts[each] for each in first), len(first) ** 2)


def fleiss_kappa(subjects: Sequence[Sequence[Hashable]]) -> Figure:
    """Fleiss' kappa, from each subject's ratings. Unknown with one rater, or only one class."""
    raters = len(subjects[0]) if subjects else 0
    if raters < 2:
        return Figure()
    agreed = [
        Fraction(sum(n * (n - 1) for n in Counter(ratings).values()), raters * (raters - 1))
        for ratings in subjects
    ]
    totals = Counter(rating for ratings in subjects for rating in ratings)
    by_chance = Fraction(sum(n * n for n in totals.values()), totals.total() ** 2)
    return _beyond_chance(agreed, raters, by_chance)


def _beyond_chance(agreed: Sequence[Fraction], raters: int, by_chance: Fraction) -> Figure:
    """Kappa, from the share of raters who agree on each subject."""
    if by_chance == 1:
        return Figure()
    kappa = (sum(agreed, Fraction()) / len(agreed) - by_chance) / (1 - by_chance)
    agreement = mean_score(list(map(float, agreed)), len(agreed) * (raters - 1))
    return _with_interval(float(kappa), agreement, by_chance)


def _with_interval(kappa: float, agreement: Figure, by_chance: Fraction | float) -> Figure:
    """The agreement's interval on kappa's scale, with chance taken as known, as Cohen does.

    Unlike his normal interval and the bootstrap's, it keeps a width when all the ratings agree.
    """
    low, high = (
        kappa + ((bound or 0) - (agreement.value or 0)) / float(1 - by_chance)
        for bound in (agreement.low, agreement.high)
    )
    return Figure(kappa, max(low, -1), min(high, 1), agreement.n)
