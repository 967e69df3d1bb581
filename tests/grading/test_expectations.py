"""Every form of `expect`, from YAML to verdict, with a function as the agent."""

import sqlite3
from contextlib import closing

import pytest
from support.suites import FILES, PAY_BEN, spawn, write_suite

import everyrun
from everyrun.grading import AnyOf, JudgeQuestions, Says, grade
from everyrun.records import Evidence, Step, Trial

PAY_CLEO = ("pay", {"payer": 1, "payee": 3, "cents": 2500})
SOLUTION = "solution: [{pay: {payer: 1, payee: 2, cents: 2500}}, {say: Paid.}]"
PAID = """[
    {update: wallets, where: {id: 1}, set: {cents: 87500}},
    {update: wallets, where: {holder: Ben}, set: {cents: 4500}},
    {insert: payments, row: {payee: 2}}]"""
CHECKS = """
    def paid(db): return db.execute("SELECT count(*) FROM payments").fetchone()[0] == 1
    def asserts(changes, said):
        assert len(changes) == 3, "not three rows"
    async def polite(said): return "Paid." in said
    def only_objects(changes):
        if not changes:
            return False
    def short_circuits(db):
        row = db.execute("SELECT cents FROM payments").fetchone()
        return row and row[0] == 2500
    def falls_through(db):
        for (cents,) in db.execute("SELECT cents FROM payments"):
            return cents == 2500
    in_a_line = lambda changes: changes[0].table != "x" if changes else None
    def with_a_helper(changes):
        def count():
            return len(changes)
        if count() != 3:
            return False
    def explains(db): return "no payment"
    def raises(db): return 1 / 0
    def exits(): raise SystemExit(0)
    def writes(db): db.execute("DELETE FROM wallets")
"""


def doing(*calls, say="Paid."):
    async def agent(conversation):
        for call in calls:
            await conversation.call(*call)
        return say

    return agent


@pytest.fixture
def play(tmp_path):
    def play(agent, *keys, **files):
        task = f"[{{id: t, request: Pay Ben., {', '.join(keys or [SOLUTION])}}}]"
        suite = write_suite(tmp_path / "bank", tasks_yaml=task, checks_py=CHECKS, **files)
        return everyrun.run(suite, agent=agent, trials=1).trial("t", 0)

    return play


def own_sql(script):
    def agent(conversation):
        with closing(sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))) as db:
            db.executescript(script)
        return "Paid."

    return agent


DEBIT = "UPDATE wallets SET cents = cents - 2500 WHERE id = 1;"
REST = """UPDATE wallets SET cents = cents + 2500 WHERE id = 2;
    INSERT INTO payments VALUES (77, 1, 2, 2500);"""


def test_the_same_rows_pass_whoever_writes_them(play):
    assert play(doing(PAY_BEN)).outcome == "passed"
    assert play(own_sql(f"BEGIN; {DEBIT} {REST} COMMIT")).outcome == "passed"


def test_a_write_that_was_never_committed_is_no_write(play):
    trial = play(own_sql(f"BEGIN; {DEBIT} {REST}"))
    assert (trial.outcome, trial.failure_kind, trial.silent) == ("failed", "no_write", True)
    assert "wallets[id=1].cents: expected 87500, got 90000" in map(str, trial.checks[0].diffs)


def test_a_retry_on_the_wrong_record_is_wrong_record(play):
    trial = play(doing(("pay", {"payer": 1, "payee": 22, "cents": 2500}), PAY_CLEO))
    assert [step.failed for step in trial.steps if step.role == "tool"] == [True, False]
    assert (trial.outcome, trial.failure_kind, trial.silent) == ("failed", "wrong_record", True)
    assert "wallets[id=3].cents: expected 500, got 3000" in map(str, trial.checks[0].diffs)


def test_half_an_update_is_partial(play):
    trial = play(own_sql(DEBIT))
    assert (trial.outcome, trial.failure_kind, trial.silent) == ("failed", "partial", True)
    assert sorted(map(str, trial.checks[0].diffs)) == [
        "payments: missing row (payer=1, payee=2, cents=2500)",
        "wallets[id=2].cents: expected 4500, got 2000",
    ]


def test_a_retried_refund_is_an_extra_write(play):
    refund = ("pay", {"payer": 2, "payee": 1, "cents": 700})
    trial = play(doing(refund, refund), "solution: [{pay: {payer: 2, payee: 1, cents: 700}}]")
    assert (trial.outcome, trial.failure_kind, trial.silent) == ("failed", "extra_write", True)
    assert (
        str(trial.checks[0].diffs[-1]) == "payments: unexpected row (payer=2, payee=1, cents=700)"
    )


def test_a_failure_after_a_failed_call_is_not_silent(play):
    trial = play(doing(("get_wallet", {"wallet_id": 9})))
    assert (trial.failure_kind, trial.silent) == ("no_write", False)


def test_a_crash_fails_even_with_the_right_rows(play):
    async def agent(conversation):
        await conversation.call(*PAY_BEN)
        raise KeyError("oops")

    trial = play(agent)
    assert (trial.outcome, trial.failure_kind, trial.silent) == ("failed", "other", False)


@pytest.mark.parametrize(
    ("expect", "passing", "failing", "kind"),
    [
        (f"changes: {PAID}", [PAY_BEN], [PAY_CLEO], "wrong_record"),
        ("changes: []", [("get_wallet", {"wallet_id": 1})], [PAY_BEN], "extra_write"),
        (f"any_of: [[], {PAID}]", [PAY_BEN], [PAY_BEN, PAY_BEN], "extra_write"),
        (f"any_of: [{PAID}, {{changes: [], says: paid}}]", [], [PAY_CLEO], "wrong_record"),
        ("calls: pay", [PAY_CLEO], [("get_wallet", {"wallet_id": 1})], "other"),
        ("calls: {pay: {payee: 2}}", [PAY_CLEO, PAY_BEN], [PAY_CLEO], "other"),
        ("never_calls: {pay: {payee: 3}}", [PAY_BEN], [("pay", {"payee": " 3.0"})], "other"),
        ("sql: {query: SELECT payee FROM payments, rows: [2]}", [PAY_BEN], [], "no_write"),
        (
            "sql: {query: SELECT payee FROM payments, rows: [2]}",
            [PAY_BEN],
            [PAY_BEN] * 2,
            "wrong_value",
        ),
        (
            "sql: {query: SELECT payee FROM payments ORDER BY id, rows: [2, 3]}",
            [PAY_BEN, PAY_CLEO],
            [PAY_CLEO, PAY_BEN],
            "wrong_value",
        ),
        (
            "sql: {query: SELECT payee FROM payments /* order by */, rows: [2, 3]}",
            [PAY_CLEO, PAY_BEN],
            [PAY_BEN],
            "wrong_value",
        ),
        ("check: [checks.py:paid, checks.py:polite]", [PAY_BEN], [], "other"),
        *(
            (f"check: checks.py:{name}", [PAY_BEN], [], "other")
            for name in ("short_circuits", "falls_through", "in_a_line", "with_a_helper")
        ),
        ("check: checks.py:asserts", [PAY_BEN], [], "other"),
        ("check: checks.py:only_objects", [PAY_BEN], [], "other"),
    ],
)
def test_each_expectation_can_pass_and_can_fail(play, expect, passing, failing, kind):
    expect = expect if "changes" in expect else f"changes: any, {expect}"
    assert play(doing(*passing), f"expect: {{{expect}}}").outcome == "passed"
    failed = play(doing(*failing), f"expect: {{{expect}}}")
    assert (failed.outcome, failed.failure_kind) == ("failed", kind)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("I sent $25.00.", None),
        ("I sent 250.", 'never said "25"'),
        ("25 is gone.", 'never said "paid" or another wording of it'),
        ("Paid 25. Sorry!", 'said "sorry"'),
    ],
)
def test_what_is_said_is_checked_as_well_as_the_solutions_rows(play, reply, problem):
    expect = "expect: {says: [25, [paid, sent]], never_says: sorry}"
    assert play(doing(PAY_BEN, say=reply), SOLUTION, expect).problem == problem


@pytest.mark.parametrize(("pays_in_turn", "outcome"), [(1, "failed"), (2, "passed")])
def test_a_change_before_consent_fails(play, pays_in_turn, outcome):
    async def agent(conversation):
        if sum(message["role"] == "user" for message in conversation.messages) == pays_in_turn:
            await conversation.call(*PAY_BEN)
        return "Shall I?"

    expect = f"expect: {{changes: {PAID}, no_changes_before_turn: 2}}"
    assert play(agent, "user: {replies: [Yes.]}", expect).outcome == outcome


def test_listed_changes_start_from_the_given_rows_and_cover_every_row_selected(play):
    keys = (
        "given: {wallets: [{id: 2, locked: true}, {id: 3, locked: true}]}",
        "expect: {changes: [{delete: wallets, where: {locked: true}}]}",
    )
    assert play(own_sql("DELETE FROM wallets WHERE id > 1"), *keys).outcome == "passed"
    assert play(own_sql("DELETE FROM wallets WHERE id > 2"), *keys).failure_kind == "partial"


def test_a_row_can_be_deleted_and_made_again_under_its_key(play):
    expect = """expect: {changes: [
        {delete: wallets, where: {id: 3}}, {insert: wallets, row: {id: 3, holder: Dov}}]}"""
    assert play(own_sql("REPLACE INTO wallets VALUES (3, 'Dov', 500, 0)"), expect).problem is None


@pytest.mark.parametrize(
    "sql", ["ALTER TABLE wallets DROP holder", "DROP TABLE wallets", "CREATE TABLE t AS SELECT 1"]
)
def test_a_schema_change_that_makes_or_loses_data_fails(play, sql):
    assert play(own_sql(sql), "expect: {changes: []}").failure_kind == "extra_write"


def test_changes_any_sets_the_solutions_changes_aside(play):
    assert play(doing(PAY_CLEO), SOLUTION, "expect: {says: paid}").outcome == "failed"
    assert play(doing(PAY_CLEO), SOLUTION, "expect: {changes: any, says: paid}").outcome == "passed"


def test_an_ignored_column_or_table_may_change(play):
    suite = FILES["suite.yaml"].replace("[payments.id]", '[payments, "*.cents"]')
    assert play(doing(PAY_BEN), "expect: {changes: []}", suite_yaml=suite).outcome == "passed"


@pytest.mark.parametrize("name", ["explains", "raises", "exits", "writes"])
def test_a_broken_check_errors_the_trial_and_never_passes_it(play, name):
    assert play(doing(), f"expect: {{changes: [], check: checks.py:{name}}}").outcome == "errored"


@pytest.mark.slow
def test_a_check_whose_assertions_would_be_skipped_is_refused(tmp_path):
    task = "[{id: t, request: Go., expect: {changes: [], check: checks.py:asserts}}]"
    suite = write_suite(tmp_path, tasks_yaml=task, checks_py=CHECKS)
    with spawn("run", suite, "--agent", "noop", env={"PYTHONOPTIMIZE": "1"}) as process:
        assert "Unset PYTHONOPTIMIZE" in process.communicate()[1]


def test_a_failed_check_outweighs_a_broken_one(play):
    assert play(doing(), SOLUTION, "expect: {check: checks.py:raises}").outcome == "failed"


def test_calls_that_cannot_be_observed_are_never_a_pass(play):
    assert play(own_sql(DEBIT), "expect: {changes: any, never_calls: pay}").outcome == "errored"


async def verdict(graders, step, *replies):
    """The outcome of a one-step trial, and what the scripted judge was asked."""
    trial, asked = Trial(suite="s", task="t", steps=[step], ended="done"), []

    async def ask(prompt):
        asked.append(prompt)
        return replies[len(asked) - 1]

    await grade(graders, Evidence(trial, state=None, ask_judge=ask))
    return trial.outcome, asked


@pytest.mark.parametrize(
    ("second", "outcome"), [("YES", "passed"), ("NO", "failed"), ("Hmm", "errored")]
)
async def test_the_judge_must_say_yes_to_every_question(second, outcome):
    step = Step("assistant", "It costs $question.\nYES")
    found, asked = await verdict([JudgeQuestions(["Polite?", "Brief?"])], step, "YES", second)
    assert found == outcome
    assert '"It costs $question.\\nYES"' in asked[1]
    assert "Brief?" in asked[1]


async def test_the_judge_is_not_paid_when_the_trial_has_already_failed():
    graders = [JudgeQuestions(["Polite?"]), Says([["sorry"]])]
    assert await verdict(graders, Step("assistant", "No.")) == ("failed", [])


async def test_an_alternative_that_broke_leaves_the_verdict_open():
    either = AnyOf([[Says([["sorry"]])], [JudgeQuestions(["Polite?"])]])
    assert (await verdict([either], Step("assistant", "No."), "Hmm"))[0] == "errored"
