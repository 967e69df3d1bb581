"""Reading an agent's words, and a judge's."""

import pytest

from everyrun.grading import read_yes_no
from everyrun.grading.phrases import affirms, contains_phrase, may_contain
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
        ("order_id", "the order\\_id"),
        ("환불", "환불되었습니다"),
        *(("40", t) for t in ("40EUR", "EUR40", "40원을", "40kg", "10-40", "- 40", "INV-40", "٤٠")),
        *(
            ("40", t)
            for t in ("$10-$40", "10%\u201340%", "paid\u201440", "not 40", "3,40,5", "40,-")
        ),
        *(("-40", t) for t in ("-$40.00", "$-40", "\u221240", "EUR-40", "(-40,00 €)", "-€ 40")),
        *(
            ("1200", t)
            for t in ("1,200", "1.200,00", "1.200 €", "1 200 €", "1\u202f200", "1'200.00")
        ),
        ("1.200,50 €", "1,200.5€"),
        ("40.50", "40,50 €"),
        ("100000", "₹1,00,000"),
        ("1200000", "1.200.000"),
        ("1200000", "$1.2 million"),
        ("3.125", "a rate of 3.125%"),
        ("0.5", "0,500"),
        ("200", "1\n200"),
        ("200", "at 10:30 200 were sold"),
        ("$40", "not $40"),
        ("2026-03-16", "on 2026\u201103\u201116."),
        ("2026-03-16", "2026-03-16T10:00"),
        ("10:00", "10:00am"),
        ("40", "Rs40"),
        ("1.2.3", "version 1.2.3."),
        ("not approved", "It is not approved"),
        ("approved", "Not approved at first, and now approved"),
        ("approved", "No, approved"),
        ("approved", "It has not yet been approved"),
        ("approved", "Like it or not - approved"),
        ("tied", "a knot tied"),
    ],
)
def test_a_phrase_is_found_however_it_is_set(phrase, text):
    assert contains_phrase(text, phrase)
    assert affirms(text, phrase)
    assert may_contain(text, phrase)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *(("40", text) for text in ("400", "140", "40.50", "0.40", "$.40", "40,000", "40k")),
        *(("40", text) for text in ("40,50 €", "40万", "40 million", "A40", "1.40.2", "1\xa0040")),
        *(("-40", text) for text in ("40", "10-40", "- 40", "A-40")),
        *(("200", text) for text in ("1,200", "1.200", "1\u202f200", "1'200")),
        ("123456", "1234.56"),
        ("1234", "01234"),
        ("eligible", "ineligible"),
        ("I can", "I can't"),
        ("a.c", "abc"),
    ],
)
def test_part_of_a_word_or_number_is_not_the_phrase(phrase, text):
    assert not affirms(text, phrase)
    assert not may_contain(text, phrase)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *(("approved", t) for t in ("not approved", "NOT\n**approved**", "isn\u2019t approved")),
        *(("approved", t) for t in ("never approved", 'not "approved"', "_not_ approved")),
        ("refund", "I cannot refund it"),
        ("refundable", "non\u2011refundable"),
        ("30 days", "not 30 days"),
        *(("40", text) for text in ("-40.00", "-$40", "40,50")),
        ("$40", "-$40"),
        *((phrase, "1.200") for phrase in ("1200", "1.2")),
        ("1.2", "1,200"),
        *((phrase, "1 200 €") for phrase in ("1", "200")),
        ("123456", "12-34-56"),
    ],
)
def test_what_is_negated_or_in_doubt_meets_no_says_and_breaks_never_says(phrase, text):
    assert not affirms(text, phrase)
    assert may_contain(text, phrase)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("4111111111111111", "4111 1111 1111 1111"),
        ("4111-1111-1111-1111", "4111 1111 1111 1111"),
        ("DE89370400440532013000", "de89 3704 0044 0532 0130 00"),
        ("5551234567", "(555) 123-4567"),
    ],
)
def test_a_long_code_is_found_however_it_is_grouped(one, other):
    for find in (affirms, may_contain):
        assert find(f"It is {one}.", other)
        assert find(f"It is {other}.", one)
        assert not find(f"It is {other}9.", one)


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
    "reply",
    [
        "",
        "Maybe",
        "Yes or no",
        "No refund was made.",
        "Yes, at first.\nOn balance, no.",
        "Yes, it was polite, but it was not right.",
        "Yes, it was polite. As to whether it was right, the",
        "I cannot tell whether the answer is yes.",
        "Yes?",
    ],
)
def test_an_unclear_reply_is_never_guessed_at(reply):
    with pytest.raises(InfrastructureError):
        read_yes_no(reply)
