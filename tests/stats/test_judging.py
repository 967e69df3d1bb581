from random import Random

import pytest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats import inter_rater

from everyrun.stats.judging import PairLabel, Votes, between_judges, between_raters, score_judge

LABELS = {
    "1": PairLabel("a", longer="a"),
    "2": PairLabel("a", longer="b"),
    "3": PairLabel("b", longer="b"),
    "4": PairLabel("b", longer="a"),
}


def scores(vote):
    return score_judge("j", LABELS, {pair: Votes(*vote(label)) for pair, label in LABELS.items()})


def test_a_judge_that_always_picks_the_first_flips_on_every_pair():
    judge = scores(lambda label: "ab")
    figures = judge.agreement, judge.flip_rate, judge.first_position_rate, judge.verbosity_bias
    assert [each.value for each in figures] == [0.5, 1, 1, 0]
    assert judge.cohen_kappa == 0


def test_verbosity_bias_is_measured_against_how_often_the_longer_is_better():
    assert scores(lambda label: 2 * label.longer).verbosity_bias.value == 0.5
    always_longer = {str(n): PairLabel("a", "a") for n in range(9)}
    judge = score_judge("j", always_longer, dict.fromkeys(always_longer, Votes("a", "a")))
    assert (judge.prefers_longer.value, judge.verbosity_bias.value) == (1, 0)
    assert judge.cohen_kappa is None


def test_an_unparsed_reply_disagrees_and_is_no_flip():
    votes = {"1": Votes("a", None), "2": Votes("a", "b"), "3": Votes("b", "b")}
    judge = score_judge("j", LABELS, votes | {"4": Votes(None, None)})
    assert (judge.agreement.value, judge.agreement.n, judge.unparsed) == (0.5, 4, 3)
    assert (judge.flip_rate.value, judge.flip_rate.n) == (0.5, 2)


def test_a_judge_that_never_parses_has_unknown_biases():
    judge = scores(lambda label: (None, None))
    assert judge.agreement.value == 0
    assert judge.flip_rate.value is judge.verbosity_bias.value is None


def test_a_tie_agrees_only_with_a_tie():
    labels = {"1": PairLabel("tie", "a"), "2": PairLabel("a", "a")}
    judge = score_judge("j", labels, {"1": Votes("tie", "tie"), "2": Votes("tie", "a")})
    assert (judge.agreement.value, judge.flip_rate.value, judge.verbosity_bias.n) == (0.75, 0.5, 1)


def test_the_kappas_match_scikit_learn_and_statsmodels():
    random, choices = Random(0), ["a", "b", "tie"]
    truth = random.choices(choices, [5, 3, 1], k=200)
    raters = {
        name: [each if random.random() < skill else random.choice(choices) for each in truth]
        for name, skill in (("x", 0.9), ("y", 0.6), ("z", 0.3))
    }
    agreement = between_raters({name: dict(enumerate(each)) for name, each in raters.items()})
    assert len(agreement.cohen_kappa) == 3
    for each in agreement.cohen_kappa:
        assert each.kappa == pytest.approx(cohen_kappa_score(raters[each.a], raters[each.b]))
    table = [[row.count(c) for c in choices] for row in zip(*raters.values(), strict=True)]
    assert agreement.fleiss_kappa == pytest.approx(inter_rater.fleiss_kappa(table))


def test_a_shared_taste_for_the_first_position_is_not_agreement():
    first = dict.fromkeys(LABELS, Votes("a", "b"))
    agreement = between_judges({"x": first, "y": first})
    assert (agreement.cohen_kappa[0].kappa, agreement.cohen_kappa[0].n) == (None, 4)
    assert agreement.fleiss_kappa is None


def test_a_kappa_of_one_on_few_pairs_has_a_wide_interval():
    def lows(pairs):
        labels = {str(n): PairLabel("ab"[n % 2], "a") for n in range(pairs)}
        votes = {name: Votes(label.better, label.better) for name, label in labels.items()}
        between = between_judges({"x": votes, "y": votes})
        own = score_judge("x", labels, votes)
        return between.cohen_kappa[0].low, between.fleiss_kappa_low, own.cohen_kappa_low

    assert max(lows(6)) < 0.3 < 0.9 < min(lows(200)) <= max(lows(200)) < 1


def test_an_undefined_kappa_is_none():
    same = {"1": Votes("a", "a")}
    assert between_judges({"x": same}).fleiss_kappa is None
    for other in (same, {"1": Votes(None, None)}):
        agreement = between_judges({"x": same, "y": other})
        assert agreement.fleiss_kappa is agreement.cohen_kappa[0].kappa is None
