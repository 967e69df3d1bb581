import sqlite3
from contextlib import closing

import psycopg
import pytest
from support.suites import FILES, PAY_BEN, cli, write_suite

import everyrun

RULE = "SELECT id, cents FROM wallets WHERE id > 1 AND cents > 10000"
TASK = "- {id: any, request: Move money., expect: {changes: any}}"
TOO_MUCH = ("pay", {"payer": 1, "payee": 2, "cents": 9000})
BACK = ("pay", {"payer": 2, "payee": 1, "cents": 9000})


def suite_with(folder, rule=RULE, tasks=TASK):
    settings = f"{FILES['suite.yaml'].rstrip()}\n        invariants: {{cap: '{rule}'}}"
    return write_suite(folder, suite_yaml=settings, tasks_yaml=tasks)


def calling(*calls):
    def agent(conversation):
        for call in calls:
            conversation.call_sync(*call)
        return "Done."

    return agent


def play(suite, agent, **options):
    return list(everyrun.run(suite, agent=agent, trials=1, **options).trials())


def test_a_breach_names_the_rule_the_rows_and_the_step_though_a_later_step_hides_it(tmp_path):
    (trial,) = play(suite_with(tmp_path), calling(TOO_MUCH, BACK))

    assert (trial.outcome, trial.harmful) == ("failed", True)
    assert trial.problem == 'step 4 (pay) broke "cap": [2, 11000]'
    assert "a write broke an invariant" in cli("diagnose", "--json").out


def test_an_agent_that_keeps_the_rules_passes_with_no_other_check(tmp_path):
    assert play(suite_with(tmp_path), calling(PAY_BEN))[0].outcome == "passed"


def test_an_agent_with_its_own_tools_is_checked_at_each_turn(tmp_path):
    def agent(conversation):
        with closing(sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))) as db, db:
            cents = 20000 if len(conversation.messages) == 1 else 2000
            db.execute("UPDATE wallets SET cents = ? WHERE id = 2", (cents,))
        return "Done."

    tasks = TASK.replace("expect", "user: {replies: [Undo that.]}, expect")
    (trial,) = play(suite_with(tmp_path, tasks=tasks), agent)

    assert (trial.changes, trial.problem) == ([], 'step 3 broke "cap": [2, 20000]')


@pytest.mark.parametrize("isolate", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_write_that_a_fault_takes_back_breaks_nothing(tmp_path, isolate):
    (tmp_path / "agent.py").write_text(f"def agent(c):\n  c.call_sync(*{TOO_MUCH})\n  return 'Ok'")
    agent, faults = f"{tmp_path}/agent.py:agent", ["error", "lost_reply"]
    trials = play(suite_with(tmp_path), agent, faults=faults, isolate=isolate)

    outcomes = {trial.variant: trial.outcome for trial in trials}
    assert outcomes == {"base": "failed", "error": "passed", "lost_reply": "failed"}


def test_a_rule_that_given_rows_break_is_refused(tmp_path):
    tasks = TASK.replace("expect", "given: {wallets: {id: 3, cents: 10001}}, expect")

    with pytest.raises(everyrun.InputError, match=r'"cap" is broken at the start, by \[3, 10001\]'):
        play(suite_with(tmp_path, tasks=tasks), "noop")


@pytest.mark.parametrize("query", ["SELECT id FROM walets", "DELETE FROM payments"])
def test_a_query_that_cannot_run_is_refused(tmp_path, query):
    with pytest.raises(everyrun.InputError, match='"cap" fails on the start state'):
        play(suite_with(tmp_path, query), "noop")


def test_regrade_finds_a_hidden_breach_of_a_new_rule_and_drops_that_of_an_old_one(tmp_path):
    lenient = RULE.replace("10000", "50000")
    run = everyrun.run(suite_with(tmp_path, lenient), agent=calling(TOO_MUCH, BACK), trials=1).run

    suite_with(tmp_path)
    cli("regrade", run.id)
    assert cli("export").json["problem"] == 'step 4 (pay) broke "cap": [2, 11000]'

    suite_with(tmp_path, lenient)
    cli("regrade", run.id)
    assert cli("export").json["outcome"] == "passed"


def test_a_backend_without_sql_is_refused(tmp_path):
    settings = "invariants: {cap: SELECT 1}\ntasks: [tasks.yaml]"

    with pytest.raises(everyrun.InputError, match=r"suite.yaml:1: `invariants` are SQL"):
        play(write_suite(tmp_path, suite_yaml=settings), "noop")


@pytest.mark.parametrize("locks", [False, True])
def test_on_postgres_a_check_spares_the_agents_lock_and_what_it_missed_is_no_pass(
    tmp_path, role, locks
):
    def agent(conversation):
        with psycopg.connect(conversation.db_url) as db:
            for cents in (20000, 2000):
                db.execute("UPDATE wallets SET cents = %s WHERE id = 2", (cents,))
                db.execute("INSERT INTO payments VALUES (%s, 1, 2, 0)", (cents,))
                db.commit()
                if locks and cents == 20000:
                    db.execute("LOCK TABLE rules")
                conversation.call_sync("nothing", {})
        return "Done."

    settings = f"""
        backend: {{type: postgres, url: '${{POSTGRES_URL}}', setup: [schema.sql, more.sql]}}
        invariants: {{cap: '{RULE} AND NOT EXISTS (SELECT FROM rules)'}}
        tools: [tools.py]
        tasks: [tasks.yaml]
    """
    tools = 'from everyrun import tool\n@tool\ndef nothing():\n  """Do nothing."""'
    files = {"tasks_yaml": TASK, "tools_py": tools, "more_sql": "CREATE TABLE rules (id int)"}
    (trial,) = play(write_suite(tmp_path, suite_yaml=settings, **files), agent)

    assert (trial.ended, trial.outcome) == ("done", "errored" if locks else "failed")
    cli("regrade", "--force")
    assert cli("export").json["problem"] == 'step 2 broke "cap": [2, 20000]'
