"""`backend: {type: postgres}` in suite.yaml. This module can be imported without psycopg."""

from pydantic import Field

from everyrun.backends.base import Backend
from everyrun.backends.config import BackendContext, SqlConfig
from everyrun.files import Words
from everyrun.records import InputError


class PostgresConfig(SqlConfig):
    """Each trial gets its own database on a PostgreSQL server."""

    url: Words
    """A server, and a role that may create databases. ${NAME} is filled in."""
    connections: int = Field(default=5, ge=0)
    """How many connections the agent and the services may hold in one trial."""
    reuse: bool = True
    """Has no effect, since every trial gets a fresh copy."""

    def build(self, context: BackendContext) -> Backend:
        require_psycopg(context.where("type"))
        from everyrun.backends.postgres.backend import PostgresBackend

        setup = list(self.setup_steps(context))
        return PostgresBackend(self.url, setup, self.connections, context.where("url"))


def require_psycopg(where: str) -> None:
    """Raises InputError if the `postgres` extra is not installed."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise InputError(
            "PostgreSQL needs an extra: run pip install '.[postgres]' in everyrun's folder.", where
        ) from None
