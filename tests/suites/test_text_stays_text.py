"""What YAML would turn into a boolean, an octal, a time or a shorter float is kept as written."""

import pytest
from support.suites import write_suite

import everyrun
from everyrun.files import read_yaml
from everyrun.suites.tasks import TaskReader

SCHEMA = """
    CREATE TABLE payments (id INTEGER PRIMARY KEY);
    CREATE TABLE codes (code TEXT PRIMARY KEY, again VARCHAR(9));
"""
TOOLS = """
    from pydantic import BaseModel
    from everyrun import tool

    class Address(BaseModel):
        zip: str

    @tool
    def note(db, text: str, cents: float = 0, also: list[str] | None = None, to: Address = None):
        db.execute("UPDATE codes SET again = ?", (text,))
"""
TASK = """
    - id: @
      request: @
      context: {code: @, rate: 1.5}
      given: {codes: {code: @}}
      user: {knows: {code: @}, replies: [@]}
      solution: [{note: {text: @, cents: 1.10, also: [@], to: {zip: @}}}]
      expect:
        changes: [{update: codes, where: {code: @}, set: {again: @}}]
        says: [@]
        calls: {note: {text: @}}
        sql: {query: SELECT * FROM codes, rows: [[@, @]]}
"""

pytestmark = pytest.mark.parametrize("text", ["no", "01234", "12:30", "1.10", "1234", "2026-03-16"])


@pytest.fixture
def folder(tmp_path, text):
    tasks = TASK.replace("@", text)
    return write_suite(tmp_path, schema_sql=SCHEMA, tools_py=TOOLS, tasks_yaml=tasks)


def test_from_the_task_to_the_rows_and_their_checks(folder, text):
    async def agent(conversation):
        if len(conversation.messages) == 1:
            await conversation.call("note", {"text": text})
        return f"Noted {text}."

    trial = everyrun.run(folder, agent=agent, trials=1).trial(text, 0)
    assert (trial.outcome, trial.problem) == ("passed", None)
    assert [change.after for change in trial.changes] == [{"code": text, "again": text}]
    assert [step.text for step in trial.steps if step.role == "user"] == [text, text]
    assert text in trial.steps[0].text


def test_in_what_the_user_and_the_application_know(folder, text):
    (task,) = everyrun.load_suite(folder).tasks
    assert task.user.knows == (f"code: {text}",)
    assert (str(task.context["code"]), task.context["rate"]) == (text, 1.5)


def test_in_a_solutions_arguments_where_the_tool_takes_text(folder, text):
    specs = [tool.info.spec for tool in everyrun.load_suite(folder).environment.tools]
    reader = TaskReader(folder, "", None, True, [])
    (call,) = reader.read(read_yaml(folder / "tasks.yaml"), 0).solution
    reader.fit_calls(specs)
    assert call.arguments == {"text": text, "cents": 1.1, "also": [text], "to": {"zip": text}}
