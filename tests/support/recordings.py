"""Recorded runs of the bank, and a model that pays with whatever id its tool gave it."""

import json
import re

from support.scripted import calls
from support.suites import FILES, cli, write_suite

HOLDS = (
    FILES["tools.py"]
    + '''
        import time, uuid

        @tool
        def hold(db, cents: int):
            """Reserve an amount."""
            db.execute("INSERT INTO holds VALUES (?, ?, 0)", (id := str(uuid.uuid4()), cents))
            return {"hold": id, "at": time.time()}

        @tool
        def settle(db, hold: str):
            """Take a reserved amount."""
            if not db.execute("UPDATE holds SET settled = 1 WHERE id = ?", (hold,)).rowcount:
                raise ToolError("No such hold.")
            return "settled"
    '''
)


def write_holds(folder):
    return write_suite(
        folder,
        tools_py=HOLDS,
        schema_sql=FILES["schema.sql"]
        + "CREATE TABLE holds (id TEXT PRIMARY KEY, cents, settled);",
        suite_yaml=FILES["suite.yaml"].replace("payments.id", "payments.id, holds.id"),
        tasks_yaml="""
            - id: hold
              request: Take 25.00.
              expect:
                changes: [{insert: holds, row: {cents: 2500, settled: 1}}]
        """,
    )


def holds_then_settles(body):
    results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
    if len(results) == 1:
        return calls(("settle", {"hold": re.search(r"[0-9a-f-]{36}", results[0])[0]}))
    return "Taken." if results else calls(("hold", {"cents": 2500}))


def made(*arguments, status=0):
    """The summary of the run that a command makes."""
    done = cli(*arguments, "--json")
    assert done.status == status, done.err
    return done.json


def exported(run="latest"):
    lines = cli("export", run, "--format", "jsonl").out.splitlines()
    return list(map(json.loads, lines))


def differences(trial):
    return [(m["step"], m["message"]) for m in trial["marks"] if m["kind"] == "diverged"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
