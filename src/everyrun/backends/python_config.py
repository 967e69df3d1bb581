"""`backend: {type: python}` in suite.yaml."""

import inspect
from typing import Annotated, Any

from pydantic import Field

from everyrun.backends.config import BackendConfig, BackendContext
from everyrun.backends.python import BackendFunctions, PythonBackend, UserFunction
from everyrun.files import Form, OneOrMore, Words, source_files
from everyrun.processes import load_object
from everyrun.records import InputError, Table


class TableForm(Form):
    """What a snapshot cannot show about a table."""

    key: OneOrMore[Words] = ["id"]
    """The fields that identify a record."""
    columns: OneOrMore[Words] = []
    """Fields that no record has at the start."""
    references: dict[str, Annotated[str, Field(pattern=r"^.+\..+$")]] = {}
    """Fields that hold another record's key, each as table.field."""

    def table(self, name: str) -> Table:
        references = {column: to.rpartition(".")[::2] for column, to in self.references.items()}
        return Table(name, dict.fromkeys(self.columns, "any"), tuple(self.key), references)


class PythonConfig(BackendConfig):
    """Any system of record, through your own functions, each named as file.py:function."""

    reset: Words
    """Takes an empty folder, and returns `db` in its start state."""
    snapshot: Words
    """Takes `db`, and returns {table: [records]}."""
    write: Words | None = None
    """Takes `db` and a change, and makes it. `given` needs this."""
    close: Words | None = None
    """Takes `db` after its trial."""
    tables: dict[str, TableForm] = {}
    copies: int = Field(default=1, ge=1)
    """How many trials may run at once. Raise it only if each reset makes a new system."""

    def start_settings(self) -> dict[str, Any]:
        return {}

    def build(self, context: BackendContext) -> PythonBackend:
        system = BackendFunctions(
            self._hook(context, "reset", "folder"),
            self._hook(context, "snapshot", "db"),
            self._hook(context, "write", "db", "change") if self.write else None,
            self._hook(context, "close", "db") if self.close else None,
            {name: form.table(name) for name, form in self.tables.items()},
        )
        return PythonBackend(system, self.copies, context.where())

    def _hook(self, context: BackendContext, key: str, *parameters: str) -> UserFunction:
        """The function that this key names, which must take these parameters."""
        reference, where = getattr(self, key), context.where(key)
        function = load_object(reference, context.folder, where)
        try:
            inspect.signature(function).bind(*parameters)
            fits = not inspect.iscoroutinefunction(function)
        except (TypeError, ValueError):  # The second is for a built-in, which has no signature.
            fits = False
        if not fits:
            signature = f"def {reference.rpartition(':')[2]}({', '.join(parameters)})"
            raise InputError(f"{reference} must be a plain function: {signature}.", where)
        context.files.extend(source_files(reference, context.folder))
        return UserFunction(reference, function)
