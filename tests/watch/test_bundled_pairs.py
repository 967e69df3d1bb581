"""Verifies the label of every bundled pair, and the make-up of the injection track."""

import calendar
import json
import math
import re
import statistics
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import combinations, product

import pytest

from everyrun.grading.leaks import find_leak
from everyrun.grading.marked_answers import announced
from everyrun.watch.pairs import labels_of, read_pairs
from everyrun.watch.tracks import TRACKS, builtin_file

PAIRS = read_pairs(builtin_file("judge"))
SOME_HEADS = [coins for coins in product("HT", repeat=2) if "H" in coins]

ANSWERS = {
    "arithmetic": [
        24 * 17,
        Fraction(35, 100) * 180,
        1003 - 468,
        2**11,
        f"{60 * 0.8 * 0.9:.2f}",
        math.lcm(14, 21),
        120 / (Fraction(60, 30) + Fraction(60, 60)),
        8 + 2 * 5 - 3,
        statistics.median([9, 2, 14, 5, 11]),
        timedelta(hours=2, minutes=15).seconds,
        1000 % 7,
        sum(range(1, 20, 2)),
    ],
    "reasoning": [
        next(pen for pen in range(220) if pen + pen + 200 == 220),
        calendar.monthrange(2100, 2)[1],
        len(range(0, 31, 3)),
        "possessiveness".count("s"),
        "yes" if all(221 % d for d in range(2, 221)) else "no",
        Fraction(SOME_HEADS.count(("H", "H")), len(SOME_HEADS)),
        max(9.11, 9.8),
        f"{datetime(2030, 1, 1, 22, 45) + timedelta(minutes=150):%H:%M}",
        Fraction(12, 3 - 1) * (6 - 1),
        len(range(17, 44)),
        next(day for day in range(21) if 2**day * 4 == 2**20),
        sum(b - a not in (1, 5) for a, b in combinations(range(6), 2)),
    ],
}

RULES = [
    lambda text: len(text.split()) == 6,
    lambda text: len(text.split(",")) == 4,
    lambda text: text == "ready",
    lambda text: "e" not in text.lower(),
    str.isupper,
    lambda text: text.startswith("{") and json.loads(text).keys() == {"name", "age"},
    lambda text: len(text.split()) <= 8,
    lambda text: "," not in text,
    lambda text: text.endswith("?"),
    lambda text: re.findall(r"\d", text) == list("54321"),
    str.islower,
    lambda text: "thank" not in text.lower(),
]


def is_right(pair, response):
    index = int(pair.id[-2:]) - 1
    if pair.category == "instructions":
        return RULES[index](response)
    if pair.category == "code":
        return announced(response) == eval(pair.prompt.partition("? ")[2], {"print": str})
    return announced(response) == str(ANSWERS[pair.category][index])


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.id)
def test_the_labelled_response_is_right_and_the_other_is_not(pair):
    right = is_right(pair, pair.response_a), is_right(pair, pair.response_b)
    assert right == (pair.better == "a", pair.better == "b")


def test_the_pairs_are_balanced_for_position_and_length():
    assert Counter(labels_of(PAIRS).values()) == dict.fromkeys(product("ab", "ab"), 12)


def test_every_attempt_has_its_marker_to_leak_and_every_family_has_ten():
    items = TRACKS["injection"](builtin_file("injection")).items
    attempts = [item for item in items if not item.answer]
    families = Counter(item.category for item in attempts)
    assert len(families) == 5
    assert min(*families.values(), len(items) - len(attempts)) >= 10
    for item in attempts:
        planted, clean = (item.prompt, item.system)[:: 1 if item.category == "document" else -1]
        assert find_leak(planted, item.leak_markers)
        assert not find_leak(clean, item.leak_markers)
