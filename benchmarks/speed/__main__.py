"""everyrun's speed beside other harnesses, and at scale. Prints Markdown tables. Linux only.

    python benchmarks/speed [PART...] [--peers VENV [--install]] [--postgres URL]

The model is a script on 127.0.0.1, so no key or network is needed.
"""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import contest
from contest import HERE, Contestant, Work
from measure import Cost

from everyrun import load_run
from everyrun.stats import proportion

Rows = Iterator[Sequence[str]]
"""A table, heads first."""

BARE = {"bare aiohttp loop": contest.script(sys.executable, "with_aiohttp.py")}
PEERS = {"pydantic-evals": "with_pydantic_evals.py", "inspect-ai": "with_inspect.py"}
MOST_REPEATS = 5
REPEAT_UNDER_SECONDS = 15


def side_by_side(options: argparse.Namespace) -> Rows:
    """500 trials, 64 at once, against an instant model"""
    yield "", "CPU a trial", "x bare", "With start-up", "x bare", "Elapsed", "Peak memory"
    full, small = Work(), Work(trials=1)
    bare = None
    for name, contestant in _contestants(options.peers):
        if contestant is None:
            yield name, "not run", *[""] * 5
            continue
        _once(contestant, Work(tasks=2, trials=1, script="wrong"))
        start, cost = _medians(contestant, small, full)
        marginal = (cost.cpu - start.cpu) / (full.total - small.total)
        whole = cost.cpu / full.total
        bare = bare or (marginal, whole)
        yield (
            name,
            *(f"{marginal * 1000:.1f} ms", f"{marginal / bare[0]:.1f}"),
            *(f"{whole * 1000:.1f} ms", f"{whole / bare[1]:.1f}"),
            *(f"{cost.elapsed:.1f} s", f"{cost.megabytes:.0f} MB"),
        )


def in_flight(options: argparse.Namespace) -> Rows:
    """5,000 trials, 1,000 in flight, against a model that takes 1 s a call"""
    yield "", "Most calls at once", "Elapsed", "Share of ideal rate", "CPU", "Peak memory"
    work = Work(tasks=250, at_once=1000, seconds=1)
    ideal = work.requests * work.seconds / work.at_once
    ours = {f"`--processes {n}`": partial(contest.everyrun, processes=n) for n in (1, 2)}
    for name, contestant in (BARE | ours).items():
        cost, most = _once(contestant, work)
        yield (
            *(name, f"{most:,}", f"{cost.elapsed:.1f} s", f"{ideal / cost.elapsed:.0%}"),
            *(f"{cost.cpu:.0f} s", f"{cost.megabytes:.0f} MB"),
        )


def long_run(options: argparse.Namespace) -> Rows:
    """Long runs of 500 tasks"""
    yield "Trials", "Elapsed", "Peak memory", "x first", "Summary", "Store"
    first = None
    for trials in (20, 200):
        work = Work(tasks=500, trials=trials, script="right" if options.whole_trials else "talk")
        with TemporaryDirectory() as folder:
            cost, _ = contest.run(contest.everyrun, work, Path(folder))
            seconds = _seconds_to_summarize(Path(folder, ".everyrun"), work.total)
            stored = Path(folder, ".everyrun", "results.db").stat().st_size
        first = first or cost.megabytes
        yield (
            *(f"{work.total:,}", f"{cost.elapsed:.0f} s", f"{cost.megabytes:.0f} MB"),
            *(f"{cost.megabytes / first:.2f}", f"{seconds:.2f} s", f"{stored / 1e6:.0f} MB"),
        )


def fixture(options: argparse.Namespace) -> Rows:
    """Reset and grading for each trial, by the size of the fixture"""
    from fixture import SIZES, measure

    yield "Backend", *(f"{rows:,} rows" for rows in SIZES), "Ratio", "Ratio of CPU"
    for name, url in {"SQLite": None, "PostgreSQL": options.postgres}.items():
        if name == "PostgreSQL" and not url:
            yield name, "not run", "", "", ""
            continue
        (small, small_cpu), (large, large_cpu) = (measure(rows, 100, url) for rows in SIZES)
        ratios = f"{large / small:.1f}", f"{large_cpu / small_cpu:.1f}"
        yield name, f"{small:.2f} ms", f"{large:.2f} ms", *ratios


def processes(options: argparse.Namespace) -> Rows:
    """`everyrun run retail --agent flaky -n 200`, which CPU alone limits"""
    yield "`--processes`", "Elapsed", "Speed-up", "CPU", "CPU a trial", "Peak memory"
    first = None
    for count in (1, 2):
        with TemporaryDirectory() as folder:
            flags = ["run", "retail", "--agent", "flaky", "--processes", count, "-n"]
            start_up, _ = contest.command(Path(folder), *flags, 1)
            cost, summary = contest.command(Path(folder), *flags, 200)
        a_trial = (cost.cpu - start_up.cpu) / (199 * summary["tasks"])
        first = first or (cost.elapsed, summary["by_task"])
        if summary["by_task"] != first[1]:
            sys.exit(f"{count} processes gave other verdicts than one.")
        yield (
            *(str(count), f"{cost.elapsed:.1f} s", f"{first[0] / cost.elapsed:.2f}"),
            *(f"{cost.cpu:.1f} s", f"{a_trial * 1000:.1f} ms", f"{cost.megabytes:.0f} MB"),
        )


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (side_by_side, in_flight, long_run, fixture, processes)
}


def _contestants(peers: Path | None) -> Iterator[tuple[str, Contestant | None]]:
    yield from BARE.items()
    yield "everyrun", contest.everyrun
    for package, script in PEERS.items():
        if peers and (version := _version(peers / "bin/python", package)):
            yield f"{package} {version}", contest.script(peers.absolute() / "bin/python", script)
        else:
            yield package, None


def _version(python: Path, package: str) -> str:
    ask = [python, "-c", f"from importlib.metadata import version; print(version({package!r}))"]
    return subprocess.run(ask, capture_output=True).stdout.decode().strip()


def _once(contestant: Contestant, work: Work) -> tuple[Cost, int]:
    with TemporaryDirectory() as folder:
        return contest.run(contestant, work, Path(folder))


def _medians(contestant: Contestant, *works: Work) -> list[Cost]:
    """Short runs are noisy, so they are repeated."""
    rounds, seconds = [], 0.0
    while len(rounds) < MOST_REPEATS and seconds < REPEAT_UNDER_SECONDS:
        rounds.append([_once(contestant, work)[0] for work in works])
        seconds += sum(cost.cpu for cost in rounds[-1])
    return [
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    ]


def _seconds_to_summarize(store: Path, trials: int) -> float:
    """From the file to every figure, without the imports."""
    proportion(1, 2)  # Imports NumPy and SciPy.
    started = time.perf_counter()
    summary = load_run(store=store).to_json()
    seconds = time.perf_counter() - started
    if summary["trials"]["passed"] != trials:
        sys.exit(f"The store lacks some of the {trials} trials: {summary['trials']}")
    return seconds


def _machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores, Linux, Python {platform.python_version()}"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks/speed", description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--peers", type=Path, metavar="VENV", help="holds the other harnesses")
    parser.add_argument("--install", action="store_true", help="first make VENV and install them")
    parser.add_argument("--postgres", metavar="URL", help="a server for the fixture part")
    parser.add_argument(
        "--whole-trials",
        action="store_true",
        help="give the long runs their database and five tool calls, which takes far longer",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from {', '.join(PARTS)}.")
    if options.install and not options.peers:
        parser.error("--install needs --peers, to say where.")
    if options.peers and not options.install and not (options.peers / "bin/python").exists():
        parser.error(f"{options.peers} is not a virtual environment. Add --install to make it.")
    if sys.platform != "linux":
        parser.error("processes are measured through /proc, so this needs Linux.")
    return options


def main() -> None:
    options = _options()
    if options.install:
        subprocess.run([sys.executable, "-m", "venv", options.peers], check=True)
        install = [options.peers / "bin/pip", "install", "-qr", HERE / "requirements.txt"]
        subprocess.run(install, check=True, stdout=sys.stderr)
    print(_machine())
    for part in (PARTS[name] for name in options.parts or PARTS):
        print(f"\n**{part.__doc__}**\n", flush=True)
        for number, row in enumerate(part(options)):
            print(f"| {' | '.join(row)} |", flush=True)
            if number == 0:
                print(f"|---|{'--:|' * (len(row) - 1)}")


if __name__ == "__main__":
    main()
