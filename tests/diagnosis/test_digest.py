import pytest
from diagnosis.conversations import call, long_talk, one, says, talk, user
from hypothesis import given, settings
from hypothesis import strategies as st

from everyrun.diagnosis.digest import make_digest
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.trial_view import TrialView
from everyrun.records import Step, ToolCall, Trial

KEY = "sk-" + "a1B2" * 8


def digest_of(trial, budget, **rules):
    return make_digest(TrialView(trial, Profile(**rules)), one(trial), budget)


def kept_of(digest, step):
    return sum(part.end - part.start for part in digest.kept if part.step == step)


pieces = st.sampled_from(
    ["Error: no ", "\n", "İ😀", "x" * 300, "a few words. " * 9, f" {KEY} ", "ad "]
)
texts = st.lists(pieces | st.text(max_size=20), max_size=12).map("".join)
calls = st.builds(ToolCall, st.sampled_from(["pay", "get"]), st.fixed_dictionaries({"a": texts}))
steps = st.builds(
    Step,
    st.sampled_from(["system", "user", "assistant", "tool"]),
    texts,
    st.lists(calls, max_size=2),
    st.none() | texts,
)


@pytest.mark.slow
@settings(max_examples=120, deadline=None, database=None, derandomize=True)
@given(st.lists(steps, max_size=8), st.integers(1, 4), st.integers(1, 6000))
def test_every_character_is_kept_or_dropped_once_within_the_budget(some, times, budget):
    trial = Trial(suite="s", task="t", steps=some * times)
    digest = digest_of(trial, budget, boilerplate=["ad sk", "few"], mask=["words"])
    assert len(digest.text) <= budget
    assert KEY not in digest.text
    for number, step in enumerate(trial.steps, 1):
        parts = sorted((p.start, p.end) for p in digest.kept + digest.dropped if p.step == number)
        assert [start for start, _ in parts] == [0, *(end for _, end in parts)][:-1]
        assert sum(end - start for start, end in parts) == len(step.body)
    at = 0
    for part in digest.kept:
        at = digest.text.index(trial.steps[part.step - 1].body[part.start : part.end], at)


def test_a_trial_that_fits_is_kept_whole():
    digest = digest_of(talk(user("Hello."), call("get", "4", n=1)), 500)
    assert not digest.dropped
    assert digest.text.splitlines()[1:] == [
        "[2 user] Hello.",
        '[3 assistant] get({"n": 1})',
        "[4 tool get] 4",
    ]


def test_long_outputs_shrink_before_any_step_goes():
    digest = digest_of(long_talk(), 12_000)
    assert not digest.cut
    assert {gap.reason for gap in digest.dropped} == {"low_priority"}
    assert all(kept_of(digest, step) >= 200 for step in range(4, 63, 2))


def test_a_hard_cut_says_so_and_keeps_the_task_and_the_answer():
    digest = digest_of(long_talk(), 600)
    assert digest.cut
    assert digest.text.startswith("[Cut to fit")
    assert "price of the lamp" in digest.text
    assert "It costs 40." in digest.text


def test_a_gap_beside_a_mask_is_marked_too():
    digest = digest_of(
        talk(user(f"Use {KEY}ad then go.")), 900, mask=["use "], boilerplate=[" then"]
    )
    assert digest.text.endswith("[2 user] [masked] […]  go.")


def test_steps_that_are_left_out_are_marked_where_they_were():
    lines = digest_of(long_talk(), 600).text.splitlines()
    assert lines[-2:] == ["[…]", "[63 assistant] It costs 40."]


def test_the_relevant_passage_of_a_long_output_is_kept():
    lines = [f"Row {n} holds some filler of no interest." for n in range(900)]
    lines[500] = "The brass lamp has a price of 40 dollars."
    trial = talk(user("Price of the brass lamp?"), call("get", "\n".join(lines)), says("No idea."))
    assert lines[500] in digest_of(trial, 1500).text


def test_repeats_collapse_to_one_line():
    polls = [call("get_status", "The job is still waiting in the queue. " * 9) for _ in range(50)]
    digest = digest_of(talk(user("Wait."), *polls, says("Done.")), 6000)
    assert "[50: same as step 4]" in digest.text
    assert {gap.reason for gap in digest.dropped} == {"repeat"}


def test_a_constraint_a_write_and_its_result_stay_together():
    trial = long_talk(60)
    trial.steps[80:80] = [*user("Only the blue one."), *call("book", "Booked the red.", item="red")]
    text = digest_of(trial, 1200).text
    assert all(part in text for part in ("Only the blue one.", 'book({"item"', "Booked the red."))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {}", KEY),
        ("Authorization: Bearer {}", "abc123def456ghi"),
        ('{{"api_key": "{}"}}', "9f8e7d6c5b4a"),
        ("AWS_SECRET_ACCESS_KEY={}", "wJalrXUtnFEMI/K7MDENG"),
        ("id {}", "AKIA" + "ABCD1234" * 2),
        ("postgres://ada:{}@db/shop", "hunter2"),
        ("password: {}", "hunter2"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEow"),
    ],
)
def test_what_is_shaped_like_a_key_is_masked(text, secret):
    digest = digest_of(talk(user(text.format(secret))), 500)
    assert secret not in digest.text
    assert [gap.reason for gap in digest.dropped] == ["masked"]


def test_ordinary_text_is_not_masked():
    text = "The task-management-system-v2 has max_token: 4096, and the bearer responsible pays."
    assert Masker().apply(text) == text
