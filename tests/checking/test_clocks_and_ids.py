import pytest

SUITE = """
    backend: {{type: sqlite, setup: [schema.sql], ignore: [{ignore}]}}
    tools: [tools.py]
    tasks:
      - {{id: t, request: Order., solution: [{{order: {{units: 2}}}}], expect: {expect}}}
"""
SCHEMA = """
    CREATE TABLE orders (id TEXT PRIMARY KEY, at TEXT DEFAULT {clock});
    CREATE TABLE lines (order_id TEXT REFERENCES orders, units INTEGER);
"""
TOOLS = '''
    import queue
    import uuid

    from everyrun import tool

    calls = queue.SimpleQueue()

    @tool
    def order(db, units: int):
        """Place an order."""
        key = {key}
        db.execute("INSERT INTO orders (id) VALUES (?)", (key,))
        db.executemany("INSERT INTO lines VALUES (?, ?)", [(key, units)] * {lines})
'''


@pytest.fixture
def shop(check):
    def run(clock="NULL", key="'A'", lines="1", ignore="", expect="{}"):
        return check(
            "--json",
            suite_yaml=SUITE.format(ignore=ignore, expect=expect),
            schema_sql=SCHEMA.format(clock=clock),
            tools_py=TOOLS.format(key=key, lines=lines),
        )

    return run


@pytest.mark.slow
def test_a_clock_that_counts_whole_seconds_is_caught_and_named(shop):
    output = shop(clock="CURRENT_TIMESTAMP")
    (finding,) = output.json["findings"]
    assert (output.status, output.json["reference_passed"]) == (1, 0)
    assert finding["kind"] == "unstable"
    assert finding["fix"].startswith("Add orders.at to `backend.ignore`")


def test_a_clock_that_counts_days_is_a_warning(shop, no_wait):
    output = shop(clock="CURRENT_DATE")
    assert output.status == 0
    assert output.json["warnings"][0].startswith("orders.at was given today's date")
    assert "warning: orders.at" in output.err


def test_a_random_key_is_named_and_the_column_that_points_to_it_is_not(shop, no_wait):
    (finding,) = shop(key="uuid.uuid4().hex").json["findings"]
    assert finding["fix"].startswith("Add orders.id to")


def test_ignoring_the_named_columns_is_enough(shop, no_wait):
    output = shop(clock="CURRENT_TIMESTAMP", key="uuid.uuid4().hex", ignore="orders.id, orders.at")
    assert (output.status, output.json["warnings"]) == (0, [])
    assert output.json["mutants"] == {"tried": 3, "caught": 3}


def test_a_random_column_that_nothing_expects_makes_no_mutant_look_different(shop, no_wait):
    expect = "{changes: [{insert: orders, row: {id: A}}]}"
    output = shop(clock="(hex(randomblob(8)))", lines="0", expect=expect)
    assert output.status == 0
    assert output.json["mutants"] == {"tried": 1, "caught": 1}


def test_a_tool_that_remembers_earlier_trials_in_a_librarys_object_is_unstable(shop, no_wait):
    (finding,) = shop(lines="(calls.put(1) or calls.qsize())").json["findings"]
    assert finding["kind"] == "unstable"
    assert "global variable" in finding["fix"]
