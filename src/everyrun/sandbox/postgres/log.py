"""The log of rows written, which triggers keep inside the database so that it sees every process.

Each entry carries its transaction's id. A reader takes the entries of transactions that had not
committed at its last snapshot, so a slow transaction is never skipped, as a counter would skip it.
The log has no sequence of its own, which would change the application's lastval().
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from everyrun.sandbox.postgres.address import FORMATS, Connection, literal
from everyrun.sandbox.postgres.layout import OUR_SCHEMA, USER_TABLES, Layout

LOG = f"{OUR_SCHEMA}.log"
_SET_FORMATS = " ".join(f"SET {name} = '{value}'" for name, value in FORMATS.items())

_INSTALL = f"""
    CREATE SCHEMA {OUR_SCHEMA};
    CREATE TABLE {LOG} (
        xact xid8 NOT NULL DEFAULT pg_current_xact_id(), name text NOT NULL, old text, new text,
        -- For undoing: the rows' exact text, who wrote the old one, and where the new one lies.
        heap oid, old_text text, new_text text, born xid, place tid);
    CREATE INDEX ON {LOG} (xact);
    -- A tool that empties every table must neither fail nor erase the log.
    CREATE RULE keep AS ON DELETE TO {LOG} DO INSTEAD NOTHING;
    CREATE RULE hold AS ON UPDATE TO {LOG} DO INSTEAD NOTHING;
    CREATE FUNCTION {OUR_SCHEMA}.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog {_SET_FORMATS} AS $$
    BEGIN
        IF TG_OP <> 'TRUNCATE' THEN
            INSERT INTO {LOG} (name, old, new, heap, old_text, new_text, born, place)
            VALUES (TG_ARGV[0], to_json(OLD), to_json(NEW),
                    TG_RELID, OLD::text, NEW::text, OLD.xmin, NEW.ctid);
        ELSIF current_setting('transaction_isolation') = 'read committed'
              AND NOT row_security_active(TG_RELID) THEN
            EXECUTE format(
                'INSERT INTO {LOG} (name, old) SELECT $1, to_json(t.*) FROM ONLY %s AS t',
                TG_RELID::regclass) USING TG_ARGV[0];
        ELSE
            -- TRUNCATE also removes rows that this transaction cannot see.
            INSERT INTO {LOG} (name) VALUES (TG_ARGV[0]);
        END IF;
        RETURN NULL;
    END $$;
"""

# A catalog row's xmin moves whenever the row is written, even if it is then put back as it was.
_SHAPES = f"""
    SELECT json_object_agg(t.oid, concat_ws(' ', t.name, t.relispartition,
        (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0),
        (SELECT sum(xmin::text::int8) FROM pg_trigger
         WHERE tgrelid = t.oid AND starts_with(tgname, '{OUR_SCHEMA}')),
        (SELECT string_agg(inhrelid || ':' || xmin, ' ' ORDER BY inhrelid) FROM pg_inherits
         WHERE inhparent = t.oid),
        (SELECT concat(relfilenode, ':', (SELECT sum(xmin::text::int8) FROM pg_enum))
         FROM pg_class WHERE oid = to_regclass('{LOG}'))))
    FROM ({USER_TABLES}) AS t
"""

_READ = f"""
    SELECT pg_current_snapshot()::text, ({_SHAPES}), (
        SELECT json_agg(ARRAY[name, old, new] ORDER BY ctid) FROM {LOG}
        WHERE xact >= pg_snapshot_xmax($1::pg_snapshot)
           OR xact = ANY (ARRAY(SELECT pg_snapshot_xip($1))))
"""

Shapes = Mapping[str, str]
"""By a table's id, a text that changes with anything that could alter its rows behind the log."""


@dataclass(frozen=True, slots=True)
class Reading:
    snapshot: str
    shapes: Shapes
    entries: list[tuple[str, str | None, str | None]]
    """A table's name, and a row's JSON before and after. With neither, the log has a gap."""


def install_log(db: Connection, layouts: Iterable[Layout]) -> None:
    statements = [_INSTALL]
    for layout in layouts:
        call = f"EXECUTE FUNCTION {OUR_SCHEMA}.note({literal(layout.table.name)})"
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


def predates(transaction: str, snapshot: str) -> str:
    """SQL for whether a transaction is older than any that began to write after a snapshot."""
    return f"age({transaction}) > age(pg_snapshot_xmax({snapshot}::pg_snapshot)::xid)"


def read_log(db: Connection, since: str = "1:1:") -> Reading:
    """In one statement, and so from one snapshot. It takes no lock on a user's table."""
    ((snapshot, shapes, entries),) = db.execute(_READ, (since,), prepare=True)
    return Reading(snapshot, shapes or {}, entries or [])
