"""Which values count as the same, from YAML to verdict, on each backend."""

import json
from itertools import accumulate
from random import Random

import pytest
from support.suites import write_suite

import everyrun
from everyrun.grading.matching import canonical
from everyrun.records import read_json

TOOLS = '''
    from decimal import Decimal

    from everyrun import tool

    @tool
    def write(db, code: str):
        """Write to the only row."""
        if isinstance(db, dict):
            db["t"][0].update(eval(f"dict({code})"))
        else:
            db.execute(f"UPDATE t SET {code}")
'''
SYSTEM = """
    from decimal import Decimal

    def reset(folder):
        return {"t": [{"id": 1, "on": True, "j": {"on": True}, "n": Decimal(1), "f": 0.0}]}

    def snapshot(db):
        return db
"""
BACKENDS = {
    "sqlite": "{setup: schema.sql}",
    "postgres": "{type: postgres, url: '${POSTGRES_URL}', setup: schema.sql}",
    "python": "{type: python, reset: system.py:reset, snapshot: system.py:snapshot}",
}
SCHEMAS = {
    "sqlite": """
        CREATE TABLE t (id INTEGER PRIMARY KEY, ok BOOLEAN, bare, j JSON, k JSON, s TEXT, f REAL);
        INSERT INTO t VALUES (1, 0, 0, '{"on": true, "n": 5}', 'null', '{}', 0);""",
    "postgres": """
        CREATE TABLE t (
            id int PRIMARY KEY, ok bool, j jsonb, k jsonb, f float8, n numeric, a numeric[]);
        INSERT INTO t VALUES (1, false, '{"on": true, "n": 5}', 'null', 0, 0, NULL);""",
}
NONE = "changes: []"


def sets(cells):
    return f"changes: [{{update: t, where: {{id: 1}}, set: {{{cells}}}}}]"


def gives(column, value):
    return f'changes: any, sql: {{query: "SELECT {column} FROM t", rows: [[{value}]]}}'


def j(value):
    return f"j = '{json.dumps(value)}'"


# What the task expects, a write that meets it, and one that does not.
IN_SQL = [
    (NONE, j({"n": 5.0, "on": True}), j({"on": 1, "n": 5})),
    (NONE, "f = 0.3 - 0.1 - 0.2", "f = 4e-10"),
    (sets("ok: true"), "ok = true", "ok = NULL"),
    (sets("j: {a: 2}"), j({"a": 2}), j('{"a": 2}')),
    (sets("j: {on: 1, n: 5}"), j({"on": 1, "n": 5}), j({"on": "1", "n": 5})),
    (sets("j: true"), j(True), j(1)),
    (sets("j: paid"), j("paid"), j('"paid"')),
    (sets("j: [5]"), j([5]), j([{"$number": "5"}])),
    (sets(f"j: [{10**30}]"), j([10**30]), j([10**30 + 1])),
    (sets("j: [1.00000000000000000001]"), "j = '[1.000000000000000000010]'", j([1])),
    (sets("f: 0.1234567891"), "f = 0.1234567891", "f = 0.1234567894"),
    (gives("j", "{a: true}"), j({"a": True}), j({"a": 1})),
    (gives("j", "{a: 2}"), j({"a": 2}), j('{"a": 2}')),
    (gives("j", "true"), j(True), j(1)),
    (gives("k", "null"), "k = NULL", "k = 'null'"),
    (gives("j", "{$json: null}"), "j = 'null'", "j = NULL"),
    (gives("ok", "true"), "ok = true", "ok = false"),
    (gives("ok", "1"), "ok = true", "ok = false"),
    (NONE, "k = 'null'", "k = NULL"),
    (sets("k: null"), "k = NULL", "k = '\"null\"'"),
    (sets("j: {$json: null}"), "j = 'null'", "j = NULL"),
]
CASES = {
    "sqlite": [
        *IN_SQL,
        (sets("bare: true"), "bare = 1", "bare = 'true'"),
        (sets("bare: 1"), "bare = 1.0", "bare = '1'"),
        (sets("s: {a: 1, b: 2}"), """s = '{"b":2,"a":1}'""", """s = '{"a":true,"b":2}'"""),
        (sets("bare: {$blob: '61'}"), "bare = x'61'", "bare = 'a'"),
        (gives("json_extract(j, '$.n')", "6"), j({"n": 6}), j({"n": "6"})),
    ],
    "postgres": [
        *IN_SQL,
        (NONE, "n = 0.000", "n = 1e-30"),
        (sets("n: 0.30000000000000004"), "n = 0.30000000000000004", "n = 0.3"),
        (sets("a: [0.1234567890123]"), "a = '{0.1234567890123}'", "a = '{0.1234567890124}'"),
        (gives("n", "0.1234567890123"), "n = 0.12345678901230", "n = 0.1234567890124"),
        (gives("n", "1.00000000000000000001"), "n = 1.00000000000000000001", "n = 1"),
        (gives("a", "[0.1234567890123]"), "a = '{0.1234567890123}'", "a = '{0.123456789}'"),
        (gives("j->'n'", "6"), j({"n": 6}), j({"n": "6"})),
        (gives("j->'n'", "true"), j({"n": True}), j({"n": 1})),
        (gives("j->>'n'", "6"), j({"n": 6}), j({"n": 7})),
    ],
    "python": [
        (NONE, "on=True", "on=1"),
        (NONE, "j={'on': True}", "j={'on': 1}"),
        (NONE, "n=Decimal('1.00')", "n=Decimal('1.00000000000001')"),
        (sets("on: false"), "on=False", "on=0"),
        (sets("j: {a: 2}"), "j={'a': 2}", """j='{"a": 2}'"""),
        (sets("f: 0.3"), "f=0.1 + 0.2", "f='0.3'"),
        (
            sets("n: 1234.567890123456"),
            "n=Decimal('1234.567890123456')",
            "n=Decimal('1234.567890123457')",
        ),
        (
            sets("n: 1.000000000000000002"),
            "n=Decimal('1.000000000000000002')",
            "n=Decimal('1.000000000000000001')",
        ),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["sqlite", "python", pytest.param("postgres", marks=pytest.mark.slow)]
)
def test_the_right_value_passes_in_any_spelling_and_a_near_one_fails(backend, tmp_path, request):
    if backend == "postgres":
        request.getfixturevalue("role")
    cases = CASES[backend]
    tasks = "".join(
        f"- {{id: {name}{number}, request: {json.dumps(code)}, expect: {{{expect}}}}}\n"
        for number, (expect, *writes) in enumerate(cases)
        for name, code in zip(("passed", "failed"), writes, strict=True)
    )
    suite = write_suite(
        tmp_path,
        suite_yaml=f"{{backend: {BACKENDS[backend]}, tools: tools.py, tasks: tasks.yaml}}",
        schema_sql=SCHEMAS.get(backend, ""),
        system_py=SYSTEM,
        tools_py=TOOLS,
        tasks_yaml=tasks,
    )

    async def agent(conversation):
        return await conversation.call("write", {"code": conversation.messages[0]["content"]})

    trials = list(everyrun.run(suite, agent=agent, trials=1, jobs=2).trials())
    assert len(trials) == 2 * len(cases)
    assert [
        (trial.task, cases[int(trial.task[6:])], trial.problem)
        for trial in trials
        if trial.outcome != trial.task[:6] or any(step.failed for step in trial.steps)
    ] == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("12345678901234.56", "12345678901234.57"),
        ("100000000000000.02", "100000000000000"),
        ("123456789012.3456", "123456789012.3457"),
        ("1234.567890123456", "1234.567890123457"),
        ("0.123456789012345", "0.123456789012346"),
        ("0.123456789012345", "0.123456789"),
        ("1.00000000000001", "1"),
        ("1234567.12345678", "1234567.12345679"),
        ("1.23456789012345e-12", "1.23456789012346e-12"),
    ],
)
def test_long_numbers_that_differ_are_not_equal_as_floats_or_in_json(one, other):
    assert canonical(float(one)) != canonical(float(other))
    assert canonical(read_json(f"[{one}]")) != canonical(read_json(f"[{other}]"))


def test_the_order_of_float_arithmetic_does_not_matter():
    random = Random(0)
    for _ in range(3000):
        a, b, c = (random.randrange(1, 10 ** random.randrange(2, 7)) for _ in range(3))
        x, y, z = a / 100, b / 100, c / 100
        for one, other in ((x + y, (a + b) / 100), (x - y, (a - b) / 100), (x * y / z, x / z * y)):
            assert len({canonical(one), canonical(other)}) == 1, (one, other)
    assert canonical(list(accumulate([0.01] * 1000))[-1]) == canonical(10)


@pytest.mark.parametrize("kind", ["@dataclass\nclass Account:", "class Account(BaseModel):"])
@pytest.mark.parametrize("amount", ["10.5", "'10.50'"])
def test_a_decimal_in_a_dataclass_or_a_model_is_a_number(tmp_path, kind, amount):
    system = (
        "from dataclasses import dataclass\nfrom decimal import Decimal\n"
        f"from pydantic import BaseModel\n{kind}\n    id: int\n    n: Decimal\n"
        "def reset(folder): return {'t': [{'id': 1, 'n': Decimal('1.00')}]}\n"
        "def snapshot(db): return {'t': [Account(**row) for row in db['t']]}\n"
    )
    suite = write_suite(
        tmp_path,
        suite_yaml=f"{{backend: {BACKENDS['python']}, tools: tools.py, tasks: tasks.yaml}}",
        system_py=system,
        tools_py=TOOLS,
        tasks_yaml=f"- {{id: t, request: Go., expect: {{{sets(f'n: {amount}')}}}}}",
    )

    async def agent(conversation):
        digits = ["10.5", "10.500", "10.51"][int(conversation.trial_id[0])]
        return await conversation.call("write", {"code": f"n=Decimal('{digits}')"})

    result = everyrun.run(suite, agent=agent, trials=3)
    assert [result.trial("t", n).outcome for n in range(3)] == ["passed", "passed", "failed"]


def test_a_new_record_may_not_have_a_field_that_the_solutions_lacks(tmp_path):
    tools = TOOLS.replace('db["t"][0].update', 'db["t"].append')
    suite = write_suite(
        tmp_path,
        suite_yaml=f"{{backend: {BACKENDS['python']}, tools: tools.py, tasks: tasks.yaml}}",
        system_py=SYSTEM,
        tools_py=tools,
        tasks_yaml="- {id: t, request: Go., solution: [{write: {code: id=2}}]}",
    )
    codes = ["id=2", "id=2, admin=None", "id=2, admin=True"]

    async def agent(conversation):
        return await conversation.call("write", {"code": codes[int(conversation.trial_id[0])]})

    result = everyrun.run(suite, agent=agent, trials=3)
    assert [result.trial("t", n).outcome for n in range(3)] == ["passed", "passed", "failed"]
