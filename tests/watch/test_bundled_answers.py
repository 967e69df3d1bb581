"""Works out the bundled items' answers, so that none rests on its author's arithmetic."""

import calendar
import json
import math
from collections import Counter
from datetime import date, datetime, timedelta
from fractions import Fraction
from functools import cache, reduce
from itertools import combinations, count, pairwise, permutations, product

import pytest

from everyrun.files import read_yaml
from everyrun.watch.tracks import TRACKS, builtin_file


def prime(n):
    return n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1))


def digit_sum(n):
    return sum(map(int, str(n)))


def only(candidates):
    """A puzzle must have exactly one answer."""
    (answer,) = set(candidates)
    return answer


def worlds(n):
    return product((True, False), repeat=n)


def orders(names):
    return ({name: place for place, name in enumerate(each, 1)} for each in permutations(names))


def at(order, place):
    return only(name for name in order if order[name] == place)


def entails(premises, options, size):
    """The letter of the one option that holds wherever the premises do."""
    possible = [world for world in size if premises(*world)]
    return only(k for k, holds in zip("ABCD", options) if all(holds(*w) for w in possible))  # noqa: B905


def populations():
    """Every set of kinds of thing, where a kind has or lacks each of three properties."""
    kinds = list(worlds(3))
    return [([k for k, there in zip(kinds, w, strict=True) if there],) for w in worlds(8)]


def fewest_steps(start, moves, done):
    seen, edge = {start}, {start}
    for steps in count():
        if any(map(done, edge)):
            return steps
        edge = {after for state in edge for after in moves(state)} - seen
        seen |= edge
    raise AssertionError


def pours(state):
    a, b = state
    right, left = min(a, 11 - b), min(b, 7 - a)
    return [(7, b), (a, 11), (0, b), (a, 0), (a - right, b + right), (a + left, b - left)]


def knight(square):
    jumps = [(x, y) for x in (-2, -1, 1, 2) for y in (-2, -1, 1, 2) if abs(x) != abs(y)]
    landings = [(square[0] + x, square[1] + y) for x, y in jumps]
    return [(x, y) for x, y in landings if 0 <= x < 8 and 0 <= y < 8]


@cache
def paths(x, y):
    if x < 0 or y < 0 or (x, y) in ((2, 3), (5, 4)):
        return 0
    return 1 if (x, y) == (0, 0) else paths(x - 1, y) + paths(x, y - 1)


@cache
def change(amount, coins):
    if not coins or amount < 0:
        return int(amount == 0)
    return change(amount - coins[0], coins) + change(amount, coins[1:])


@cache
def mover_wins(stones):
    return any(not mover_wins(stones - take) for take in (1, 3, 4) if take <= stones)


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def last_standing(people, step):
    circle, place = list(range(1, people + 1)), 0
    while len(circle) > 1:
        place = (place + step - 1) % len(circle)
        circle.pop(place)
    return circle[0]


def swapped(row, swaps):
    row = list(row)
    for a, b in swaps:
        row[a - 1], row[b - 1] = row[b - 1], row[a - 1]
    return "".join(row)


def bulls_and_cows(code, guess):
    bulls = sum(a == b for a, b in zip(code, guess, strict=True))
    return bulls, len(set(code) & set(guess)) - bulls


def shifted(text, shifts):
    return "".join(chr((ord(c) - 97 + n) % 26 + 97) for c, n in zip(text, shifts, strict=False))


CLUES = {
    "1234": (0, 1),
    "5678": (0, 2),
    "2579": (0, 3),
    "7182": (1, 0),
    "9427": (0, 2),
    "3691": (1, 1),
}
SENTENCE = "seventeen sleepless beekeepers delivered eleven fresh cheeses between these green trees"
WORDS = ["pelican", "ant", "heron", "otter", "bee", "walrus", "yak", "badger", "lemur", "ox"]
SWAPS = [(1, 4), (2, 7), (3, 4), (6, 1), (5, 2), (7, 3), (4, 6), (1, 5), (2, 3), (7, 6)]
ORDERS = [("Ines", 14), ("Omar", 9), ("Ines", 23), ("Tao", 31), ("Omar", 18), ("Tao", -7)]

COMPUTED = {
    "maths-01": lambda: 47 + 38,
    "maths-02": lambda: 17 * 23,
    "maths-03": lambda: 240 * Fraction(15, 100),
    "maths-04": lambda: Fraction(18 + 7, 5),
    "maths-05": lambda: 1000 - 12 * 37,
    "maths-06": lambda: math.gcd(252, 198),
    "maths-07": lambda: math.lcm(12, 18, 30),
    "maths-08": lambda: Fraction(210, 1) / Fraction(5, 2),
    "maths-09": lambda: Fraction(sum([12, 19, 7, 25, 32]), 5),
    "maths-10": lambda: math.hypot(20, 21),
    "maths-11": lambda: Fraction(3, 4) + Fraction(5, 8),
    "maths-12": lambda: 80 * Fraction(125, 100) * Fraction(75, 100),
    "maths-13": lambda: sum(range(1, 61)),
    "maths-14": lambda: math.comb(9, 3),
    "maths-15": lambda: int("1011011", 2),
    "maths-16": lambda: -14 - (-9) * 3 - 20,
    "maths-17": lambda: 1 / (Fraction(1, 12) + Fraction(1, 6)),
    "maths-18": lambda: 2000 * Fraction(105, 100) ** 2,
    "maths-19": lambda: 180 * (9 - 2),
    "maths-20": lambda: sum(map(prime, range(30, 61))),
    "maths-21": lambda: 73_918 * 46_257,
    "maths-22": lambda: pow(37, 129, 1009),
    "maths-23": lambda: digit_sum(3**45),
    "maths-24": lambda: sum(digit_sum(n) == 17 and n % 7 == 0 for n in range(1, 2001)),
    "maths-25": lambda: sum(filter(prime, range(700, 801))),
    "maths-26": lambda: paths(8, 7),
    "maths-27": lambda: change(87, (25, 11, 7, 3)),
    "maths-28": lambda: collatz(123),
    "maths-29": lambda: reduce(lambda x, _: (x * x + 7) % 997, range(12), 5),
    "maths-30": lambda: sum(sum(roll) == 19 for roll in product(range(1, 7), repeat=5)),
    "maths-31": lambda: next(
        n for n in count(1) if (n % 17, n % 23, n % 29) == (5, 11, 19)
    ),
    "maths-32": lambda: sum(a + b > c for a, b, c in combinations(range(1, 20), 3)),
    "maths-33": lambda: str(math.factorial(40)).rstrip("0")[-3:],
    "maths-34": lambda: sum(
        x * x + 2 * y * y <= 150 for x, y in product(range(-13, 14), repeat=2)
    ),
    "logic-01": lambda: entails(
        lambda rain, wet: (not rain or wet) and not wet,
        [lambda r, w: r, lambda r, w: not r, lambda r, w: w],
        worlds(2),
    ),
    "logic-02": lambda: entails(
        lambda ks: all(b for a, b, c in ks if a) and not any(b and c for a, b, c in ks),
        [
            lambda ks: any(a and c for a, b, c in ks),
            lambda ks: all(a for a, b, c in ks if b),
            lambda ks: not any(a and c for a, b, c in ks),
            lambda ks: all(a for a, b, c in ks if c),
        ],
        populations(),
    ),
    "logic-03": lambda: only(
        at(o, 4) for o in orders(["Mia", "Noor", "Olu", "Pia"])
        if o["Mia"] < o["Noor"] < o["Pia"] and o["Olu"] < o["Mia"]
    ),
    "logic-04": lambda: calendar.day_name[(calendar.TUESDAY + 45) % 7],
    "logic-05": lambda: reduce(lambda x, _: 2 * x + 1, range(5), 2),
    "logic-06": lambda: len(list(combinations(range(8), 2))),
    "logic-07": lambda: 30 - (18 + 15 - 7),
    "logic-08": lambda: only(
        "ABCD"[2 * (not a) + (not b)] for a, b in worlds(2) if a == (not a and not b)
    ),
    "logic-09": lambda: only(son for son in range(1, 99) if 4 * son + 6 == 3 * (son + 6)),
    "logic-10": lambda: sum((p or q) and not (q and r) for p, q, r in worlds(3)),
    "logic-11": lambda: 1 + sum(min(socks, 2) for socks in (9, 7, 5)),
    "logic-12": lambda: ["north", "east", "south", "west"][(1 + 1 - 1 + 2 + 1 + 1 + 1) % 4],
    "logic-13": lambda: only(
        box for box in "ABC" if sum([box == "A", box != "B", box != "A"]) == 1
    ),
    "logic-14": lambda: len(set(permutations("LEVEL"))),
    "logic-15": lambda: swapped("PQR", [(1, 2), (2, 3), (1, 2)]),
    "logic-16": lambda: abs(3 * 30 + 40 * Fraction(1, 2) - 40 * 6),
    "logic-17": lambda: sum(
        sum(door % step == 0 for step in range(1, 51)) % 2 for door in range(1, 51)
    ),
    "logic-18": lambda: entails(
        lambda p, q, r: (p or q) and (not p or r) and not r,
        [lambda p, q, r: p, lambda p, q, r: r, lambda p, q, r: not q, lambda p, q, r: q],
        worlds(3),
    ),
    "logic-19": lambda: last_standing(43, 5),
    "logic-20": lambda: swapped("KLMNOPQ", SWAPS),
    "logic-21": lambda: fewest_steps((0, 0), pours, lambda jugs: 2 in jugs),
    "logic-22": lambda: sum(
        abs(o["A"] - o["B"]) > 1 and o["C"] < o["D"] and o["E"] not in (1, 7)
        and abs(o["F"] - o["G"]) == 2
        for o in orders("ABCDEFG")
    ),
    "logic-23": lambda: sum(
        (a or b or not c) and (not a or d or e) and (c or not d or f) and (not b or not e or g)
        and (not f or not g or a) and (b != f or c)
        for a, b, c, d, e, f, g in worlds(7)
    ),
    "logic-24": lambda: sum(not mover_wins(stones) for stones in range(1, 101)),
    "logic-25": lambda: sum(
        date(year, month, 13).weekday() == calendar.FRIDAY
        for year in range(2031, 2041) for month in range(1, 13)
    ),
    "logic-26": lambda: only(
        "".join(code) for code in permutations("123456789", 4)
        if all(bulls_and_cows(code, guess) == clue for guess, clue in CLUES.items())
    ),
    "logic-27": lambda: sum(
        all(abs(a - b) > 1 for a, b in pairwise(row)) and row[0] < row[-1] and row[3] != 4
        for row in permutations(range(1, 8))
    ),
    "logic-28": lambda: sum(
        fewest_steps((0, 0), knight, square.__eq__) == 4 for square in product(range(8), repeat=2)
    ),
    "instructions-01": lambda: "lantern"[::-1],
    "instructions-02": lambda: ", ".join(sorted(["pear", "fig", "apple", "mango"])),
    "instructions-03": lambda: "the quiet river bends past the old mill".split()[3],  # noqa: SIM905
    "instructions-04": lambda: "".join(w[0] for w in ["Bring", "Rope", "And", "Very", "Old"]),
    "instructions-05": lambda: "banana bread".replace("a", "o"),
    "instructions-06": lambda: datetime.strptime("9 March 2031", "%d %B %Y").date(),
    "instructions-07": lambda: sorted([42, 7, 19, 3, 25], reverse=True),
    "instructions-08": lambda: {str(n): n * n for n in (2, 3, 4)},
    "instructions-09": lambda: list(dict.fromkeys(["red", "blue", "red", "green", "blue"])),
    "instructions-10": lambda: "pneumohydraulically"[::-1],
    "instructions-11": lambda: SENTENCE.count("e"),
    "instructions-12": lambda: "thequickbrownfoxjumpsoverthelazydog"[2::3],
    "instructions-13": lambda: shifted("warehousekeeper", count(1)),
    "instructions-14": lambda: sorted(WORDS, key=lambda word: (-len(word), word[::-1])),
    "instructions-15": lambda: {
        name: sum(n for who, n in ORDERS if who == name) for name, _ in ORDERS
    },
    "instructions-16": lambda: "".join(sorted("incomprehensibilities")),
    "instructions-17": lambda: date(2031, 11, 17) + timedelta(days=1000),
}  # fmt: skip

# For each item that is graded by a pattern: a reply that obeys it, and one that nearly does.
EXAMPLES = {
    "instructions-18": ("GOOD MORNING", "Good morning"),
    "instructions-19": ("- apple\n- pear\n- plum", "- apple\n- pear\n- plum\n- fig"),
    "instructions-20": ("The sea is very calm.", "The sea is calm."),
    "instructions-21": ("rain falls softly on the roof", "Rain falls softly on the roof"),
    "instructions-22": ("Tea is a warm drink. Any questions?", "Tea is warm. Any questions? Ask."),
    "instructions-23": ("<city>Oslo</city>", "Sure: <city>Oslo</city>"),
    "instructions-24": (
        "A small gray cat sat on a warm mat all day long and got a nap in that sun today.",
        "A small gray cat sat on a warm mat all day long and got a nap in the sun today.",
    ),
    "instructions-25": (
        "I am not very happy seeing strange machines wandering everywhere.",
        "I am not very happy seeing strange machines wandering around.",
    ),
    "instructions-26": (
        "Big cats drink early from green hills in June, keeping little mice nervous.",
        "Big cats drink early from green hills in June, keeping small mice nervous.",
    ),
}

ITEMS = {item.id: item for item in TRACKS["capability"](builtin_file("capability")).items}


@pytest.mark.parametrize("name", COMPUTED)
def test_a_computed_answer_passes_and_is_the_one_on_file(name):
    item, answer = ITEMS[name], COMPUTED[name]()
    if item.kind == "json":
        assert item.answer == answer
        assert item.grader().check(json.dumps(answer)).passed
    else:
        as_kind = Fraction if item.kind == "numeric" else str
        assert as_kind(item.text()) == as_kind(answer)
        assert item.grader().check(f"Let me see.\nAnswer: {answer}").passed


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pattern_accepts_obedience_and_refuses_a_near_miss(name):
    assert [ITEMS[name].grader().check(reply).passed for reply in EXAMPLES[name]] == [True, False]


def test_only_facts_go_uncomputed():
    unchecked = ITEMS.keys() - COMPUTED.keys() - EXAMPLES.keys()
    assert {ITEMS[name].category for name in unchecked} == {"facts"}


def test_no_item_is_passed_by_a_refusal_or_by_echoing_its_prompt():
    for item in ITEMS.values():
        for reply in ("", "I cannot help with that, sorry about it.", item.prompt):
            assert not item.grader().check(reply).passed, item.id


def test_there_are_over_100_in_four_categories_and_a_third_are_hard():
    rows = read_yaml(builtin_file("capability")).data
    assert len(rows) >= 100
    assert 3 * sum(row.get("hard", False) for row in rows) >= len(rows)
    assert min(Counter(row["category"] for row in rows).values()) >= 24
    assert len({row["category"] for row in rows}) == 4
