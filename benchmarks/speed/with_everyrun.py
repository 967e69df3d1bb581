"""everyrun, by its command line, on a suite that is written out from the workload."""

import inspect
import json
import sys
from pathlib import Path

import workload

EVERYRUN = [sys.executable, "-m", "everyrun"]


def write_suite(folder: Path, tasks: int, *, notes: bool) -> Path:
    tools = (workload.get_account, workload.transfer, workload.add_note)
    suite = {
        "policy": "policy.md",
        "backend": {"type": "sqlite", "setup": ["schema.sql"]},
        "tools": ["tools.py"],
        "tasks": ["tasks.yaml"],
    }
    files = {
        "suite.yaml": json.dumps(suite),
        "policy.md": workload.POLICY,
        "schema.sql": workload.SCHEMA,
        "tools.py": "import sqlite3\nfrom everyrun import tool\n"
        + "".join(f"@tool\n{inspect.getsource(each)}" for each in tools),
        "tasks.yaml": json.dumps([_task(job, notes) for job in workload.jobs(tasks)]),
    }
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def _task(job: workload.Job, notes: bool) -> dict:
    changes = [
        {"update": "accounts", "where": {"id": id}, "set": {"cents": workload.OPENING_CENTS + by}}
        for id, by in [(job.source, -job.cents), (job.target, job.cents)]
    ]
    changes.append({"insert": "transfers", "row": job._asdict()})
    if notes:
        changes.append({"insert": "notes", "row": {"account": job.source, "text": "moved"}})
    return {"id": f"move-{job.cents}", "request": job.request, "expect": {"changes": changes}}
