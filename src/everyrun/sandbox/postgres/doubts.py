"""Finds whatever a trial left in its copy that the log does not show. Such a copy is not reused.

Nothing here lists kinds of DDL. Every one of them writes or deletes a row of some catalog, so all
the catalogs are counted, and with them each table that the log does not follow.
"""

from collections.abc import Iterable
from typing import Any

from everyrun.sandbox.postgres.address import Connection
from everyrun.sandbox.postgres.layout import Layout
from everyrun.sandbox.postgres.log import LOG, predates

# Only a superuser can read the four catalogs that are left out. Other tests stand in for them.
_UNLOGGED = f"""
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind = 'r' AND NOT relisshared AND relpersistence <> 't'
      AND oid <> ALL ($1::oid[]) AND oid <> '{LOG}'::regclass
      AND relnamespace IS DISTINCT FROM to_regnamespace('information_schema')
      AND NOT (relnamespace = 'pg_catalog'::regnamespace AND relname IN
          ('pg_statistic', 'pg_statistic_ext_data', 'pg_largeobject', 'pg_user_mapping'))
"""
_OUTSIDE = """
    SELECT (to_jsonb(d) - '{oid,datname,datfrozenxid,datminmxid}'::text[])::text,
        shobj_description(d.oid, 'pg_database'),
        ARRAY(SELECT setrole || ' ' || unnest(setconfig) FROM pg_db_role_setting
              WHERE setdatabase = d.oid ORDER BY 1),
        ARRAY(SELECT m::text FROM pg_user_mappings AS m ORDER BY 1),
        (SELECT count(*) FROM pg_replication_slots WHERE datoid = d.oid),
        (SELECT count(*) FROM pg_subscription WHERE subdbid = d.oid)
    FROM pg_database AS d WHERE datname = current_database()
"""
_ESTIMATES = """
    SELECT string_agg(concat_ws(' ', relpages, reltuples, relallvisible), ',' ORDER BY oid)
    FROM pg_class WHERE relkind = 'p' OR 'autovacuum_enabled=false' = ANY (reloptions)
"""
_BEYOND_UNDO = """
    SELECT EXISTS (SELECT FROM pg_largeobject_metadata)
        OR EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D')
"""


def beyond_undo(db: Connection) -> bool:
    """A write to a large object leaves no trace, and an undo would set off an event trigger."""
    return bool(db.execute(_BEYOND_UNDO).fetchall()[0][0])


def read_estimates(db: Connection) -> str:
    """VACUUM and ANALYZE write these in place. They decide plans, and so the order of results."""
    return str(db.execute(_ESTIMATES).fetchall()[0][0])


class Census:
    def __init__(self, untouched: Connection, layouts: Iterable[Layout], since: str) -> None:
        logged = [id_ for layout in layouts for id_ in layout.family]
        self._counting = " UNION ALL ".join(
            f"SELECT {number}, count(*), count(*) FILTER (WHERE {predates('xmin', '$1')}) "
            f"FROM ONLY {name}"
            for number, (name,) in enumerate(untouched.execute(_UNLOGGED, (logged,)))
        )
        self._first = self._take(untouched, since)

    def holds(self, db: Connection, since: str) -> bool:
        """Whether no row has gone, and none has been written after that snapshot."""
        return self._take(db, since) == self._first

    def _take(self, db: Connection, since: str) -> list[Any]:
        return [*sorted(db.execute(self._counting, (since,))), *db.execute(_OUTSIDE)]
