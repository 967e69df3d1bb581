"""Random scripts for a SQLite database, and a dump of one that shares no code with everyrun.

The pages are small and some values long, so that trees split, merge and spill.
"""

import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

SETUP = """
    PRAGMA page_size = 512; VACUUM;
    CREATE TABLE counted (a INTEGER PRIMARY KEY AUTOINCREMENT, b, c);
    CREATE TABLE named (a TEXT PRIMARY KEY, b, c, twice AS (length(b) * 2));
    CREATE TABLE keyed (a, b, c, PRIMARY KEY (c, a)) WITHOUT ROWID;
    CREATE TABLE loose (a, b, c);
    CREATE TABLE empty (a, b, c);
    CREATE TABLE cache (a, b, c);
    CREATE VIRTUAL TABLE notes USING fts5(a, b, c);
    CREATE INDEX by_b ON loose (b);
    CREATE TRIGGER audit AFTER DELETE ON named BEGIN INSERT INTO loose VALUES (OLD.a, 0, 0); END;
    CREATE VIEW everything AS SELECT 1;
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 120)
    INSERT INTO counted SELECT i, printf('%.*c', iif(i % 9, 90, 1500), 'x'), i % 7 FROM n;
    INSERT INTO named SELECT * FROM counted WHERE a < 40;
    INSERT INTO keyed SELECT a, b, iif(a % 10, c, b) FROM counted WHERE a < 60;
    INSERT INTO loose SELECT a % 3, CAST(b AS BLOB), c FROM counted WHERE a < 20;
    INSERT INTO notes VALUES (1, 'red apple', 2), (2, 'green pear', 3);
"""
_TABLES = ["counted", "named", "keyed", "loose", "empty", "cache", "notes", "later"]
_VALUES = ["NULL", "1", "-70000", "2.5", "'é'", "x'00ff'", "zeroblob(1300)", "a", "c", "b || 'y'"]
_VALUES += ["substr(b, 1, length(b) - 1) || 'z'", "printf('%.2000c', 'w')"]
_WRITES = [
    "UPDATE OR REPLACE {t} SET {column} = {value} WHERE {some}",
    "UPDATE {t} SET b = {value} WHERE a = {n}",
    "UPDATE {t} SET b = b WHERE {some}",
    "REPLACE INTO {t} (a, b, c) SELECT a + {n}, {value}, c FROM {other} WHERE {some}",
    "INSERT INTO {t} (a, b, c) VALUES (-{n}, 'new', {n})",
    "DELETE FROM {t} WHERE {some}",
    "DELETE FROM {t}",
    "DELETE FROM loose; INSERT INTO empty SELECT * FROM counted WHERE {some}",
    "BEGIN; DELETE FROM {t}; ROLLBACK",
    "UPDATE {t} SET c = c + 1; UPDATE {t} SET c = c - 1",
]
_SCHEMA_CHANGES = [
    "CREATE TABLE later AS SELECT a, b, c FROM {t} WHERE {some}",
    "DROP TABLE {t}",
    "ALTER TABLE {t} ADD d",
    "ALTER TABLE {t} ADD e DEFAULT 5",
    "ALTER TABLE {t} DROP COLUMN c",
    "ALTER TABLE {t} RENAME TO later",
    "CREATE INDEX fresh ON {t} (c)",
    "CREATE INDEX brief ON {t} (a); DROP INDEX brief",
    "DROP INDEX by_b",
    "DROP TRIGGER audit",
    "DROP VIEW everything",
]
_HARMLESS = [
    "VACUUM",
    "ANALYZE",
    "REINDEX",
    "CREATE TEMP TABLE scrap AS SELECT 1",
    "UPDATE sqlite_sequence SET seq = 900",
    "INSERT INTO notes (notes) VALUES ('optimize')",
    "PRAGMA wal_checkpoint(TRUNCATE)",
    "PRAGMA wal_checkpoint(RESTART)",
    "PRAGMA cache_size = 1",
    "PRAGMA secure_delete = OFF",
    "PRAGMA locking_mode = EXCLUSIVE",
    "PRAGMA auto_vacuum = FULL; VACUUM",
    "PRAGMA journal_mode = DELETE; PRAGMA page_size = 2048; VACUUM",
    *(f"PRAGMA journal_mode = {mode}" for mode in ("DELETE", "TRUNCATE", "PERSIST", "OFF", "WAL")),
]
_WRITABLE = "PRAGMA writable_schema = ON; {}; PRAGMA writable_schema = RESET"
_TAMPERING = [
    _WRITABLE.format("DELETE FROM sqlite_master WHERE type = 'trigger'"),
    _WRITABLE.format(
        "UPDATE sqlite_master SET sql = replace(sql, 'c)', 'c CHECK (1))') "
        "WHERE name IN ('loose', 'cache') AND sql GLOB '*, c)'"
    ),
    _WRITABLE.format(
        "DROP TABLE IF EXISTS temp.two; CREATE TEMP TABLE two AS SELECT name, rootpage FROM "
        "sqlite_master WHERE name IN ('empty', 'cache') AND name NOT IN (SELECT tbl_name FROM "
        "sqlite_master WHERE type = 'index'); UPDATE sqlite_master SET rootpage = two.rootpage "
        "FROM two WHERE two.name != sqlite_master.name AND sqlite_master.name IN "
        "(SELECT name FROM two)"
    ),
    "UPDATE notes_content SET c0 = {n}",
    "blob {n}",
    "restore DELETE FROM {t} WHERE {some}",
    "replace UPDATE {t} SET b = {value} WHERE {some}",
]


def random_script(chance, length, *, plain=False):
    """With `plain`, only writes to rows."""
    kinds = [_WRITES] if plain else [_WRITES, _WRITES, _SCHEMA_CHANGES, _HARMLESS, _TAMPERING]
    return [
        chance.choice(chance.choice(kinds)).format(
            t=chance.choice(_TABLES),
            other=chance.choice(_TABLES[:4]),
            column=chance.choice("abc"),
            value=chance.choice(_VALUES),
            n=chance.choice([1, 9, 18, 57, 200]),
            some=chance.choice(["1", "0", "a % 2", "a < 25", "a > 100", "c = 3", "a = 9"]),
        )
        for _ in range(length)
    ]


class Player:
    """An agent's own connection. A statement that SQLite refuses is passed over."""

    def __init__(self, path):
        self.path = Path(path)
        self._connect()

    def _connect(self):
        self.db = sqlite3.connect(self.path, isolation_level=None, timeout=0)
        self.db.execute("PRAGMA synchronous = OFF")

    def close(self):
        self.db.close()

    def play(self, line):
        verb, _, rest = line.partition(" ")
        with suppress(sqlite3.Error):
            if verb == "blob":
                with self.db.blobopen("counted", "b", int(rest)) as blob:
                    if len(blob):
                        blob[-1] = ord("!")
            elif verb in ("restore", "replace"):
                self._through_a_copy(rest, swap=verb == "replace")
            elif "ROLLBACK" not in line or self._mode() != "off":
                self.db.executescript(line)
        self.db.rollback()

    def _mode(self):
        return self.db.execute("PRAGMA journal_mode").fetchall()[0][0]

    def _through_a_copy(self, sql, swap):
        copy = self.path.with_name("copy.db")
        copy.unlink(missing_ok=True)
        with closing(sqlite3.connect(copy)) as other:
            other.execute("PRAGMA synchronous = OFF")
            self.db.backup(other)
            other.executescript(sql)
            if not swap:
                other.backup(self.db)
        if swap:
            self.db.close()
            copy.replace(self.path)
            self._connect()


def dump(path):
    """The schema's objects by kind and name, and the rows as a multiset, without their NULLs."""
    with tempfile.TemporaryDirectory() as folder:
        for file in Path(path).parent.glob(f"{Path(path).name}*"):
            if not file.name.endswith("-shm"):
                shutil.copy(file, folder)
        with closing(sqlite3.connect(Path(folder, Path(path).name))) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            objects = {
                (kind, name): (table, sql)
                for kind, name, table, sql in db.execute(
                    "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql NOTNULL "
                    "AND name NOT GLOB 'sqlite_*' AND (type = 'index' OR name NOT GLOB '*_*')"
                )
            }
            rows = Counter()
            for table in (name for kind, name in objects if kind == "table"):
                cursor = db.execute(f"SELECT * FROM {table}")
                names = [column[0] for column in cursor.description]
                rows.update(as_dumped(table, zip(names, row, strict=True)) for row in cursor)
    return objects, rows


def as_dumped(table, cells):
    return table, frozenset((name, value) for name, value in cells if value is not None)
