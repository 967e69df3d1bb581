"""The shape of suite.yaml."""

from typing import Any

from pydantic import Field

from everyrun.files import Form, OneOrMore, Text
from everyrun.suites.backend_forms import BackendForm
from everyrun.suites.forms import Moment, Words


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
    tasks: OneOrMore[Any] = Field(min_length=1)
    """Files that each hold a list of tasks, or the tasks themselves."""
