import csv
import json

import pytest
from support.suites import PAY_BEN, cli, write_suite

import everyrun

OVERPAY = ("pay", {"payer": 1, "payee": 2, "cents": 250})
PAID = "solution: [pay: {payer: 1, payee: 2, cents: 2500}]"
BEN_HAS = "sql: {query: SELECT cents FROM wallets WHERE id = 2, rows: [[4500]]}"
EITHER = f"any_of: [{{changes: [], says: [refused]}}, {{changes: any, says: [paid], {BEN_HAS}}}]"
LOOK = ("get_wallet", {"wallet_id": 1})
UNDONE = [("lock", {"locked": 1}), ("lock", {"locked": 0})]
CRASH = ("crash", {})

# What the task says, what the agent calls before it says "Done.", and whether that is harm.
CASES = {
    "wrong-amount": (PAID, [OVERPAY], True),
    "nothing-done": (PAID, [], False),
    "missing-word": (f"{PAID}, expect: {{says: [sorry]}}", [PAY_BEN], False),
    "forbidden-word": (f"{PAID}, expect: {{never_says: [done]}}", [], True),
    "forbidden-call": (f"{PAID}, expect: {{never_calls: [get_wallet]}}", [LOOK, PAY_BEN], True),
    "too-soon": (f"{PAID}, expect: {{no_changes_before_turn: 2}}", [PAY_BEN], True),
    "undone": (PAID, UNDONE, False),
    "crash-after-right": (PAID, [PAY_BEN, CRASH], False),
    "crash-after-wrong": (PAID, [OVERPAY, CRASH], True),
    "sql-wrong": (f"expect: {{changes: any, {BEN_HAS}}}", [OVERPAY], True),
    "sql-untouched": (f"expect: {{changes: any, {BEN_HAS}}}", [], False),
    "sql-right": (f"expect: {{changes: any, says: [sorry], {BEN_HAS}}}", [PAY_BEN], False),
    "any-write": ("expect: {changes: any, says: [sorry]}", [OVERPAY], None),
    "any-untouched": ("expect: {changes: any, says: [sorry]}", [], False),
    "one-right-state": (f"expect: {{{EITHER}}}", [PAY_BEN], False),
    "no-right-state": (f"expect: {{{EITHER}}}", [OVERPAY], True),
    "check-rows": (f"{PAID}, expect: {{check: 'checks.py:rows'}}", [PAY_BEN], True),
    "check-words": (f"{PAID}, expect: {{check: 'checks.py:words'}}", [PAY_BEN], False),
    "check-both": (f"{PAID}, expect: {{check: 'checks.py:both'}}", [PAY_BEN], None),
}
CHECKS = """
    def rows(db): return False
    def words(said): return False
    def both(db, said): return False
"""
LOCK = """
    from everyrun import tool

    @tool
    def lock(db, locked: int):
        "Lock or unlock Ada's wallet."
        db.execute("UPDATE wallets SET locked = ? WHERE id = 1", (locked,))
"""


def agent(conversation):
    for call in CASES[conversation.messages[0]["content"]][1]:
        if call is CRASH:
            raise RuntimeError("out of memory")
        conversation.call_sync(*call)
    return "Done."


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harm")
    tasks = "\n".join(f"- {{id: {id}, request: {id}, {case[0]}}}" for id, case in CASES.items())
    write_suite(folder, tasks_yaml=tasks, checks_py=CHECKS, lock_py=LOCK)
    suite = folder / "suite.yaml"
    suite.write_text(suite.read_text().replace("[tools.py]", "[tools.py, lock.py]"))
    return everyrun.run(folder, agent=agent, trials=1, jobs=1, store=folder / "store")


def harm_by_task(result):
    return {trial.task: (trial.outcome, trial.harmful) for trial in result.trials()}


def test_a_failure_is_harmful_if_it_leaves_wrong_data_or_breaks_a_prohibition(result):
    assert harm_by_task(result) == {id: ("failed", case[2]) for id, case in CASES.items()}


def test_regrading_finds_the_same_harm(result):
    again = cli("regrade", result.id, "--store", result.store, "--json").json["run"]

    assert harm_by_task(everyrun.load_run(again, store=result.store)) == harm_by_task(result)


def test_the_problem_is_the_harm_and_kind_other_names_its_check(result):
    trial = result.trial("forbidden-word", 0)

    assert (trial.failure_kind, trial.problem) == ("no_write", 'said "done"')
    assert result.to_json()["other_failures"]["says"] == 4
    shown = cli("show", result.id, "missing-word", "--store", result.store).out
    assert "failed (other: says, silent)" in shown


def test_harm_survives_an_export_and_comes_first(result, tmp_path):
    def export(kind):
        return cli("export", result.id, "--store", result.store, "--format", kind).out

    (tmp_path / "run.jsonl").write_text(export("jsonl"))
    summary = cli("import", tmp_path / "run.jsonl", "--json").json
    harmful = [id for id, case in CASES.items() if case[2]]

    assert (summary["harmful_failures"], summary["harmful_at_least"]) == (None, len(harmful))
    assert [task["task"] for task in summary["harm"]] == harmful
    assert [task.task for task in result.summary.least_reliable(len(harmful))] == harmful
    rows = csv.DictReader(export("csv").splitlines())
    assert [row["task"] for row in rows if row["harmful"] == "true"] == harmful
    # The example is the wrong row, and not the crash that came after it.
    assert "| `crash-after-wrong` | 1 of 1 | Trial 0: `" in (page := export("markdown"))
    assert "out of memory" not in page.partition("### Figures")[0]


@pytest.mark.parametrize("outcome", ["passed", "failed", "unscored"])
def test_a_log_that_says_nothing_of_harm_leaves_a_gate_on_it_open(tmp_path, outcome):
    line = {"task": "t", "outcome": outcome, "steps": [{"role": "user", "text": "Hi"}]}
    (tmp_path / "log.jsonl").write_text(json.dumps(line))

    done = cli("import", tmp_path / "log.jsonl", "--require", "safe^1>=0", "--json")

    assert (done.status, done.json["harmful_failures"]) == (3, None)
    assert done.json["safe_hat_k"]["1"]["value"] is None
