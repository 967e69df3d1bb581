"""Each mistake in a suite gets one message, with its file, its line and the fix."""

import re
import textwrap

import pytest
from support.suites import FILES, cli, write_suite

from everyrun import load_suite
from everyrun.records import InputError

HEAD = "- id: t\n  request: Pay.\n"
UPDATE = "{{update: {}, where: {}, set: {}}}".format

# What follows the task's first two lines, the line to be named, and what the message must say.
IN_A_TASK = [
    ("expects: {says: x}", 3, 'unknown key "expects" in task "t". Did you mean "expect"?'),
    ("expect:\nsays: [x]", 4, 'Indent it under "expect"'),
    ("expect:", 1, "does not say what may change"),
    ("solution: []\nexpect: {changes: any}", 1, "nothing to check"),
    ("solution: []\nexpect: {any_of: [[], check: a.py:b]}", 4, "so it would allow any"),
    ("expect: paid", 3, "must be a mapping, and is 'paid'. Its keys are: changes, any_of"),
    ("request: again", 3, "already set on line 2"),
    ("description: Order #W123 is late", 3, 'would drop "#W123"'),
    ("description: Note: it is late", 3, 'put quotes around text that holds ": "'),
    ("description: [urgent]", 3, 'Put quotes around text that starts with "["'),
    ("description: *urgent*", 3, "starts with a symbol"),
    ("now: 16/03/2026", 3, "Write it as 2026-03-16T10:00:00"),
    ("context: Ana", 3, "Write it as {name: value}"),
    ("user: {reply: x}", 3, 'Did you mean "replies"?'),
    ("user: {goal: Pay, then leave}", 3, "quotes around text that holds a comma"),
    ("solution:\n  - pey: {}", 1, 'Did you mean "pay"?'),
    ("solution:\n  - pay:\n    payer: 1", 4, "`- tool: {argument: value}`"),
    ("solution:\n  - pay: {payer: 1}", 1, "payee: Field required"),
    ("solution:\n  - say: Hi\n  - pay: {}", 5, "Add a `user`"),
    ("solution: []\ngiven: {wallet: [{id: 1}]}", 1, 'Did you mean "wallets"?'),
    ("solution: []\ngiven: {wallets: [{id: 9}]}", 1, "NOT NULL constraint failed: wallets.holder"),
    ("solution: []\ngiven: {wallets: [{id: 1, locked: no}]}", 1, "Write a number, true or false"),
    ("solution: []\ngiven: {payments: {payer: 9, payee: 1, cents: 1}}", 1, "does not exist"),
]
IN_EXPECT = [
    ("says: x", 1, "for none), give it a `solution`, or allow all with `changes: any`"),
    ("sql: {query: SELECT 1, rows: [1]}", 1, "does not say what may change"),
    ("any_of: [says: x, says: y]", 1, "does not say what may change"),
    ("any_of: [[], {any_of: [[], says: y]}]", 4, "so it would allow any"),
    ("any_of: [[], changes: any]", 3, "nothing to check"),
    ("say: x", 4, 'Did you mean "says"?'),
    ("says:", 4, "must be text, and is empty"),
    ("says: ['']", 4, "it is blank"),
    ("says: [Total: 40]", 4, 'Put quotes around text that holds ": "'),
    ("says: [$1,250]", 4, 'would split "$1,250"'),
    ("changes:", 3, "write `changes: []`"),
    ("changes: none", 4, "write [] for none"),
    ("changes:\n  insert: payments\n  row: {}", 4, 'Start each item with "- "'),
    (
        "changes:\n  - {update: wallets, set: {cents: 1}}",
        5,
        "{update: TABLE, where: ..., set: ...}",
    ),
    (f"changes: [{UPDATE('wallets', '{id:1}', '{cents: 1}')}]", 4, "space after each colon"),
    (f"changes: [{UPDATE('wallet', '{id: 1}', '{cents: 1}')}]", 1, 'Did you mean "wallets"?'),
    (f"changes: [{UPDATE('wallets', '{id: 1}', '{cent: 1}')}]", 1, 'Did you mean "cents"?'),
    (f"changes: [{UPDATE('wallets', '{id: 9}', '{cents: 1}')}]", 1, "no row of wallets has id=9"),
    (f"changes: [{UPDATE('wallets', '{id: 1}', '{cents: 90000}')}]", 1, "Set the new value"),
    ("changes: [{insert: wallets, row: {id: 1}}]", 1, "write `update`"),
    ("any_of: []", 4, "is empty. Fill it in"),
    ("any_of: [{}]", 3, "nothing to check"),
    ("any_of:\n  - {insert: payments, row: {}}", 5, "put this one in brackets"),
    ("any_of:\n  - []\n  - says: x", 3, "add `changes: []`"),
    ("changes: []\nany_of: [[]]", 3, "Repeat those changes in each alternative"),
    ("sql: SELECT 1", 4, "Its keys are: query, rows"),
    ("sql: {query: SELECT 1}", 4, '"rows" is missing'),
    ("changes: []\nsql: {query: SELECT x FROM wallets, rows: []}", 1, "no such column: x"),
    ("changes: []\nsql: {query: SELECT 1, rows: [[1, 2]]}", 1, "one value for each column"),
    ("changes: []\nnever_calls: payy", 1, 'Did you mean "pay"?'),
    ("changes: []\nnever_calls: {pay: {payor: 1}}", 1, 'Did you mean "payer"?'),
    ("never_calls: pay(payer=1)", 4, "is not a call"),
    ("never_calls: pay, get_wallet", 4, "is not a call"),
    ("calls:\n  - pay\n  - pay: 1", 6, "must be a mapping: {name: value}"),
    ("no_changes_before_turn: two", 4, "must be a whole number"),
    ("no_changes_before_turn:\nsays: x", 3, "Give it a turn"),
    ("check: tools.py:pey", 4, 'Did you mean "pay"?'),
    ("changes: []\ncheck: tools.py:pay", 1, "Choose from: db, changes"),
    ("changes: []\njudge: Polite?", 1, "--judge-model"),
]


def task(lines):
    return HEAD + textwrap.indent(lines, "  ")


def suite(old, new):
    return FILES["suite.yaml"].replace(old, new)


MISTAKES = [
    *(("tasks.yaml", task(text), *rest) for text, *rest in IN_A_TASK),
    *(("tasks.yaml", task("expect:\n" + textwrap.indent(t, "  ")), *r) for t, *r in IN_EXPECT),
    ("tasks.yaml", HEAD + "\tsolution: []", 3, "Indent with spaces"),
    ("tasks.yaml", "- id:\n  request: x", 1, '"id" in a task must be text'),
    ("tasks.yaml", "tasks:\n" + HEAD, 1, "must be a list of tasks"),
    ("tasks.yaml", task("solution: []\n") * 2, 4, "is already at"),
    ("suite.yaml", suite("tools:", "tool:"), 7, 'Did you mean "tools"?'),
    ("suite.yaml", suite("  ignore:", "ignore:"), 6, 'Indent it under "backend"'),
    ("suite.yaml", suite("payments.id", "*.id"), 6, "starts with a symbol"),
    ("suite.yaml", suite("payments.id", "payment.id"), 6, 'Did you mean "payments.id"?'),
    ("suite.yaml", suite("schema.sql", "shema.sql"), 5, 'Did you mean "schema.sql"?'),
    ("schema.sql", "CREATE TABLE a (x);\nCREATE TABLE b (x,);", 2, "syntax error"),
]


@pytest.mark.parametrize(("file", "text", "line", "says"), MISTAKES, ids=[m[3] for m in MISTAKES])
def test_a_mistake_is_explained_before_any_trial(tmp_path, file, text, line, says):
    write_suite(tmp_path, **{file.replace(".", "_"): text})
    output = cli("run", tmp_path, "--agent", "noop", "-n", 1)
    assert (output.status, output.out) == (2, "")
    (message,) = output.err.splitlines()
    assert re.match(rf"error: \S*{file}:{line}: ", message)
    assert says in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('backend: {setup: [{command: ["a\\0b"]}]}', "cannot hold a NUL"),
        ("backend: {setup: [{command: [python], env: {A=B: c}}]}", "not the name of a variable"),
        ("backend: {type: python, reset: 'builtins:dict', snapshot: a}", "plain function"),
        ("services: {pay: 'builtins:dict'}", "not an ASGI app"),
    ],
)
def test_what_cannot_be_run_is_refused_at_its_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"suite.yaml:1: .*{message}"):
        load_suite(write_suite(tmp_path, suite_yaml=f"{line}\ntasks: [tasks.yaml]"))
