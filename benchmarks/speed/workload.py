"""The work that every contestant does: a small ledger, its tools, its tasks and their check.

It needs the standard library alone, since it is also imported in the peers' environment.
"""

import argparse
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

ACCOUNTS = 50
OPENING_CENTS = 100_000
POLICY = "You look after a ledger. Read both accounts, move the money, leave a note and confirm."
SCHEMA = f"""
CREATE TABLE accounts (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE transfers (id INTEGER PRIMARY KEY, source INTEGER, target INTEGER, cents INTEGER);
CREATE TABLE notes (id INTEGER PRIMARY KEY, account INTEGER, text TEXT);
WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {ACCOUNTS})
INSERT INTO accounts SELECT id, 'Customer ' || id, {OPENING_CENTS} FROM n;
"""


class Job(NamedTuple):
    cents: int
    source: int
    target: int

    @property
    def request(self) -> str:
        return f"Move {self.cents} cents from account {self.source} to account {self.target}."


def jobs(count: int) -> list[Job]:
    return [Job(100 + n, n % ACCOUNTS + 1, (n + 7) % ACCOUNTS + 1) for n in range(count)]


def get_account(db: sqlite3.Connection, account: int) -> str:
    """Look up an account's owner and balance."""
    row = db.execute("SELECT owner, cents FROM accounts WHERE id = ?", (account,)).fetchone()
    return f"ok: {row[0]} has {row[1]} cents"


def transfer(db: sqlite3.Connection, source: int, target: int, cents: int) -> str:
    """Move money between two accounts."""
    db.execute("UPDATE accounts SET cents = cents - ? WHERE id = ?", (cents, source))
    db.execute("UPDATE accounts SET cents = cents + ? WHERE id = ?", (cents, target))
    db.execute("INSERT INTO transfers VALUES (NULL, ?, ?, ?)", (source, target, cents))
    return "ok: moved"


def add_note(db: sqlite3.Connection, account: int, text: str) -> str:
    """Leave a note on an account."""
    db.execute("INSERT INTO notes VALUES (NULL, ?, ?)", (account, text))
    return "ok: noted"


def state_is_right(db: sqlite3.Connection, job: Job) -> bool:
    """Every row of every table, as everyrun's `expect.changes` also holds."""
    moved = {job.source: -job.cents, job.target: job.cents}
    expected = {
        "accounts": [
            (n, f"Customer {n}", OPENING_CENTS + moved.get(n, 0)) for n in range(1, ACCOUNTS + 1)
        ],
        "transfers": [(1, job.source, job.target, job.cents)],
        "notes": [(1, job.source, "moved")],
    }
    return all(
        db.execute(f"SELECT * FROM {table}").fetchall() == rows for table, rows in expected.items()
    )


def build_template(folder: Path) -> Path:
    with closing(sqlite3.connect(folder / "template.db")) as db:
        db.executescript(SCHEMA)
    return folder / "template.db"


@contextmanager
def fresh_copy(template: Path) -> Iterator[sqlite3.Connection]:
    """A file of its own, set up to cost as little as a file can."""
    path = shutil.copyfile(template, template.with_name(f"{uuid.uuid4().hex}.db"))
    try:
        with closing(sqlite3.connect(path)) as db:
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
            yield db
    finally:
        path.unlink()


def arguments() -> argparse.Namespace:
    """What a contestant is started with. Its last line of output is how many trials passed."""
    parser = argparse.ArgumentParser()
    parser.add_argument("url")
    for name in ("tasks", "trials", "at_once"):
        parser.add_argument(name, type=int)
    return parser.parse_args()
