"""Reads a database's tables from the catalog, and reads and writes their rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from everyrun.backends.postgres.address import Connection, identifier, literal
from everyrun.backends.postgres.cells import TypedTable, ValueCaster, encode
from everyrun.records import JSON_NULL, ColumnKind, Row, read_json, write_json

OUR_SCHEMA = "_everyrun"
BUILT_INS_ONLY = "SET LOCAL search_path = pg_catalog, pg_temp"
_TABLES_IN_A_QUERY = 200

ROW = "to_json(t.*)::text"
ROW_WITH_JSON = f"{ROW} || chr(1) || ROW(t.*)::text"
"""SQL for the text of the row `t`. Only the second part tells JSON's null from NULL."""
_FIELD = re.compile(r'[(,]("(?:[^"]+|"")*+"|[^,)]*)')

USER_TABLES = f"""
    SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition, c.relowner,
           CASE n.nspname WHEN 'public' THEN '' ELSE n.nspname || '.' END || c.relname AS name
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
      AND n.nspname NOT IN ('{OUR_SCHEMA}', 'information_schema')
"""

_TABLES = f"""
    WITH RECURSIVE tables AS ({USER_TABLES}),
    family (root, member) AS (
        SELECT oid, oid FROM tables WHERE NOT relispartition
        UNION ALL
        SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member
        JOIN tables ON tables.oid = inhrelid AND relispartition
    )
    SELECT t.oid, t.name, format('%I.%I', t.nspname, t.relname), t.relkind = 'p',
           array_agg(m.oid), array_agg(format('%I.%I', m.nspname, m.relname))
               FILTER (WHERE m.relkind = 'r')
    FROM tables AS t JOIN family ON root = t.oid JOIN tables AS m ON m.oid = member
    WHERE pg_has_role(t.relowner, 'USAGE') OR NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = t.oid
        AND deptype = 'e')
    GROUP BY 1, 2, 3, 4 ORDER BY 2
"""

_COLUMNS = """
    WITH RECURSIVE resolved (relation, number, type, modifier) AS (
        SELECT attrelid, attnum, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT relation, number, typbasetype, typtypmod FROM resolved
        JOIN pg_type ON pg_type.oid = type AND typtype = 'd'
    )
    SELECT relation, attname, format_type(atttypid, atttypmod), attgenerated::text,
           format_type(type, modifier), typcategory, type < 16384
    FROM resolved JOIN pg_type ON pg_type.oid = type AND typtype <> 'd'
    JOIN pg_attribute ON attrelid = relation AND attnum = number
    ORDER BY relation, number
"""

_KEYS = """
    SELECT conrelid, own.attname, confrelid, other.attname
    FROM pg_constraint, unnest(conkey, confkey) WITH ORDINALITY AS part (own, other, position),
    LATERAL (SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum = own) AS own
    LEFT JOIN LATERAL (
        SELECT attname FROM pg_attribute WHERE attrelid = confrelid AND attnum = other
    ) AS other ON true
    WHERE conrelid = ANY ($1::oid[]) AND contype IN ('p', 'f') AND conparentid = 0
    ORDER BY pg_constraint.oid, position
"""

# An identity column owns its sequence, and any other column's default depends on it.
_SEQUENCES = """
    SELECT attrelid, attname, seqrelid::regclass::text FROM (
        SELECT refobjid, refobjsubid, objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND deptype = 'i'
        UNION ALL
        SELECT adrelid, adnum, refobjid FROM pg_attrdef JOIN pg_depend
        ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
    ) AS uses (relation, number, sequence)
    JOIN pg_sequence ON seqrelid = sequence AND seqincrement > 0 AND NOT seqcycle
    JOIN pg_attribute ON attrelid = relation AND attnum = number
    WHERE relation = ANY ($1::oid[])
      AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
"""

_LIFT_RESTRICTIONS = """
    SELECT statement FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace,
    LATERAL (VALUES
        (1, NOT has_schema_privilege(n.oid, 'USAGE'),
         format('GRANT USAGE ON SCHEMA %I TO CURRENT_USER', nspname)),
        (2, NOT has_table_privilege(c.oid, 'SELECT'),
         format('GRANT SELECT ON %I.%I TO CURRENT_USER', nspname, relname)),
        (3, row_security_active(c.oid),
         format('ALTER TABLE %I.%I NO FORCE ROW LEVEL SECURITY', nspname, relname))
    ) AS steps (step, needed, statement)
    WHERE c.oid = ANY ($1::oid[]) AND needed AND pg_has_role(relowner, 'USAGE') ORDER BY step
"""


@dataclass(frozen=True)
class PostgresLayout:
    """One table, with the SQL that reads and writes its rows, including those of its partitions."""

    table: TypedTable
    name: str
    """Its name in SQL."""
    partitioned: bool
    family: tuple[int, ...]
    """Its own id, and those of its partitions."""
    leaves: tuple[str, ...]
    """The tables that hold its rows."""
    declared: Mapping[str, str]
    has_virtual: bool
    sequences: Mapping[str, str]

    @property
    def has_json(self) -> bool:
        return "json" in self.table.columns.values()

    @property
    def row_sql(self) -> str:
        """SQL for the text of its row `t`, which `row` reads."""
        return ROW_WITH_JSON if self.has_json else ROW

    @property
    def only(self) -> str:
        """Its name for a FROM clause, leaving out the tables that inherit from it."""
        return self.name if self.partitioned else f"ONLY {self.name}"

    def record(self, columns: Iterable[str]) -> str:
        """The column list that turns JSON into values of these columns."""
        return ", ".join(
            f"{identifier(name)} {'text' if self._is_json(name) else self.declared[name]}"
            for name in columns
        )

    def to_record(self, row: Row) -> Row:
        """The row as `record` reads it. JSON goes as text, or its null would arrive as NULL."""
        return {
            name: write_json(cell) if self._is_json(name) and cell is not None else cell
            for name, cell in row.items()
        }

    def assignments(self, columns: Iterable[str]) -> str:
        return ", ".join(f"{identifier(name)} = {self._value(name)}" for name in columns)

    def row(self, text: str) -> Row:
        """Parse the text that `row_sql` gives. A partition's columns may be in another order."""
        as_json, _, as_record = text.partition("\x01")
        row = read_json(as_json)
        if as_record:
            for name, field in zip(row, _FIELD.findall(as_record), strict=True):
                if field and row[name] is None:
                    row[name] = JSON_NULL
        return self.table.exact({n: row[n] for n in self.table.columns if n in row} | row)

    def find(
        self, db: Connection, where: Row, limit: int | None = None
    ) -> list[tuple[tuple[int, str], Row]]:
        """The matching rows, each with its place."""
        given = {name: cell for name, cell in where.items() if cell is not None}
        tests = [self._test(name, cell) for name, cell in where.items()] or ["true"]
        wanted = f", json_to_record($2) AS w ({self.record(given)})" if given else ""
        found = db.execute(
            f"SELECT t.tableoid, t.ctid::text, {self.row_sql} FROM {self.only} AS t{wanted} "
            f"WHERE {' AND '.join(tests)} LIMIT $1",
            (limit, encode(self.to_record(given))) if given else (limit,),
        )
        return [((holder, ctid), self.row(text)) for holder, ctid, text in found]

    def scan(self, db: Connection) -> list[Row]:
        return [row for _, row in self.find(db, {})]

    def insert(self, db: Connection, row: Row) -> None:
        if row:
            db.execute(self.insertion(row, "$1"), (encode([self.to_record(row)]),))
        else:
            db.execute(f"INSERT INTO {self.name} DEFAULT VALUES")

    def insertion(self, columns: Iterable[str], rows: str) -> str:
        return (
            f"INSERT INTO {self.name} ({', '.join(map(identifier, columns))}) OVERRIDING SYSTEM "
            f"VALUE SELECT {', '.join(map(self._value, columns))} "
            f"FROM json_to_recordset({rows}) AS w ({self.record(columns)})"
        )

    def update(self, db: Connection, key: Row, values: Row) -> None:
        db.execute(
            f"UPDATE {self.only} AS t SET {self.assignments(values)} FROM json_to_record($1) AS w "
            f"({self.record(key | values)}) "
            f"WHERE {' AND '.join(self._test(name, cell) for name, cell in key.items())}",
            (encode(self.to_record(key | values)),),
        )

    def advance_sequences(self, db: Connection) -> None:
        """Move its sequences past its ids, or an insert would collide with one that was given."""
        for column, sequence in self.sequences.items():
            db.execute(
                f"SELECT setval(seqrelid, top) FROM pg_sequence, {sequence} AS now, "
                f"(SELECT max({identifier(column)}) FROM {self.name}) AS ids (top) "
                "WHERE seqrelid = now.tableoid AND top <= seqmax "
                "AND (top > last_value OR top = last_value AND NOT is_called)"
            )

    def _is_json(self, column: str) -> bool:
        return self.table.columns[column] == "json"

    def _value(self, column: str) -> str:
        value = f"w.{identifier(column)}"
        return f"{value}::{self.declared[column]}" if self._is_json(column) else value

    def _test(self, column: str, cell: Any) -> str:
        name = identifier(column)
        if cell is None:
            return f"to_json(t.{name}) IS NULL"
        if column in self.table.key and not self._is_json(column):
            return f"t.{name} = w.{name}"
        return f"to_jsonb(t.{name}) = to_jsonb({self._value(column)})"  # json has no "=".


def checksum(text: str) -> str:
    """SQL for what a row's text adds to its table's checksum, which is a sum."""
    return f'coalesce(hashtextextended({text} COLLATE "C", 0), 0)::numeric'


def read_checksums(db: Connection, layouts: Iterable[PostgresLayout]) -> Counter[str]:
    """By table, the sum of its rows' hashes. This reads every row."""
    return _sums(db, layouts, lambda layout: checksum(f"({layout.row_sql})"))


def read_versions(db: Connection, layouts: Iterable[PostgresLayout]) -> Counter[str]:
    """By table, a number that changes once any row is written, and that is quick to read.

    Each version of a row has the id of the transaction that wrote it, which no statement can set.
    """
    return _sums(db, layouts, lambda _: "hashint8extended(t.xmin::text::int8, 0)")


def _sums(
    db: Connection, layouts: Iterable[PostgresLayout], term: Callable[[PostgresLayout], str]
) -> Counter[str]:
    """By table, the sum of a term over its rows. Each partition is read by itself."""
    parts = [
        f"SELECT {literal(layout.table.name)}, sum({term(layout)}) FROM ONLY {leaf} AS t"
        for layout in layouts
        for leaf in layout.leaves
    ]
    sums: Counter[str] = Counter()
    for first in range(0, len(parts), _TABLES_IN_A_QUERY):
        for name, total in db.execute(" UNION ALL ".join(parts[first:][:_TABLES_IN_A_QUERY])):
            sums[name] += int(total or 0)
    return sums


@contextmanager
def unrestricted(db: Connection, layouts: Iterable[PostgresLayout]) -> Iterator[None]:
    """A transaction, always rolled back, in which no policy or revoked grant hides these tables.

    It has one snapshot, and no function of the user's can stand in for a built-in one.
    """
    lifting = db.execute(
        _LIFT_RESTRICTIONS, ([id_ for each in layouts for id_ in each.family],)
    ).fetchall()
    with db.transaction(force_rollback=True):
        db.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {BUILT_INS_ONLY}")
        for (statement,) in lifting:
            db.execute(statement)
        yield


def read_layouts(db: Connection, cast: ValueCaster | None = None) -> dict[str, PostgresLayout]:
    """Every table but our log, and those of extensions that another role owns.

    Outside `public` a table's name is `schema.table`.
    """
    tables = db.execute(_TABLES).fetchall()
    names = {oid: name for oid, name, *_ in tables}
    columns, keys, sequences = (_by_table(db, sql, names) for sql in (_COLUMNS, _KEYS, _SEQUENCES))
    layouts = {}
    for oid, name, sql_name, partitioned, family, leaves in tables:
        table = TypedTable(
            name,
            {column: _kind(base, category) for column, _, _, base, category, *_ in columns[oid]},
            tuple(column for column, parent, _ in keys[oid] if not parent),
            {own: (names[parent], other) for own, parent, other in keys[oid] if parent in names},
            frozenset(column for column, _, generated, *_ in columns[oid] if generated),
            {
                column: base
                for column, _, _, base, category, built_in, *_ in columns[oid]
                if built_in and _has_spellings(base, category)
            },
            cast=cast,
        )
        layouts[name] = PostgresLayout(
            table,
            sql_name,
            partitioned,
            tuple(sorted(family)),
            tuple(leaves or ()),
            {column: declared for column, declared, *_ in columns[oid]},
            any(generated == "v" for _, _, generated, *_ in columns[oid]),
            dict(sequences[oid]),
        )
    return layouts


def _by_table(db: Connection, sql: str, tables: Iterable[int]) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for oid, *rest in db.execute(sql, (list(tables),)):
        grouped[oid].append(rest)
    return grouped


def _kind(base: str, category: str) -> ColumnKind:
    if base in ("json", "jsonb"):
        return "json"
    if category == "N" and base != "money":
        return "number"
    return "text" if category in ("S", "E") else "any"


def _has_spellings(base: str, category: str) -> bool:
    padded = base.startswith("character(")
    return padded or (category != "S" and not base.startswith(("json", "reg")))
