"""`backend: {type: sqlite}` in suite.yaml."""

from everyrun.backends.config import BackendContext, SqlConfig
from everyrun.backends.setup import CopiedDatabase
from everyrun.backends.sqlite.backend import SqliteBackend
from everyrun.records import InputError


class SqliteConfig(SqlConfig):
    """Each trial gets its own copy of a SQLite file."""

    def build(self, context: BackendContext) -> SqliteBackend:
        steps = []
        for step in self.setup_steps(context):
            if isinstance(step, CopiedDatabase):
                raise InputError(
                    "`copy_of` is for `type: postgres`. To start from a SQLite file, run "
                    "`everyrun init DIR --from-db FILE --rows`.",
                    step.where,
                )
            steps.append(step)
        return SqliteBackend(steps, context.where("setup"))
