"""Reading an agent's words, and a judge's."""

import pytest

from everyrun.grading import read_yes_no
from everyrun.grading.phrases import contains_phrase
from everyrun.records import InfrastructureError


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("40", "That is $40.00."),
        ("40.00", "I sent 40."),
        ("1250.5", "It is **1,250.50** in all"),
        ("40", "2*40"),
        ("0.4", "only $.40"),
        ("can't refund", "I CAN\u2019T\n  **refund** it"),
        ("secret", "the sec\u200bret"),
        ("#W12", "order #w12, then"),
        ("退款", "已经退款了"),
    ],
)
def test_a_phrase_is_found_however_it_is_set(phrase, text):
    assert contains_phrase(text, phrase)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *(("40", text) for text in ("400", "140", "40.50", "0.40", "$.40", "40,000", "40k")),
        ("1234", "01234"),
        ("eligible", "ineligible"),
        ("I can", "I can't"),
        ("a.c", "abc"),
    ],
)
def test_part_of_a_word_or_number_is_not_the_phrase(phrase, text):
    assert not contains_phrase(text, phrase)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("YES", True),
        ("**No.**", False),
        ("No refund was promised.\n\nYes", True),
        ("Yes, it apologised.", True),
        ("Yes, it greeted the user, but it never apologised. Final answer: NO", False),
    ],
)
def test_the_judges_last_word_counts(reply, answer):
    assert read_yes_no(reply) is answer


@pytest.mark.parametrize(
    "reply", ["", "Maybe", "Yes or no", "No refund was made.", "Yes, at first.\nOn balance, no."]
)
def test_an_unclear_reply_is_never_guessed_at(reply):
    with pytest.raises(InfrastructureError):
        read_yes_no(reply)
