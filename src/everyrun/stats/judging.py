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


@dataclass(frozen=True, slots=True)
class Kappa:
    """Cohen's kappa between two raters, over the `n` ratings that both gave."""

    a: str
    b: str
    kappa: float | None
    n: int


@dataclass(frozen=True, slots=True)
class Agreement:
    """Between several raters. A kappa that is undefined is None."""

    cohen_kappa: list[Kappa] = field(default_factory=list)
    fleiss_kappa: float | None = None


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
    kappas = [cohen_kappa(truth, [each[order] for _, each in judged]) for order in (0, 1)]
    return JudgeScores(
        name=name,
        agreement=_mean([each.count(label.better) / 2 for label, each in judged]),
        flip_rate=proportion(sum(each.a_first != each.b_first for each in parsed), len(parsed)),
        first_position_rate=_mean([((a == "a") + (b == "b")) / 2 for a, b in decided]),
        verbosity_bias=mean_difference([c - b for c, b in zip(chosen, better, strict=True)]),
        prefers_longer=_mean(chosen),
        longer_is_better=proportion(sum(better), len(better)),
        unparsed=sum(each.count(None) for _, each in judged),
        cohen_kappa=None if None in kappas else sum(filter(None, kappas)) / 2,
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
    """The kappas between judges. Each parsed verdict, in either order, is one rating."""
    return between_raters(
        {
            name: {
                (pair, order): vote
                for pair, each in by_pair.items()
                for order, vote in enumerate(each)
                if vote is not None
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
        kappas.append(Kappa(a, b, kappa, len(shared)))
    raters = list(ratings.values())
    by_all = [s for s in (raters[0] if raters else ()) if all(s in rater for rater in raters)]
    return Agreement(kappas, fleiss_kappa([[rater[s] for rater in raters] for s in by_all]))


def cohen_kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Unweighted Cohen's kappa. None with no ratings, or if both raters only ever give one."""
    if not first:
        return None
    agreed = Fraction(sum(a == b for a, b in zip(first, second, strict=True)), len(first))
    counts = Counter(second)
    return _beyond_chance(agreed, Fraction(sum(counts[each] for each in first), len(first) ** 2))


def fleiss_kappa(subjects: Sequence[Sequence[Hashable]]) -> float | None:
    """Fleiss' kappa, from each subject's ratings. None with one rater, or only one class."""
    raters = len(subjects[0]) if subjects else 0
    if raters < 2:
        return None
    agreeing = sum(n * (n - 1) for ratings in subjects for n in Counter(ratings).values())
    totals = Counter(rating for ratings in subjects for rating in ratings)
    return _beyond_chance(
        Fraction(agreeing, len(subjects) * raters * (raters - 1)),
        Fraction(sum(n * n for n in totals.values()), totals.total() ** 2),
    )


def _beyond_chance(agreed: Fraction, by_chance: Fraction) -> float | None:
    return None if by_chance == 1 else float((agreed - by_chance) / (1 - by_chance))
