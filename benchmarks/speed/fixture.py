"""What a trial pays for reset and grading, with a fixture of a thousand rows and of a million.

    python benchmarks/speed/fixture.py [--postgres URL] [--trials 100]

Trials go through the engine one at a time. Each starts with a `given` row, and its scripted agent
makes three payments, the last of them wrong in every other trial. The clock runs while the sandbox
opens, and from the agent's last word until it has closed: the net changes, the checks and the
release. Figures are means, without the first trials, which warm the caches. CPU time is this
process's, so it leaves out a PostgreSQL server's.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import everyrun
from everyrun.sandbox import Environment

SIZES = (1_000, 1_000_000)
WARM_UP = 10

SETUP = """
CREATE TABLE wallets (id INTEGER PRIMARY KEY, holder TEXT NOT NULL UNIQUE, cents INTEGER NOT NULL);
CREATE TABLE payments (
    id {counter},
    payer INTEGER NOT NULL REFERENCES wallets,
    payee INTEGER NOT NULL REFERENCES wallets,
    cents INTEGER NOT NULL
);
CREATE INDEX payments_by_payer ON payments (payer);
CREATE INDEX payments_by_payee ON payments (payee);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {half})
INSERT INTO wallets SELECT i, 'holder ' || i, 10000 FROM n;
INSERT INTO payments (payer, payee, cents) SELECT id, 1 + id % {half}, 100 FROM wallets;
"""

TOOLS = '''
from everyrun import tool

@tool
def pay(db, payer: int, payee: int, cents: int):
    """Pay from one wallet into another."""
    db.execute(f"UPDATE wallets SET cents = cents - {cents} WHERE id = {payer}")
    db.execute(f"UPDATE wallets SET cents = cents + {cents} WHERE id = {payee}")
    db.execute(f"INSERT INTO payments (payer, payee, cents) VALUES ({payer}, {payee}, {cents})")
    return "paid"
'''

PAYMENTS = [{"payer": 7, "payee": payee, "cents": 250} for payee in (11, 222, 444)]
TASK = {
    "id": "pay-three",
    "request": "Pay 2.50 from wallet 7 into each of 11, 222 and 444.",
    "given": {"wallets": [{"id": 7, "cents": 1000}]},
    "solution": [{"pay": payment} for payment in PAYMENTS],
    "expect": {"sql": [{"query": "SELECT cents FROM wallets WHERE id = 7", "rows": [[250]]}]},
}


async def agent(conversation: everyrun.Conversation) -> str:
    mistake = int(conversation.trial_id.partition("-")[0]) % 2
    for payment in [*PAYMENTS[:-1], PAYMENTS[-1] | {"cents": 250 + mistake}]:
        await conversation.call("pay", payment)
    return "Paid."


def write_suite(folder: Path, rows: int, postgres: str | None) -> None:
    """New ids are compared, so a copy whose counter is not reset fails its trial."""
    backend = {"type": "postgres", "url": postgres} if postgres else {"type": "sqlite"}
    counter = "SERIAL PRIMARY KEY" if postgres else "INTEGER PRIMARY KEY AUTOINCREMENT"
    suite = {
        "name": "fixture",
        "backend": backend | {"setup": ["setup.sql"]},
        "tools": ["tools.py"],
        "tasks": ["tasks.yaml"],
    }
    files = {
        "suite.yaml": json.dumps(suite),
        "tasks.yaml": json.dumps([TASK]),
        "setup.sql": SETUP.format(counter=counter, half=rows // 2),
        "tools.py": TOOLS,
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


class Stopwatch:
    """Stands in for an environment's `open`, and notes each trial's elapsed and CPU seconds."""

    def __init__(self) -> None:
        self.laps: list[tuple[float, float]] = []
        self._open = Environment.open

    @asynccontextmanager
    async def open(self, *arguments: Any) -> AsyncIterator[Any]:
        marks = []

        def mark() -> None:
            marks.append((time.perf_counter(), time.process_time()))

        mark()
        async with self._open(*arguments) as sandbox:
            mark()
            finish = sandbox.finish

            async def marked_finish(*arguments: Any) -> Any:
                mark()
                return await finish(*arguments)

            sandbox.finish = marked_finish
            yield sandbox
        mark()
        if len(marks) == 4:
            elapsed, cpu = (b - a + d - c for a, b, c, d in zip(*marks, strict=True))
            self.laps.append((elapsed, cpu))


def measure(rows: int, trials: int, postgres: str | None = None) -> tuple[float, float]:
    """Milliseconds a trial, elapsed and CPU."""
    played = WARM_UP + trials
    with tempfile.TemporaryDirectory() as folder:
        write_suite(Path(folder), rows, postgres)
        suite = everyrun.load_suite(folder)
        stopwatch = Stopwatch()
        with patch.object(Environment, "open", lambda *arguments: stopwatch.open(*arguments)):
            result = everyrun.run(
                suite, agent=agent, trials=played, jobs=1, store=Path(folder, "store")
            )
        outcomes = {trial.number: trial.outcome for trial in result.trials()}
    if outcomes != {n: "failed" if n % 2 else "passed" for n in range(played)}:
        raise SystemExit(f"Every other trial should have passed, and the rest failed: {result}")
    elapsed, cpu = zip(*stopwatch.laps[-trials:], strict=True)
    return 1000 * statistics.fmean(elapsed), 1000 * statistics.fmean(cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--postgres", metavar="URL", help="also measure on this server")
    parser.add_argument("--trials", type=int, default=100, help="how many to time at each size")
    options = parser.parse_args()
    backends = {"SQLite": None} | ({"PostgreSQL": options.postgres} if options.postgres else {})

    print(f"{'Reset and grading, ms a trial':<32}{'elapsed':>9}{'CPU':>9}")
    for name, url in backends.items():
        small, large = (measure(rows, options.trials, url) for rows in SIZES)
        lines = {
            f"{SIZES[0]:,} rows": small,
            f"{SIZES[1]:,} rows": large,
            "ratio": (large[0] / small[0], large[1] / small[1]),
        }
        for label, (elapsed, cpu) in lines.items():
            print(f"{name:<12}{label:<20}{elapsed:>9.2f}{cpu:>9.2f}", flush=True)


if __name__ == "__main__":
    main()
