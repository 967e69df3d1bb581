"""How long the site of a large run takes to write, and its first page to open.

    python benchmarks/site_build.py [--tasks 507] [--as-model]

The scripted agent plays the retail suite 20 times a task. Its trials are then copied under new task
names until there are enough tasks. With --as-model they are stored as `--model` stores its own,
so the site also holds each request. Opening the page needs Playwright, and chromium on PATH.
"""

import argparse
import gc
import random
import shutil
import statistics
import tempfile
import time
import uuid
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import everyrun
from everyrun.engine import Result
from everyrun.messages.dialects.chat import chat_messages
from everyrun.records import Run, Step
from everyrun.report.site import write_site
from everyrun.store import Store
from everyrun.suites import load_suite

MODEL = {"model": "compat/scripted", "protocol": "chat-completions", "parameters": {}}


def reworded(step: Step) -> Step:
    """No two of a model's messages are alike, so the site must not gain by a script's being so."""
    spoken = step.role in ("user", "assistant") and step.text
    return replace(step, text=f"{step.text} ({uuid.uuid4().hex[:8]})") if spoken else step


def as_reply(step: Step) -> Step:
    """With what the built-in agent keeps of a model's reply, whose call ids are never alike."""
    if step.role != "assistant":
        return step
    calls = [replace(call, id=f"call_{uuid.uuid4().hex[:24]}") for call in step.tool_calls]
    raw = {
        "source": f"{MODEL['protocol']} {MODEL['model']}",
        "items": chat_messages([replace(step, tool_calls=calls)]),
        "ids": [call.id for call in calls],
        "seconds": random.uniform(0.5, 5),
        "tokens": [random.randrange(1000, 9000), random.randrange(20, 200)],
        "tools": "retail",
    }
    return replace(step, raw=raw)


def large_run(store: Path, tasks: int, as_model: bool) -> Result:
    played = everyrun.run("retail", agent="flaky", trials=20, store=store)
    trials = {planned.task: list(played.trials(planned.task)) for planned in played.run.plan}
    originals = list(islice(cycle(played.run.plan), tasks))
    plan = [replace(each, task=f"{each.task}-{n}") for n, each in enumerate(originals)]
    run = Run(scripted=True, options=played.run.options, plan=plan)
    copies = (
        replace(trial, task=new.task, steps=[reworded(step) for step in trial.steps])
        for old, new in zip(originals, plan, strict=True)
        for trial in trials[old.task]
    )
    if as_model:
        run.models["agent"] = MODEL
        tools = {"retail": [tool.info.spec for tool in load_suite("retail").environment.tools]}
        copies = (replace(t, steps=list(map(as_reply, t.steps)), tools=tools) for t in copies)
    with Store(store) as opened:
        opened.add_run(run, copies)
    return Result(run, store)


def seconds_to_open(page: Path) -> tuple[float, float]:
    """Until it has loaded and painted, and the browser's CPU time for that: medians of five."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    painted = (
        "new Promise(r => requestAnimationFrame(() => setTimeout(() => r(performance.now()))))"
    )
    elapsed, busy = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for _ in range(5):
            tab = browser.new_page()
            tools = tab.context.new_cdp_session(tab)
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            tab.goto(page.as_uri())
            elapsed.append(tab.evaluate(painted) / 1000)
            metrics = tools.send("Performance.getMetrics")["metrics"]
            busy += [each["value"] for each in metrics if each["name"] == "TaskDuration"]
            tab.close()
    return statistics.median(elapsed), statistics.median(busy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=507)
    parser.add_argument("--as-model", action="store_true")
    options = parser.parse_args()
    tasks = options.tasks
    gc.set_threshold(20_000)  # As the command line does.
    with tempfile.TemporaryDirectory() as scratch:
        result = large_run(Path(scratch, "store"), tasks, options.as_model)
        counts = result.summary.trials
        print(f"{tasks} tasks, {counts.planned:,} scripted trials, {counts.failed:,} failed")
        for transcripts in (False, True):
            folder = Path(scratch, f"site-{transcripts}")
            wall, cpu = time.perf_counter(), time.process_time()
            page = write_site(folder, results=[result], transcripts=transcripts)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
            print(
                f"{'with' if transcripts else 'without'} transcripts: {cpu:.1f} s of CPU "
                f"({wall:.1f} s elapsed), {len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB, "
                f"first page {page.stat().st_size / 1e6:.2f} MB"
            )
        if shutil.which("chromium"):
            elapsed, cpu = seconds_to_open(page)
            print(f"first page in Chromium: {cpu:.2f} s of CPU ({elapsed:.2f} s elapsed)")


if __name__ == "__main__":
    main()
