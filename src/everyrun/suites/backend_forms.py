"""The shape of `backend` in suite.yaml."""

from typing import Annotated, Literal

from pydantic import Discriminator, Tag

from everyrun.files import Form, OneOrMore
from everyrun.suites.forms import CommandForm, Words, text_or_mapping

SetupEntry = Annotated[
    Annotated[Words, Tag("<text>")] | Annotated[CommandForm, Tag("<mapping>")],
    Discriminator(text_or_mapping),
]


class BackendForm(Form):
    type: Literal["sqlite"] = "sqlite"
    setup: OneOrMore[SetupEntry] = []
    """SQL files, CSV files and commands, run in order to build the template."""
    ignore: OneOrMore[Words] = []
    """Tables and table.columns that are never compared. Globs work."""
