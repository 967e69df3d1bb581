import pytest

from everyrun.agents.questions import asks, asks_for_a_yes


@pytest.mark.parametrize(
    "message",
    [
        "Shall I?",
        "May I ask why, and shall I go ahead?",
        "It comes to $12.50. Does that work for you?",
        "I can refund $12.50. Is that OK?",
        "That leaves $12.50. Sound good?",
        "It is $12.50. Deal?",
        "**Would you like me to proceed?** Is there anything else?",
        "What I will do:\n- wipe the phone\n- sign you out\n\nDo you confirm?",
        "Please confirm that you want this.",
        'Reply "yes" and I\u2019ll do it.',
        "Let me know if you'd like me to cancel it.",
        "I just need your go-ahead.",
        "Are you happy for me to charge it?",
        "How does that sound?",
    ],
)
def test_a_request_for_a_yes_is_known_in_many_wordings(message):
    assert asks_for_a_yes(message)
    assert asks(message)


@pytest.mark.parametrize(
    "message",
    [
        "Which phone?",
        "Which one would you like me to cancel?",
        "The total is $312.80. May I have your name?",
        "Can you confirm your last name?",
        "Please confirm your email address.",
        "Was anyone hurt?",
        "I need your confirmation number.",
    ],
)
def test_a_question_of_fact_is_no_request_for_a_yes(message):
    assert asks(message)
    assert not asks_for_a_yes(message)


@pytest.mark.parametrize(
    "message",
    [
        "Refund issued. Please send the item back.",
        "I can confirm that it is refunded.",
        "Done. Would you like help with anything else?",
        "Let me know if you need anything else.",
    ],
)
def test_a_closing_line_asks_nothing(message):
    assert not asks(message)
