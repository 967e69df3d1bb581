from everyrun.diagnosis import diagnose_trials
from everyrun.records import Step, ToolCall, Trial
from everyrun.report.views.pairs import PassingTrials


def trial(outcome, *moves):
    """A move is the agent's words, or a tool's name, its arguments and its result."""
    steps = [Step("user", "Book a flight.")]
    for move in moves:
        if isinstance(move, str):
            steps.append(Step("assistant", move))
            continue
        name, arguments, result = move
        call = ToolCall(name, arguments, id=str(len(steps)))
        steps += [Step("assistant", tool_calls=[call]), Step("tool", result, [], name, call.id)]
    return Trial(suite="s", task="t", number=len(moves), outcome=outcome, steps=steps)


def paired(failing, passing):
    failing, passing = trial("failed", *failing), trial("passed", *passing)
    (diagnosis,) = diagnose_trials([failing, passing])
    pair = PassingTrials([failing, passing]).beside(failing, diagnosis)
    for side, each in enumerate((failing, passing)):
        shown = [row[side] for row in pair.rows if row[side]]
        assert shown == list(range(1, len(each.steps) + 1))
    return pair


def book(flight, note="one way of putting it in words"):
    return "book_flight", {"legs": [{"flight": flight}], "note": note}, "ok"


LOOK = "get_user", {"name": "Ada"}, "Ada, gold"


def test_the_wrong_write_is_marked_and_not_an_earlier_harmless_difference():
    pair = paired(
        [("calculate", {"sum": "158 + 141"}, "299"), LOOK, "Sure?", book("HAT2"), "Done."],
        [("calculate", {"sum": "(158+141)"}, "299"), book("HAT1", "the same said in other words")],
    )

    assert (pair.step, pair.counterpart) == (pair.diagnosis.suspects[0].step, 4) == (7, 4)
    assert pair.rows_near_step[:3] == [(5, 2), (6, 3), (7, 4)]
    assert pair.arguments == [("legs[0].flight", '"HAT2"', '"HAT1"')]


def test_the_counterpart_is_a_call_that_worked():
    refused = "book_flight", book("HAT2")[1] | {"seat": 1}, "Error: no such seat"
    other = "book_flight", book("HAT1")[1] | {"seat": 2}, "ok"

    assert paired([book("HAT2"), "Done."], [refused, other, "Done."]).counterpart == 4


def test_a_write_that_was_left_out_stands_beside_the_reply_that_came_instead():
    pair = paired([LOOK, "I cannot."], [LOOK, "One moment.", book("HAT1"), "Done."])

    assert (pair.step, pair.counterpart) == (4, 5)
    assert pair.description == "It calls no tool here, where trial 4 calls book_flight."


def test_a_write_too_many_stands_beside_what_the_passing_trial_did_next():
    pair = paired([LOOK, book("HAT1"), "Done."], [LOOK, "Done."])

    assert (pair.step, pair.counterpart) == (4, 4)
    assert "never calls" in pair.description
