"""Reads a database's tables from the catalog, and reads and writes their rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from everyrun.records import ColumnKind, Row
from everyrun.sandbox.postgres.address import Connection, identifier
from everyrun.sandbox.postgres.cells import Caster, TypedTable, decode, encode

OUR_SCHEMA = "_everyrun"

USER_TABLES = f"""
    SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition,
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
    WHERE NOT EXISTS (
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
    SELECT relation, attname, format_type(atttypid, atttypmod), attgenerated <> '',
           format_type(type, modifier), typcategory, type < 16384, attidentity = 'a', attnotnull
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


@dataclass(frozen=True)
class Layout:
    """One table. A partitioned table's rows are all its own, whichever partition holds them."""

    table: TypedTable
    name: str
    """Its name in SQL."""
    partitioned: bool
    family: tuple[int, ...]
    """Its own id, and those of its partitions."""
    leaves: tuple[str, ...]
    """The tables that hold its rows."""
    declared: Mapping[str, str]
    generated: frozenset[str]
    always: frozenset[str]
    """Identity columns that no update may set."""
    required: frozenset[str]
    sequences: Mapping[str, str]

    @property
    def only(self) -> str:
        """Without the tables that inherit from it, which count as tables of their own."""
        return self.name if self.partitioned else f"ONLY {self.name}"

    def record(self, columns: Iterable[str]) -> str:
        """The column list that turns JSON into values of these columns."""
        return ", ".join(f"{identifier(name)} {self.declared[name]}" for name in columns)

    def moves(self, columns: Iterable[str]) -> str:
        return ", ".join(f"{identifier(name)} = {self._value(name)}" for name in columns)

    def row(self, text: str) -> Row:
        """A partition may keep its columns in another order."""
        row = decode(text)
        return self.table.exact({n: row[n] for n in self.table.columns if n in row} | row)

    def find(
        self, db: Connection, where: Row, limit: int | None = None
    ) -> list[tuple[tuple[int, str], Row]]:
        """The matching rows, each with its place."""
        given = {name: cell for name, cell in where.items() if cell is not None}
        tests = [self._test(name, cell) for name, cell in where.items()] or ["true"]
        wanted = f", json_to_record($2) AS w ({self.record(given)})" if given else ""
        found = db.execute(
            f"SELECT t.tableoid, t.ctid::text, to_json(t.*)::text FROM {self.only} AS t{wanted} "
            f"WHERE {' AND '.join(tests)} LIMIT $1",
            (limit, encode(given)) if given else (limit,),
        )
        return [((holder, ctid), self.row(text)) for holder, ctid, text in found]

    def scan(self, db: Connection) -> list[Row]:
        return [row for _, row in self.find(db, {})]

    def insert(self, db: Connection, row: Row) -> None:
        if row:
            db.execute(self.insertion(row, "$1"), (encode([row]),))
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
            f"UPDATE {self.only} AS t SET {self.moves(values)} FROM json_to_record($1) AS w "
            f"({self.record(key | values)}) "
            f"WHERE {' AND '.join(self._test(name, cell) for name, cell in key.items())}",
            (encode(key | values),),
        )

    def advance_sequences(self, db: Connection) -> None:
        """Rows with ids written out leave a sequence behind, and the next insert would collide."""
        for column, sequence in self.sequences.items():
            db.execute(
                f"SELECT setval(seqrelid, top) FROM pg_sequence, {sequence} AS now, "
                f"(SELECT max({identifier(column)}) FROM {self.name}) AS ids (top) "
                "WHERE seqrelid = now.tableoid AND top <= seqmax "
                "AND (top > last_value OR top = last_value AND NOT is_called)"
            )

    def _value(self, column: str) -> str:
        """JSON's null and NULL are one cell. Where NULL is not allowed, it is the former."""
        value = f"w.{identifier(column)}"
        is_json = self.table.columns[column] == "json"
        return f"coalesce({value}, 'null')" if is_json and column in self.required else value

    def _test(self, column: str, cell: Any) -> str:
        name, is_json = identifier(column), self.table.columns[column] == "json"
        if cell is None:
            return f"coalesce(to_json(t.{name})::text, 'null') = 'null'"
        if column in self.table.key and not is_json:
            return f"t.{name} = w.{name}"
        return f"to_jsonb(t.{name}) = to_jsonb(w.{name})"  # json and point have no "=".


def read_layouts(db: Connection, cast: Caster | None = None) -> dict[str, Layout]:
    """Every table but our log and those of extensions. Outside `public` it is `schema.table`."""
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
            types={
                column: base
                for column, _, _, base, category, built_in, *_ in columns[oid]
                if built_in and _has_spellings(base, category)
            },
            cast=cast,
        )
        layouts[name] = Layout(
            table,
            sql_name,
            partitioned,
            tuple(sorted(family)),
            tuple(leaves or ()),
            {column: declared for column, declared, *_ in columns[oid]},
            frozenset(column for column, _, generated, *_ in columns[oid] if generated),
            frozenset(column for column, *_, always, _ in columns[oid] if always),
            frozenset(column for column, *_, required in columns[oid] if required),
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
