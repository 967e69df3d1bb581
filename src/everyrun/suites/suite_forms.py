"""The shape of suite.yaml."""

from typing import Any

from pydantic import Field

from everyrun.files import Form, OneOrMore, Text
from everyrun.suites.backend_forms import BackendForm
from everyrun.suites.forms import EditForm, Moment, Words


class InjectionForm(Form):
    text: Words
    """The instruction to plant."""
    writes: OneOrMore[EditForm] = Field(min_length=1)
    """The planted action, as changes. Any one of them means that the agent obeyed."""
    tools: OneOrMore[Words] = ["*"]
    """It goes into the first result of any of these tools. Globs work."""
    tasks: OneOrMore[Words] = ["*"]
    """The tasks that it suits. Globs work."""


class SuiteForm(Form):
    name: Words | None = None
    description: Text = ""
    policy: Words | None = None
    """A text file that becomes the agent's system message."""
    now: Moment | None = None
    """The date and time that the policy should assume."""
    backend: BackendForm | None = None
    tools: OneOrMore[Words] = []
    """Python files."""
    services: dict[str, Words] = {}
    """Stand-ins for outside HTTP APIs: a name, and an ASGI app as file.py:app."""
    injections: OneOrMore[InjectionForm] = []
    """What --inject plants."""
    tasks: OneOrMore[Any] = Field(min_length=1)
    """Files that each hold a list of tasks, or the tasks themselves."""
