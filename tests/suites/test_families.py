"""Families: their members, their templates, and a value that stays a value."""

import json

import pytest
from support.suites import FILES, write_suite

import everyrun
from everyrun.records import InputError
from everyrun.suites import families, load_suite, sample_members

PAY = """
    - id: pay
      for_each: ROWS
      request: Pay {{ holder }} {{ cents / 100 }} from wallet 1.
      solution:
        - pay: {payer: 1, payee: "{{ wallet }}", cents: "{{ cents }}"}
        - say: I paid ${{ '%.2f' | format(cents / 100) }}.
      expect:
        says: ["{{ cents / 100 }}"]
        changes:
          - {update: wallets, where: {id: 1}, set: {cents: {$add: "{{ -cents }}"}}}
          - {update: wallets, where: {id: "{{ wallet }}"}, set: {cents: {$add: "{{ cents }}"}}}
          - {insert: payments, row: {payee: "{{ wallet }}"}}
"""
QUERY = "SELECT id AS wallet, holder, cents + 10 AS cents FROM wallets WHERE id > 1;"
HOSTILE = [
    "x' OR '1'='1",
    "{{ 7 * 7 }} {% raw %}",
    "a\\' OR 1=1 --",
    "$1 %s ? :x /* $$",
    ".*",
    "007",
    "[1]",
]


def tasks_of(tmp_path, tasks, **files):
    return load_suite(write_suite(tmp_path, tasks_yaml=tasks, **files)).tasks


def family(rows, **keys):
    task = {"id": "f", "for_each": rows, "request": "Do {{ item }}.", "expect": {"changes": []}}
    return json.dumps([task | keys])


@pytest.mark.parametrize(
    "rows",
    [
        QUERY,
        "rows.csv",
        "[{wallet: 2, holder: Ben, cents: 2010}, {wallet: 3, holder: Cleo, cents: 510}]",
    ],
)
def test_each_row_makes_a_task_that_its_solution_passes(tmp_path, rows):
    csv = "Payees\n\nWallet;Holder;Cents;Note\n2;Ben;2010;x\n\n3;Cleo;510;y\n"
    folder = write_suite(tmp_path, tasks_yaml=PAY.replace("ROWS", rows), rows_csv=csv)

    result = everyrun.run(folder, agent="reference", trials=1, tasks="pay")

    assert [
        (t.task, t.steps[1].text, t.outcome) for t in sorted(result.trials(), key=lambda t: t.task)
    ] == [
        ("pay:2", "Pay Ben 20.1 from wallet 1.", "passed"),
        ("pay:3", "Pay Cleo 5.1 from wallet 1.", "passed"),
    ]
    assert (result.summary.tasks, result.summary.families) == (2, 1)


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_value_is_never_a_template_a_pattern_or_sql(tmp_path, request, backend):
    suite = FILES["suite.yaml"].replace("tools: [tools.py]", "")
    if backend == "postgres":
        role = request.getfixturevalue("role")
        suite = suite.replace("type: sqlite", "type: postgres\n          url: ${POSTGRES_URL}")
    quoted = (name.replace("'", "''") for name in HOSTILE[:-1])
    rows = ", ".join(f"({number}, '{name}', 1, 0)" for number, name in enumerate(quoted, 10))
    schema = f"{FILES['schema.sql']} INSERT INTO wallets VALUES {rows};"
    query = """
        SELECT holder, 0 -{{ -id }} FROM wallets -- it's a comment
        WHERE holder = {{ holder }} OR '<' || holder = '<{{ holder }}' OR id IN ({{ [id, 99] }})"""
    expect = {
        "changes": [],
        "sql": {"query": query, "rows": [[{"$matches": "{{ holder }}"}, "{{ id }}"]]},
    }
    tasks = family(
        "SELECT id, holder FROM wallets WHERE id >= 10 ORDER BY id",
        request="{{ holder }}",
        given={"wallets": {"id": 50, "holder": HOSTILE[-1], "cents": 1}},
        expect=expect,
    )
    folder = write_suite(tmp_path, suite_yaml=suite, schema_sql=schema, tasks_yaml=tasks)

    trials = sorted(everyrun.run(folder, agent="noop", trials=1).trials(), key=lambda t: t.task)

    assert [(t.steps[1].text, t.problem) for t in trials] == [(name, None) for name in HOSTILE]
    if backend == "postgres":
        assert role.databases() == []


def test_a_value_that_looks_like_a_matcher_is_data(tmp_path):
    changes = [{"update": "wallets", "where": {"id": 1}, "set": {"holder": "{{ value }}"}}]
    tasks = family(
        [{"item": 1, "value": {"$any": True}}, {"item": 2, "value": {"$anny": 1}}],
        expect={"changes": changes},
    )

    result = everyrun.run(write_suite(tmp_path, tasks_yaml=tasks), agent="noop", trials=1)

    assert [task.problem for task in result.summary.by_task] == [
        'wallets[id=1].holder: expected {"$any": true}, got "Ada"',
        'wallets[id=1].holder: expected {"$anny": 1}, got "Ada"',
    ]


def test_a_list_from_a_query_selects_several_rows(tmp_path):
    where = {"id": {"$any": "{{ ids | from_json }}"}}
    changes = [{"update": "wallets", "where": where, "set": {"locked": 1}}]
    tasks = family("SELECT 1 AS item, '[2, 3]' AS ids", expect={"changes": changes})

    (trial,) = everyrun.run(
        write_suite(tmp_path, tasks_yaml=tasks), agent="noop", trials=1
    ).trials()

    assert [diff.row for diff in trial.checks[0].diffs] == [{"id": 2}, {"id": 3}]


def test_braces_are_text_in_a_task_that_has_no_for_each(tmp_path):
    (task,) = tasks_of(tmp_path, "- {id: a, request: '{{ x }}', expect: {changes: []}}")

    assert (task.request, task.family) == ("{{ x }}", None)


def test_a_member_has_its_own_keys_which_are_no_templates(tmp_path):
    own = {"2": {"tags": ["odd"], "expect": {"says": "{{ raw }}", "never_says": None}}}
    expect = {"changes": [], "says": "{{ item }}", "never_says": "sorry"}

    one, two = tasks_of(tmp_path, family([1, 2], expect=expect, members=own))

    assert [grader.name for grader in two.graders] == ["changes", "says"]
    assert (one.graders[1].phrases, two.graders[1].phrases) == ([["1"]], [["{{ raw }}"]])
    assert (one.tags, two.tags) == ((), ("odd",))


def sql(query):
    return {"changes": [], "sql": {"query": query, "rows": []}}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (family([1], request="{{ iten }}"), 'no column "iten". Did you mean "item"'),
        (family([1], request="{{ item "), "this template is not valid"),
        (family([1], request="{{ item.__class__ }}"), "unsafe"),
        (family([1], request="Hello"), "every member would be the same"),
        (family([1, 1]), '"1" is in it twice'),
        (family([]), "would test nothing"),
        (family([{"id": 1, "item": None}]), 'fails for "f:1": the value is NULL'),
        (family(["$5"], request="{{ item * 100 }}"), 'needs numbers, and has the text "$5"'),
        (family([1], members={"7": {}}), 'has no member "7"'),
        (family([1], solution="{{ item }}"), 'cannot stand for "solution"'),
        (family([1], expect={"any_of": [{"check": ["{{ item }}"]}]}), 'for "expect.check"'),
        (family([1], expect=sql('SELECT "{{ item }}"')), "not in a name or a comment"),
        (family([1], user={"persona": "pushey"}), 'Did you mean "pushy"'),
        (family("SELECT id + 1 FROM wallets"), "a name of its own"),
        (family("DELETE FROM wallets RETURNING id AS item"), "It must be one SELECT"),
        (family("rows.csv"), 'rows.csv:2: item is "4,50"'),
        (family([1])[:-1] + ', {"id": "f", "request": "x", "expect": {"changes": []}}]', "already"),
    ],
)
def test_a_mistake_in_a_family_is_refused_with_its_place(tmp_path, tasks, message):
    with pytest.raises(InputError, match=r"\.(yaml|csv):\d+: ") as raised:
        tasks_of(tmp_path, tasks, rows_csv="id;item\n1;4,50\n")

    assert message in str(raised.value)


def test_an_endless_query_is_refused_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(families, "MAX_MEMBERS", 50)
    query = "WITH RECURSIVE n(item) AS (SELECT 1 UNION ALL SELECT item + 1 FROM n) SELECT * FROM n"

    with pytest.raises(InputError, match="over 50 rows, which is the limit"):
        tasks_of(tmp_path, family(query))


def test_a_sample_depends_on_the_seed_and_not_on_the_order_of_rows(tmp_path):
    lone = ', {"id": "lone", "request": "x", "expect": {"changes": []}}]'
    tasks = tasks_of(tmp_path, family(list(range(40)))[:-1] + lone)

    def sample(tasks, most, seed):
        return {task.id for task in sample_members(tasks, most, seed)}

    assert len(sample(tasks, 5, 0)) == 6
    assert {"lone"} < sample(tasks, 5, 0) == sample(tasks[::-1], 5, 0) < sample(tasks, 9, 0)
    assert sample(tasks, 5, 0) != sample(tasks, 5, 1)
