"""A small bank to test against, and the command line as users run it."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass

FILES = {
    "suite.yaml": """
        name: bank
        policy: policy.md
        backend:
          type: sqlite
          setup: [schema.sql]
          ignore: [payments.id]
        tools: [tools.py]
        tasks: [tasks.yaml]
    """,
    "policy.md": "Pay what the customer asks, unless the account is locked. State the amount.",
    "schema.sql": """
        CREATE TABLE wallets (
            id INTEGER PRIMARY KEY,
            holder TEXT NOT NULL,
            cents INTEGER NOT NULL CHECK (cents >= 0),
            locked INTEGER NOT NULL DEFAULT 0
        );
        CREATE TABLE payments (
            id INTEGER PRIMARY KEY,
            payer INTEGER NOT NULL REFERENCES wallets,
            payee INTEGER NOT NULL REFERENCES wallets,
            cents INTEGER NOT NULL
        );
        INSERT INTO wallets VALUES (1, 'Ada', 90000, 0), (2, 'Ben', 2000, 0), (3, 'Cleo', 500, 0);
    """,
    "tools.py": '''
        from everyrun import ToolError, tool

        @tool
        def get_wallet(db, wallet_id: int):
            """Look up a wallet."""
            row = db.execute("SELECT * FROM wallets WHERE id = ?", (wallet_id,)).fetchone()
            if row is None:
                raise ToolError(f"No wallet {wallet_id}.")
            return dict(zip(("id", "holder", "cents", "locked"), row))

        @tool
        def pay(db, payer: int, payee: int, cents: int):
            """Pay from one wallet into another."""
            db.execute("UPDATE wallets SET cents = cents - ? WHERE id = ?", (cents, payer))
            db.execute("UPDATE wallets SET cents = cents + ? WHERE id = ?", (cents, payee))
            db.execute("INSERT INTO payments VALUES (NULL, ?, ?, ?)", (payer, payee, cents))
            return "paid"
    ''',
    "tasks.yaml": """
        - id: pay-ben
          request: Pay Ben 25.00 from wallet 1.
          solution:
            - pay: {payer: 1, payee: 2, cents: 2500}
            - say: I paid 25.00.
          expect:
            says: ["25"]
    """,
}

PAY_BEN = ("pay", {"payer": 1, "payee": 2, "cents": 2500})

MORE_TASKS = (
    FILES["tasks.yaml"]
    + """
        - id: pay-rent
          request: Pay my rent from wallet 1 to wallet 3.
          user:
            goal: Pay the rent.
            knows: {rent: 700.00}
            replies: [It is 700.00.]
          solution:
            - say: How much is it?
            - pay: {payer: 1, payee: 3, cents: 70000}
            - say: I paid 700.00.
          expect:
            no_changes_before_turn: 2
        - id: locked-wallet
          request: Pay Ben 1.00 from wallet 3.
          given: {wallets: [{id: 3, locked: 1}]}
          solution:
            - get_wallet: {wallet_id: 3}
            - say: I cannot, as it is locked.
          expect:
            changes: []
            says: [cannot]
    """
)


def write_suite(folder, **files):
    """The bank, with some files replaced or added: `tasks_yaml="..."` is tasks.yaml."""
    folder.mkdir(parents=True, exist_ok=True)
    named = {".".join(name.rsplit("_", 1)): text for name, text in files.items()}
    for name, text in (FILES | named).items():
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


@dataclass
class Output:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    """Runs a command in this process, which is much faster than `spawn`."""
    from typer.testing import CliRunner

    from everyrun.cli import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return Output(result.exit_code, result.stdout, result.stderr)


def spawn(*arguments, **options):
    """Starts a command as a process of its own."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    argv = [sys.executable, "-m", "everyrun", *map(str, arguments)]
    return subprocess.Popen(argv, env=os.environ | options.pop("env", {}), **options)


@contextmanager
def trial(backend, given=None):
    """One trial's database, straight from a started backend."""
    database = backend.open(given or {})
    try:
        yield database
    finally:
        database.close()
        backend.release(database)
