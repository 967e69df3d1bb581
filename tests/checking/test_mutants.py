from contextlib import nullcontext

import pytest
from support.suites import FILES

from everyrun.backends import NoBackend, NoDatabase
from everyrun.checking import SuiteCheck, check_suites
from everyrun.grading import CheckFunction
from everyrun.records import Change, Fingerprint, RunOptions, Task, ToolCall
from everyrun.sandbox import Environment
from everyrun.suites import Suite
from everyrun.tools import load_tools

pytestmark = pytest.mark.usefixtures("no_wait")

TOOLS = '''
    from everyrun import tool

    @tool
    def lock(db, wallet_id: int, why: str = ""):
        """Lock a wallet."""
        db.execute("UPDATE wallets SET locked = 1 WHERE id = ?", (wallet_id,))

    @tool
    def note(db, cents: int):
        """Note a payment."""
        db.execute("INSERT INTO payments VALUES (NULL, 1, 2, ?)", (cents,))
'''
LOCK = "[{lock: {wallet_id: 1, why: theft}}]"
NOTE = "[{note: {cents: 5}}]"

CHECKS = """
    def spoke(said):
        return bool(said)

    def locks_two(changes):
        return [change.key for change in changes] == [{"id": 2}]
"""

AROUND_THE_TOOLS = """
    import sqlite3
    from contextlib import closing

    def solve(conversation):
        with closing(sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))) as db, db:
            db.execute("INSERT INTO payments VALUES (NULL, 1, 2, 5)")
        return "Noted."

    def with_tools(conversation):
        conversation.call_sync("note", {"cents": 5})
        return "Noted."
"""


@pytest.fixture
def mutate(check):
    def run(solution, expect="{}", **files):
        tasks = f"- {{id: t, request: Go., solution: {solution}, expect: {expect}}}"
        return check("--json", tools_py=TOOLS, tasks_yaml=tasks, **files).json

    return run


def locks(wallet):
    return f"[{{update: wallets, where: {{id: {wallet}}}, set: {{locked: 1}}}}]"


def locks_by_query(wallet):
    query = "SELECT id FROM wallets WHERE locked"
    return f"{{changes: any, sql: {{query: {query}, rows: [[{wallet}]]}}}}"


def test_mutants_that_leave_the_same_state_are_not_counted(mutate):
    # Dropped and misdirected count. Locking twice, or for another reason, changes nothing.
    assert mutate(LOCK)["mutants"] == {"tried": 2, "caught": 2}


@pytest.mark.slow
def test_a_wrong_value_in_an_ignored_column_is_not_counted(mutate):
    suite = FILES["suite.yaml"].replace("payments.id", "payments.id, payments.cents")
    assert mutate(NOTE)["mutants"]["tried"] == 3
    assert mutate(NOTE, suite_yaml=suite)["mutants"] == {"tried": 2, "caught": 2}


def test_a_column_that_the_expected_row_leaves_out_lets_a_mutant_through(mutate):
    report = mutate(NOTE, "{changes: [{insert: payments, row: {payer: 1, payee: 2}}]}")
    (finding,) = report["findings"]
    assert report["mutants"] == {"tried": 3, "caught": 2}
    assert finding["kind"] == "mutant_survives"
    assert "note has cents=6 for 5" in finding["problem"]
    assert finding["fix"].startswith("Give payments.cents in `expect.changes`")


@pytest.mark.parametrize(
    "other", [locks(2), locks_by_query(2), "{changes: any, check: 'c.py:locks_two'}"]
)
def test_a_mutant_that_reaches_another_right_state_is_not_counted(mutate, other):
    report = mutate(LOCK, f"{{any_of: [{locks(1)}, {other}]}}", c_py=CHECKS)
    assert (report["mutants"], report["findings"]) == ({"tried": 1, "caught": 1}, [])


def test_an_alternative_that_checks_no_state_is_no_right_state(mutate):
    solution = "[{lock: {wallet_id: 1}}, {say: Done.}]"
    other = "{changes: any, check: 'c.py:spoke'}"
    report = mutate(solution, f"{{any_of: [{locks(1)}, {other}]}}", c_py=CHECKS)
    assert report["mutants"] == {"tried": 2, "caught": 0}


def test_a_lax_alternative_is_found_beside_a_judged_one(mutate):
    lax = "{changes: any, sql: {query: SELECT count(*) FROM payments, rows: [[1]]}}"
    expect = f"{{any_of: [{{changes: [], judge: [Polite]}}, {lax}]}}"
    assert mutate(NOTE, expect)["mutants"] == {"tried": 2, "caught": 1}


@pytest.mark.slow
def test_a_function_that_uses_the_tools_has_its_calls_mutated(mutate):
    report = mutate("'solve.py:with_tools'", solve_py=AROUND_THE_TOOLS)
    assert report["mutants"] == {"tried": 3, "caught": 3}


@pytest.mark.slow
def test_a_function_that_writes_around_the_tools_has_its_rows_mutated(mutate):
    report = mutate("'solve.py:solve'", solve_py=AROUND_THE_TOOLS)
    assert (report["mutants"], report["findings"]) == ({"tried": 5, "caught": 5}, [])

    lax = "{changes: [{insert: payments, row: {payer: 1, cents: 5}}]}"
    (finding,) = mutate("'solve.py:solve'", lax, solve_py=AROUND_THE_TOOLS)["findings"]
    assert "the insert of payments has a wrong payee" in finding["problem"]


class Opaque(NoDatabase):
    """A system with no schema, which shows what changed only when the trial is over."""

    def __init__(self):
        self.notes = []

    def transaction(self):
        return nullcontext(self.notes)

    def net_changes(self):
        return [Change("notes", None, {"cents": cents}) for cents in self.notes]


class OpaqueBackend(NoBackend):
    def open(self, given):
        return Opaque()


async def test_with_only_net_changes_each_call_may_be_the_write(tmp_path):
    (tmp_path / "opaque.py").write_text(
        "from everyrun import tool\n"
        "@tool\ndef look(a: int, b: int):\n    'Look.'\n"
        "@tool\ndef note(db, cents: int):\n    'Note.'\n    db.append(cents)\n"
    )
    task = Task(
        id="t",
        request="Go.",
        solution=(ToolCall("look", {"a": 1, "b": 2}), ToolCall("note", {"cents": 5})),
        graders=(CheckFunction("one_note", lambda changes: len(changes) == 1),),
    )
    environment = Environment(OpaqueBackend(), tools=load_tools([(tmp_path / "opaque.py", "here")]))
    report = SuiteCheck()
    await check_suites(
        [Suite("s", "s", [task], environment, Fingerprint("s", ""))], RunOptions(), report
    )

    assert report.to_json()["mutants"] == {"tried": 3, "caught": 2}
    # The solution twice, doing nothing, the lookup dropped, and three mutants of the write.
    assert report.tasks[0].trials == 7
