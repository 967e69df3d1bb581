"""CPU time and peak memory to read each kind of input, at a usual size and at ten times that.

    python benchmarks/limits.py

The files are generated. Each time is the best of three. Memory is the peak of what Python
allocates, taken in a reading of its own, since tracing slows it.
"""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

from everyrun import load_suite
from everyrun.grading.answers import Numeric
from everyrun.traces import read_traces
from everyrun.watch.tracks.capability import CapabilityTrack

Read = Callable[[], object]

SUITE = "backend: {type: sqlite, setup: [schema.sql, orders.csv]}\ntasks: [tasks.yaml]\n"
TASK = """\
- id: cancel-{n}
  request: Please cancel order {n}, which I placed by mistake.
  given:
    orders: [{{id: {n}, item: lamp, price: 12.50, status: open}}]
  expect:
    says: [cancelled]
    changes: [{{update: orders, where: {{id: {n}}}, set: {{status: cancelled}}}}]
"""


def write_suite(folder: Path, tasks: int, rows: int) -> None:
    (folder / "suite.yaml").write_text(SUITE)
    (folder / "schema.sql").write_text(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, price REAL, status TEXT);"
    )
    lines = (f"{n},lamp {n},{n % 90}.50,open\n" for n in range(rows))
    (folder / "orders.csv").write_text("id,item,price,status\n" + "".join(lines))
    (folder / "tasks.yaml").write_text("".join(TASK.format(n=n) for n in range(tasks)))


def suite(folder: Path, count: int) -> Read:
    write_suite(folder, count, 1)
    return lambda: load_suite(folder)


def fixture(folder: Path, count: int) -> Read:
    write_suite(folder, 1, count)

    def build() -> None:
        environment = load_suite(folder).environment
        environment.backend.start(Path(tempfile.mkdtemp(dir=folder)), environment.ignored)
        environment.backend.stop()

    return build


def conversation(task: int, rounds: int) -> str:
    messages: list[object] = [{"role": "user", "content": f"Where is order {task}?"}]
    for n in range(rounds):
        call = {"id": str(n), "function": {"name": "get_order", "arguments": f'{{"id": {n}}}'}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(n), "content": "In the depot. " * 40},
        ]
    return json.dumps({"task_id": task // 4, "reward": task % 2, "messages": messages}) + "\n"


def long_trace(folder: Path, count: int) -> Read:
    (path := folder / "long.json").write_text(conversation(0, count // 2))
    return lambda: read_traces([path])


def many_traces(folder: Path, count: int) -> Read:
    (path := folder / "many.jsonl").write_text("".join(conversation(n, 5) for n in range(count)))
    return lambda: read_traces([path])


def items(folder: Path, count: int) -> Read:
    lines = (f"q{n},numeric,What is twice {n}?,{2 * n},mine\n" for n in range(count))
    (path := folder / "items.csv").write_text("id,kind,prompt,answer,note\n" + "".join(lines))
    return lambda: CapabilityTrack.read(path)


def looping_reply(folder: Path, count: int) -> Read:
    reply = "Answer: 5\n" * count
    return lambda: Numeric(Fraction(5)).check(reply)


def measure(read: Read) -> tuple[float, float]:
    times = []
    for _ in range(3):
        started = time.process_time()
        read()
        times.append(time.process_time() - started)
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak / 2**20


CASES: list[tuple[str, Callable[[Path, int], Read], int]] = [
    ("Tasks in a suite", suite, 200),
    ("Rows in a CSV fixture", fixture, 2000),
    ("Steps in one trace", long_trace, 1000),
    ("Traces in a JSON Lines file", many_traces, 200),
    ("Items in a CSV file", items, 500),
    ('Lines of "Answer: 5" in a reply', looping_reply, 20_000),
]

if __name__ == "__main__":
    print("| Input | Count | CPU, s | Memory, MiB |\n|---|---|---|---|")
    for label, make, count in CASES:
        with tempfile.TemporaryDirectory() as folder:
            (time_1, peak_1), (time_10, peak_10) = (
                measure(make(Path(folder), size)) for size in (count, 10 * count)
            )
        print(
            f"| {label} | {count:,} → {10 * count:,} | {time_1:.2f} → {time_10:.2f} "
            f"| {peak_1:.1f} → {peak_10:.1f} |",
            flush=True,
        )
