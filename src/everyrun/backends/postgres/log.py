"""The log of rows written, which triggers keep inside the database so that it sees every process.

Each entry carries its transaction's id. A reader takes the entries of transactions that had not
committed at its last snapshot, so a slow transaction is never skipped, as a counter would skip it.
The log has no sequence of its own, which would change the application's lastval().
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from everyrun.backends.postgres.address import FORMATS, Connection, literal
from everyrun.backends.postgres.layout import (
    OUR_SCHEMA,
    ROW,
    ROW_WITH_JSON,
    USER_TABLES,
    PostgresLayout,
    checksum,
)

LOG = f"{OUR_SCHEMA}.log"
_SET_FORMATS = " ".join(f"SET {name} = '{value}'" for name, value in FORMATS.items())

_INSTALL = f"""
    CREATE SCHEMA {OUR_SCHEMA};
    CREATE TABLE {LOG} (
        xact xid8 NOT NULL DEFAULT pg_current_xact_id(), name text NOT NULL, old text, new text,
        CONSTRAINT written_by_a_trigger CHECK (pg_trigger_depth() > 0));
    CREATE INDEX ON {LOG} (xact);
    -- A tool that empties every table must neither fail nor erase the log.
    CREATE RULE keep AS ON DELETE TO {LOG} DO INSTEAD NOTHING;
    CREATE RULE hold AS ON UPDATE TO {LOG} DO INSTEAD NOTHING;
    ALTER TABLE {LOG} ENABLE ALWAYS RULE keep, ENABLE ALWAYS RULE hold;
    -- Its arguments: the table's name, whether it has a JSON column, and whether a virtual one.
    CREATE FUNCTION {OUR_SCHEMA}.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp {_SET_FORMATS} AS $$
    DECLARE
        has_json bool := TG_ARGV[1];
        spelling text := CASE WHEN has_json THEN '{ROW_WITH_JSON}' ELSE '{ROW}' END;
        computed text;
    BEGIN
        IF TG_OP = 'TRUNCATE' THEN
            IF current_setting('transaction_isolation') = 'read committed'
               AND NOT row_security_active(TG_RELID) AND has_table_privilege(TG_RELID, 'SELECT')
            THEN
                EXECUTE format('INSERT INTO {LOG} (name, old) SELECT $1, %s FROM ONLY %s AS t',
                               spelling, TG_RELID::regclass) USING TG_ARGV[0];
            ELSE
                -- TRUNCATE also removes rows that this transaction cannot see.
                INSERT INTO {LOG} (name) VALUES (TG_ARGV[0]);
            END IF;
        ELSIF TG_ARGV[2]::bool THEN
            -- A trigger's rows hold NULL in each virtual column.
            SELECT format('(SELECT %s FROM (SELECT %s', spelling, string_agg(format('%s AS %I',
                CASE attgenerated WHEN 'v' THEN format('(%s)::%s', pg_get_expr(adbin, adrelid),
                    format_type(atttypid, atttypmod)) ELSE quote_ident(attname) END,
                attname), ', ' ORDER BY attnum)) INTO computed
            FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
            WHERE attrelid = TG_RELID AND attnum > 0 AND NOT attisdropped;
            EXECUTE format('INSERT INTO {LOG} (name, old, new) SELECT $1, '
                '%1$s FROM (SELECT ($2).*) AS r WHERE $4 <> ''INSERT'') AS t), '
                '%1$s FROM (SELECT ($3).*) AS r WHERE $4 <> ''DELETE'') AS t)', computed)
            USING TG_ARGV[0], OLD, NEW, TG_OP;
        ELSE
            INSERT INTO {LOG} (name, old, new) VALUES (TG_ARGV[0],
                to_json(OLD)::text || CASE WHEN has_json THEN chr(1) || OLD::text ELSE '' END,
                to_json(NEW)::text || CASE WHEN has_json THEN chr(1) || NEW::text ELSE '' END);
        END IF;
        RETURN NULL;
    END $$;
"""


def _written(catalog: str, which: str) -> str:
    """A catalog row's xmin moves whenever it is written, even if it is then put back as it was."""
    return f"(SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM {catalog} WHERE {which})"


_LOG_ID = f"to_regclass('{LOG}')"
_SHAPES = f"""
    SELECT json_object_agg(t.oid, concat_ws(' ', t.name, t.relispartition,
        {_written("pg_attribute", "attrelid = t.oid AND attnum > 0")},
        {_written("pg_trigger", f"tgrelid = t.oid AND starts_with(tgname, '{OUR_SCHEMA}')")},
        {_written("pg_inherits", "inhparent = t.oid")},
        {_written("pg_enum", "true")},
        {_written("pg_proc", f"oid = to_regprocedure('{OUR_SCHEMA}.note()')")},
        {_written("pg_class", f"oid = {_LOG_ID}")},
        {_written("pg_attribute", f"attrelid = {_LOG_ID}")},
        {_written("pg_constraint", f"conrelid = {_LOG_ID}")},
        {_written("pg_rewrite", f"ev_class = {_LOG_ID}")}))
    FROM ({USER_TABLES}) AS t
"""

_READ = f"""
    SELECT pg_current_snapshot()::text, ({_SHAPES}), (
        SELECT json_agg(json_build_array(name, old, new, {checksum("new")} - {checksum("old")})
                        ORDER BY ctid) FROM {LOG}
        WHERE xact >= pg_snapshot_xmax($1::pg_snapshot)
           OR xact = ANY (ARRAY(SELECT pg_snapshot_xip($1))))
"""

Shapes = Mapping[str, str]
"""By a table's id, a text that changes with anything that could alter its rows behind the log."""


@dataclass(frozen=True, slots=True)
class Reading:
    snapshot: str
    shapes: Shapes
    entries: list[tuple[str, str | None, str | None, int]]
    """A table's name, a row's text before and after, and what that adds to the table's checksum.
    With neither text, the log has a gap."""


def install_log(db: Connection, layouts: Iterable[PostgresLayout]) -> None:
    statements = [_INSTALL]
    for layout in layouts:
        arguments = f"{literal(layout.table.name)}, '{layout.has_json}', '{layout.has_virtual}'"
        call = f"EXECUTE FUNCTION {OUR_SCHEMA}.note({arguments})"
        statements += [
            f"CREATE TRIGGER {OUR_SCHEMA}_rows AFTER INSERT OR UPDATE OR DELETE ON {leaf} "
            f"FOR EACH ROW {call};"
            f"CREATE TRIGGER {OUR_SCHEMA}_truncate BEFORE TRUNCATE ON {leaf} {call};"
            f"ALTER TABLE ONLY {leaf} ENABLE ALWAYS TRIGGER {OUR_SCHEMA}_rows, "
            f"ENABLE ALWAYS TRIGGER {OUR_SCHEMA}_truncate"
            for leaf in layout.leaves
        ]
    for statement in statements:
        db.execute(statement)


def read_log(db: Connection, since: str = "1:1:") -> Reading:
    """In one statement, and so from one snapshot. It takes no lock on a user's table."""
    ((snapshot, shapes, entries),) = db.execute(_READ, (since,), prepare=True)
    return Reading(snapshot, shapes or {}, entries or [])


def read_own_entries(db: Connection) -> list[tuple[Any, ...]]:
    """The table's name, and the row's text before and after, for this transaction's writes."""
    query = f"SELECT name, old, new FROM {LOG} WHERE xact = pg_current_xact_id() ORDER BY ctid"
    return db.execute(query).fetchall()
