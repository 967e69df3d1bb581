"""Reads what was written to a database: rows from a log that triggers keep, and the schema.

Each log entry has its transaction's id. A reader takes those of the transactions that had not
committed at its last snapshot, so it never skips a slow transaction, as a counter would. The log
has no sequence of its own, which would change the application's lastval().
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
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
from everyrun.records import Row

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
        row_sql text := CASE WHEN has_json THEN '{ROW_WITH_JSON}' ELSE '{ROW}' END;
        computed text;
    BEGIN
        IF TG_OP = 'TRUNCATE' THEN
            IF current_setting('transaction_isolation') = 'read committed'
               AND NOT row_security_active(TG_RELID) AND has_table_privilege(TG_RELID, 'SELECT')
            THEN
                EXECUTE format('INSERT INTO {LOG} (name, old) SELECT $1, %s FROM ONLY %s AS t',
                               row_sql, TG_RELID::regclass) USING TG_ARGV[0];
            ELSE
                -- TRUNCATE also removes rows that this transaction cannot see.
                INSERT INTO {LOG} (name) VALUES (TG_ARGV[0]);
            END IF;
        ELSIF TG_ARGV[2]::bool THEN
            -- A trigger's rows hold NULL in each virtual column.
            SELECT format('(SELECT %s FROM (SELECT %s', row_sql, string_agg(format('%s AS %I',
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

Objects = dict[Hashable, Row]
"""Rows of `SCHEMA`, by their kind and name."""

_SELDOM_CHANGED = """
    am amop amproc cast collation conversion default_acl event_trigger foreign_data_wrapper
    foreign_server language opclass operator opfamily publication publication_rel transform
    ts_config ts_dict ts_parser ts_template
"""
_SINCE_15 = "publication_namespace"
# Each with its indexed column that is 16384 or more for all but the built-in objects.
_DESCRIBED = {
    **dict.fromkeys(("attrdef", "class", "constraint", "enum", "extension", "policy"), "oid"),
    **dict.fromkeys(("proc", "rewrite", "trigger", "type"), "oid"),
    "attribute": "attrelid",
    "description": "objoid",
    "foreign_table": "ftrelid",
    "index": "indexrelid",
    "inherits": "inhrelid",
    "sequence": "seqrelid",
}
# These are not kept in the database's own catalogs, or only a superuser can read them there.
_BY_VALUE = """
    (SELECT concat(datdba, datacl, datconnlimit, datistemplate,
        shobj_description(oid, 'pg_database'),
        ARRAY(SELECT concat(setrole, setconfig) FROM pg_db_role_setting WHERE setdatabase = d.oid))
     FROM pg_database AS d WHERE datname = current_database()),
    (SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM pg_largeobject_metadata),
    ARRAY(SELECT m::text FROM pg_user_mappings AS m),
    ARRAY(SELECT concat(oid, ' ', xmin) FROM pg_namespace),
    (SELECT count(*) FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid >= 16384)
"""


def _row_versions(catalog: str, which: str) -> str:
    """SQL for a text that changes when those catalog rows are written, even if put back."""
    return f"(SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM {catalog} WHERE {which})"


_LOG_ID = f"to_regclass('{LOG}')"
_SHAPES = f"""
    SELECT json_object_agg(t.oid, concat_ws(' ', t.name, t.relispartition,
        {_row_versions("pg_attribute", "attrelid = t.oid AND attnum > 0")},
        {_row_versions("pg_trigger", f"tgrelid = t.oid AND starts_with(tgname, '{OUR_SCHEMA}')")},
        {_row_versions("pg_inherits", "inhparent = t.oid")},
        {_row_versions("pg_enum", "true")},
        {_row_versions("pg_proc", f"oid = to_regprocedure('{OUR_SCHEMA}.note()')")},
        {_row_versions("pg_class", f"oid = {_LOG_ID}")},
        {_row_versions("pg_attribute", f"attrelid = {_LOG_ID}")},
        {_row_versions("pg_constraint", f"conrelid = {_LOG_ID}")},
        {_row_versions("pg_rewrite", f"ev_class = {_LOG_ID}")}))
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
class LogBatch:
    """The log's new entries, as of one snapshot."""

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


def read_log(db: Connection, since: str = "1:1:") -> LogBatch:
    """The entries committed after the snapshot `since`. It takes no lock on a user's table."""
    ((snapshot, shapes, entries),) = db.execute(_READ, (since,), prepare=True)
    return LogBatch(snapshot, shapes or {}, entries or [])


def read_own_entries(db: Connection) -> list[tuple[Any, ...]]:
    """The table's name, and the row's text before and after, for this transaction's writes."""
    query = f"SELECT name, old, new FROM {LOG} WHERE xact = pg_current_xact_id() ORDER BY ctid"
    return db.execute(query).fetchall()


class SchemaReader:
    """Reads the definition of every object in a database, and tells cheaply whether any changed.

    Use it with `search_path = pg_catalog`, so that names are spelt alike in every session.
    """

    def __init__(self, template: Connection) -> None:
        others = (_SELDOM_CHANGED + _SINCE_15 * (template.info.server_version >= 150000)).split()
        # Writing a catalog row gives it a new xmin, and deleting one lowers the count.
        counts = (
            _row_versions(f"pg_{catalog}", f"{column} >= 16384")
            for catalog, column in (_DESCRIBED | dict.fromkeys(others, "oid")).items()
        )
        self._version = f"SELECT concat_ws(' ', {', '.join(counts)}, {_BY_VALUE})"
        selects = [
            f"SELECT tableoid, oid, to_jsonb(o.*) - 'oid' FROM pg_{name} AS o WHERE oid >= 16384"
            for name in others
        ]
        selects.append(
            "SELECT 'pg_user_mapping'::regclass, umid, to_jsonb(umoptions) FROM pg_user_mappings"
        )
        query = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
        self._objects = query.replace("{others}", " UNION ALL ".join(selects))
        ((self._known,),) = template.execute(
            "SELECT ARRAY(SELECT oid FROM pg_class WHERE oid >= 16384 "
            "UNION ALL SELECT oid FROM pg_largeobject_metadata)::text"
        )

    def version(self, db: Connection) -> str:
        """A text that changes with any object, but not with a large object's contents."""
        return str(db.execute(self._version, prepare=True).fetchall()[0][0])

    def read(self, db: Connection) -> Objects:
        return {
            (kind, name): {"kind": kind, "name": name, "table": table, "definition": definition}
            for kind, name, table, definition in db.execute(self._objects, (self._known,))
        }
