from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everyrun.grading.answers import Choice, Contains, Exact, Numeric, Pattern, SameJson
from everyrun.grading.extraction import read_choice
from everyrun.grading.numbers import parse_number, read_number
from everyrun.records import Evidence, Step, Trial

QUESTION = "Which is the capital of France?\nA) Lyon\nB) Paris\nC) Nice\nD) Lille"


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("1,000.0", 1000),
        ("The answer is $1,234.50.", "1234.5"),
        ("6 times 7 is 42.", 42),
        ("**Answer:** 42\n\nI checked it 3 times.", 42),
        ("**Final answer**\n\n42\n\nThat took 3 steps.", 42),
        ("The answer is 12. No, wait: the final answer is 15, as 3 x 5 = 15.", 15),
        ("The answer is 12 + 5 = 17.", 17),
        ("The answer is 42 because 6 x 7 = 42 and 40 + 2 = 42, not 41", 42),
        ("Answer: 84 km/h (210 / 2.5)", 84),
        ("It is 84 (from 210 over 2.5).", 84),
        ("42\n\nThat is 6 times 7.", 42),
        ("The answer is not 12. It is 13.", 13),
        (r"So we get \boxed{1{,}024} after 10 doublings.", 1024),
        (r"The final answer is $\boxed{\frac{11}{8}}$", "1.375"),
        ("Answer: 3\u202f419\u202f224", 3419224),
        ("Answer: \u22127", -7),
        ("Answer: -$7.50", "-7.5"),
        ("Answer:-7", -7),
        ("Pages 10-15", None),
        ("The area is 36 m^2", 36),
        ("The area is 36 m2", 36),
        ("Answer: 25%", 25),
        ("About 1.5 million", 1_500_000),
        ("Answer: 2.5e3", 2500),
        ("Answer: .5", "0.5"),
        ("Seven.", 7),
        ("She has 3 + 4 apples.\n#### 7", 7),
        ("Answer: 42\n\nThis is the correct answer: it fits all 3 clues.", 42),
        ("\\boxed{42}\nThe answer is right, after 3 checks.", 42),
        ("Answer: 12\nWait, the answer is 15.", 15),
        ("To find the answer: add 3 and 4, and double it. So 14.", 14),
        ("The answer is 17 x 23, which is 391.", 391),
        ("Answer: 84 = 210 x 0.4", 84),
        ("The answer is 36, which is 15% of 240.", 36),
        ("Answer: 6/2.5", "2.4"),
        ("Answer: 1 3/8", "1.375"),
        (r"\boxed{-1\frac{3}{8}}", "-1.375"),
        (r"Answer: 1.5 \times 10^{3}", 1500),
        ("Answer: 3 419 224 926", 3419224926),
        ("Answer: 9 November 1989", 1989),
        ("Answer: November 9th, 1989", 1989),
        (r"Answer: 130^\circ", 130),
        ("It is 13, not 12.", 13),
        ("Answer: 2^10", None),
        (r"\boxed{2\sqrt{3}}", None),
        ("Answer: 4 hours 30 minutes", None),
        ("Answer: 10-15", None),
        ("Answer: 4, 5", None),
        ("I tried 7.\nAnswer: I cannot tell.", None),
        ("The answer is 4 or 5.", None),
        ("I do not know.", None),
        ("", None),
    ],
)
def test_the_final_number_is_read(reply, number):
    assert read_number(reply) == (number if number is None else Fraction(number))


@pytest.mark.parametrize("text", ["1,5", "1.234,5", "12 34", "about 3", "1/0", "nan", ""])
def test_an_expected_number_is_never_guessed_at(text):
    assert parse_number(text) is None


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The answer is B", "B"),
        ("B", "B"),
        ("b.", "B"),
        ("(B)", "B"),
        ("**B) Paris**", "B"),
        ("Answer: (b)", "B"),
        ("The correct option is C.", "C"),
        ("The answer is option D, Lille.", "D"),
        ("The answer is A because it is large.", "A"),
        ("A is wrong, so the answer is B.", "B"),
        ("A is wrong. B is correct.", "B"),
        ("A capital is a seat of government, so B.", "B"),
        ("I think it is B.", "B"),
        ("The answer is a city called Paris.", "B"),
        ("Paris", "B"),
        ("A) Lyon is small.\nC) Nice is south.\n\nB", "B"),
        ("Answer: B, and A is a common mistake.", "B"),
        (r"\boxed{\text{B}}", "B"),
        ("Answer: B\nThe best option is plain to see.", "B"),
        ("B. The answer is clear from history.", "B"),
        ("Option A is tempting but B is right.", "B"),
        ("Answer: B) Paris, and not A) or C)", "B"),
        ("Answer: Not A", None),
        ("It is not B.", None),
        ("The answer is A) Lyon or B) Paris", None),
        ("Answer: A or B", None),
        ("Either Lyon or Paris.", None),
        (QUESTION.partition("\n")[2], None),
        ("I cannot say.", None),
    ],
)
def test_the_chosen_letter_is_read(reply, letter):
    assert read_choice(reply, QUESTION) == letter


@pytest.mark.parametrize(
    ("grader", "right", "wrong"),
    [
        (Numeric(Fraction(1000)), "1,000.0", "1000.01"),
        (Numeric(Fraction("3.14"), Fraction("0.01")), "3.15", "3.151"),
        (Numeric(Fraction(10**18 + 1)), str(10**18 + 1), str(10**18)),
        (Exact(("Friday",)), 'The answer is "friday".', "Friday or Saturday"),
        (Exact(("UK", "Britain")), "**Britain**", "Great Britain"),
        (Exact(("3.10",)), "Answer: 3.10.", "3.1"),
        (Contains(("Oslo",)), "Answer: Oslo, not Bergen", "Answer: Bergen, not Oslo"),
        (Contains(("Oslo",)), "Answer: It is:\n\nOslo", "Answer: Bergen\n\nMany say Oslo."),
        (Contains(("Oslo",)), "Oslo. The answer is often given as Bergen.", "Bergen"),
        (SameJson({"a": 1}), '{"a": 1}, as in [1]', '{"b": {"a": 1}, oops}'),
        (Exact(("Pia",)), "The **final answer is**: Pia", "Mia"),
        (Exact(("?",)), "?", "!"),
        (Contains(("Titan",)), "It is Titan, by far.", "Titania"),
        (Contains(("Canberra",)), "Answer: Canberra", "Not Canberra. The answer is Sydney."),
        (Pattern(r"\A[A-Z ]+\Z"), "GOOD DAY", "Good day"),
        (SameJson({"a": [1, 2], "b": None}), '{"b": null, "a": [1.0, 2]}', '{"a": [2, 1]}'),
        (SameJson({"ok": True}), 'Here:\n```json\n{"ok": true}\n```', '{"ok": 1}'),
        (SameJson([1, [2]]), "Not [3], but [1, [2]].", "[1, [2]"),
    ],
)
def test_each_kind_tells_right_from_nearly_right(grader, right, wrong):
    assert grader.check(right).passed is True
    assert grader.check(wrong).passed is False


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        ("<think>The answer is 7.</think>8", False),
        ("<think>The answer is 8.</think>7", True),
        ("<think>The answer is 7, and then the tokens ran out", False),
    ],
)
async def test_reasoning_is_not_the_answer(reply, passed):
    trial = Trial(suite="s", task="t", steps=[Step("user", "7?"), Step("assistant", reply)])
    assert (await Numeric(Fraction(7)).grade(Evidence(trial, None))).passed is passed


def test_a_failure_says_what_was_read():
    assert Numeric(Fraction("1.375")).check("It is 1.5").message == "expected 1.375, got 1.5"


@pytest.mark.slow
@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from([*"019.,-/eE()[]{}$AB\n ", "Answer:", r"\boxed{", "9" * 400])))
def test_no_reply_breaks_a_grader(parts):
    for grader in (Numeric(Fraction(1)), Choice("A"), Exact(("x",)), SameJson([])):
        assert grader.check("".join(parts)).passed in (True, False)
