import asyncio
from contextlib import asynccontextmanager

import pytest
from support.suites import write_suite

import everyrun
from everyrun.records import Limits

HEADER = """
from __future__ import annotations
import asyncio, sqlite3, sys, threading, time
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal
from pydantic import BaseModel, Field
from everyrun import InfrastructureError, ToolError, tool
if TYPE_CHECKING:
    from sqlite3 import Connection
ENDLESS = "WITH n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
EMPTY = "UPDATE wallets SET cents = 0 WHERE id = 1"
"""


@asynccontextmanager
async def sandbox_with(tmp_path, tools, tool_seconds=60):
    tasks = "- {id: t, request: Go., now: 2026-03-16, context: {vip: true}, expect: {changes: []}}"
    suite = everyrun.load_suite(write_suite(tmp_path, tools_py=HEADER + tools, tasks_yaml=tasks))
    limits = Limits(tool_seconds=tool_seconds)
    async with (
        suite.environment.started(),
        suite.environment.open(suite.tasks[0], limits) as sandbox,
    ):
        yield sandbox


async def test_type_hints_become_the_schema_and_the_arguments(tmp_path):
    tools = '''
class Line(BaseModel):
    sku: str
@tool(name="order")
def place(db: Connection, now, context, lines: list[Line], schema: Literal["a", "b"],
          on: Annotated[date, Field(description="The day")], note: str = "none"):
    """Place an order."""
    return [lines[0].sku, schema, on.year, note, now.month, context["vip"]]
'''
    async with sandbox_with(tmp_path, tools) as sandbox:
        (spec,) = sandbox.tools
        result = await sandbox.call(
            "order", {"lines": [{"sku": "x"}], "schema": "a", "on": "2026-01-02"}
        )
        smuggled = await sandbox.call("order", {"context": {"vip": False}})

    assert (spec.description, spec.parameters["required"]) == (
        "Place an order.",
        ["lines", "schema", "on"],
    )
    assert spec.parameters["properties"]["on"]["description"] == "The day"
    assert result.text == '["x","a",2026,"none",3,true]'
    assert "context: Extra inputs are not permitted" in smuggled.text


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("ending", "text"),
    [
        ("raise ToolError('No.')", "Error: No."),
        ("{}['key']", "Error: KeyError: 'key'"),
        ("raise TimeoutError('upstream')", "Error: TimeoutError: upstream"),
        ("db.execute('INSERT INTO payments VALUES (NULL, 1, 99, 1)')", "FOREIGN KEY"),
    ],
)
async def test_a_tool_that_raises_is_rolled_back_and_the_agent_is_told(
    tmp_path, kind, ending, text
):
    async with sandbox_with(
        tmp_path, f"@tool\n{kind} act(db):\n    db.execute(EMPTY)\n    {ending}"
    ) as box:
        result = await box.call("act", {})

        assert text in result.text
        assert (result.failed, result.changes, await box.finish()) == (True, [], ([], []))


async def test_a_tool_that_closes_its_connection_loses_its_write_and_breaks_nothing(tmp_path):
    tools = "@tool\ndef act(db, close: bool):\n    db.execute(EMPTY)\n    close and db.close()"
    async with sandbox_with(tmp_path, tools) as sandbox:
        lost, kept = [await sandbox.call("act", {"close": close}) for close in (True, False)]

    assert (lost.failed, lost.changes) == (False, [])
    assert list(map(str, kept.changes)) == ["update wallets[id=1]: cents 90000 → 0"]


@pytest.mark.parametrize(
    "body",
    [
        "raise InfrastructureError('down')",
        "import sqlite3; error = sqlite3.OperationalError('disk I/O error'); "
        "error.sqlite_errorcode = sqlite3.SQLITE_IOERR_WRITE; raise error",
    ],
)
async def test_a_broken_sandbox_is_not_the_agents_fault(tmp_path, body):
    async with sandbox_with(tmp_path, f"@tool\ndef act(db):\n    {body}") as sandbox:
        with pytest.raises(everyrun.InfrastructureError):
            await sandbox.call("act", {})


@pytest.mark.parametrize(
    "hang",
    [
        "def act(db):\n    while True: pass",
        "async def act(db):\n    await asyncio.Event().wait()",
        "def act(db):\n    db.execute(ENDLESS).fetchall()",
    ],
)
async def test_a_hung_tool_is_stopped_and_its_database_removed(tmp_path, hang):
    async with sandbox_with(tmp_path, f"@tool\n{hang}", tool_seconds=0.2) as sandbox:
        with pytest.raises(everyrun.InfrastructureError, match="--tool-timeout"):
            await sandbox.call("act", {})
    thread = sandbox._thread._thread
    await asyncio.to_thread(thread.join, 30)

    assert not thread.is_alive()
    assert not sandbox.database.path.parent.exists()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_blocked_tool_stalls_no_other_trial(tmp_path, kind):
    """Trial 0's tool returns only once all 40 others have called theirs."""
    tools = f"""
others = threading.Semaphore(0)
@tool
{kind} act(wait: bool):
    if not wait:
        return others.release()
    return all(others.acquire(timeout=30) for _ in range(40))
"""
    tasks = "- {id: t, request: Go., expect: {changes: [], never_says: 'false'}}"
    suite = write_suite(tmp_path, tools_py=HEADER + tools, tasks_yaml=tasks)

    async def agent(conversation):
        return await conversation.call("act", {"wait": conversation.trial_id.startswith("0-")})

    assert everyrun.run(suite, agent=agent, trials=41, jobs=2).summary.trials.passed == 41


def test_an_agent_cannot_swallow_a_broken_tool(tmp_path):
    tools = HEADER + "@tool\ndef pay():\n    raise InfrastructureError('down')"

    async def agent(conversation):
        await asyncio.gather(conversation.call("pay"), return_exceptions=True)
        return "25"

    suite = write_suite(
        tmp_path,
        tools_py=tools,
        tasks_yaml="- {id: t, request: Go., expect: {changes: any, says: 25}}",
    )
    (trial,) = everyrun.run(suite, agent=agent, trials=1).trials()

    assert (trial.outcome, trial.problem) == ("errored", "down")
