"""The shape of `backend` in suite.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from everyrun.files import Form, OneOrMore
from everyrun.suites.forms import CommandForm, Words, text_or_mapping

_KEYS = {
    "sqlite": ("setup",),
    "postgres": ("url", "setup", "connections", "reuse"),
    "python": ("reset", "snapshot", "write", "close", "tables", "copies"),
}
_REQUIRED = {"postgres": ("url",), "python": ("reset", "snapshot")}


class CopyForm(Form):
    copy_of: Words
    """The URL of a PostgreSQL database whose schema and rows are copied. It is only read."""


def _setup_shape(value: Any) -> str:
    copies = isinstance(value, dict) and any(str(key).startswith("copy") for key in value)
    return "<copy>" if copies else text_or_mapping(value)


SetupEntry = Annotated[
    Annotated[Words, Tag("<text>")]
    | Annotated[CommandForm, Tag("<mapping>")]
    | Annotated[CopyForm, Tag("<copy>")],
    Discriminator(_setup_shape),
]


class TableForm(Form):
    key: OneOrMore[Words] = ["id"]
    """The fields that identify a record."""
    columns: OneOrMore[Words] = []
    """Fields that no record has at the start."""
    references: dict[str, Annotated[str, Field(pattern=r"^.+\..+$")]] = {}
    """Fields that hold another record's key, each as table.field."""


class BackendForm(Form):
    type: Literal["sqlite", "postgres", "python"] = "sqlite"
    setup: OneOrMore[SetupEntry] = []
    """SQL files, CSV files and commands, run in order to build the template."""
    ignore: OneOrMore[Words] = []
    """Tables and table.columns that are never compared. Globs work."""

    url: Words | None = None
    """postgres: a server, and a role that may create databases. ${NAME} is filled in."""
    connections: int = Field(default=5, ge=0)
    """postgres: how many connections the agent and the services may hold in one trial."""
    reuse: bool = True
    """postgres: has no effect, since every trial gets a fresh copy."""

    reset: Words | None = None
    """python: file.py:function. Takes an empty folder, and returns `db` in its start state."""
    snapshot: Words | None = None
    """python: file.py:function. Takes `db`, and returns {table: [records]}."""
    write: Words | None = None
    """python: file.py:function. Takes `db` and a change, and makes it. `given` needs this."""
    close: Words | None = None
    """python: file.py:function. Takes `db` after its trial."""
    tables: dict[str, TableForm] = {}
    """python: what a snapshot cannot show about a table."""
    copies: int = Field(default=1, ge=1)
    """python: how many trials may run at once. Raise it only if each reset makes a new system."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for key in sorted(self.model_fields_set - {"type", "ignore", *_KEYS[self.type]}):
            owners = " or ".join(kind for kind, keys in _KEYS.items() if key in keys)
            raise ValueError(f'"{key}" is for `type: {owners}`, and the type is {self.type}')
        for key in _REQUIRED.get(self.type, ()):
            if getattr(self, key) is None:
                raise ValueError(f'`type: {self.type}` needs "{key}". Add it')
        return self
