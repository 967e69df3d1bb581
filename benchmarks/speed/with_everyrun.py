"""everyrun, by its command line, on a suite that is written out from the workload."""

import inspect
import json
import sys
from pathlib import Path

import workload

EVERYRUN = [sys.executable, "-m", "everyrun"]


def write_suite(folder: Path, tasks: int, *, database: bool) -> Path:
    """Without a database there are no tools either, and the reply is what is checked."""
    suite = {"policy": "policy.md", "tasks": ["tasks.yaml"]}
    if database:
        suite |= {"backend": {"type": "sqlite", "setup": ["schema.sql"]}, "tools": ["tools.py"]}
    listed = [
        {
            "id": f"move-{job.cents}",
            "request": job.request,
            "expect": {"changes": _changes(job)} if database else {"says": ["moved"]},
        }
        for job in workload.jobs(tasks)
    ]
    tools = (workload.get_account, workload.transfer, workload.add_note)
    files = {
        "suite.yaml": json.dumps(suite),
        "tasks.yaml": json.dumps(listed),
        "policy.md": workload.POLICY,
        "schema.sql": workload.SCHEMA,
        "tools.py": "import sqlite3\nfrom everyrun import tool\n"
        + "".join(f"@tool\n{inspect.getsource(each)}" for each in tools),
    }
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def _changes(job: workload.Job) -> list[dict]:
    opening = workload.OPENING_CENTS
    return [
        {"update": "accounts", "where": {"id": job.source}, "set": {"cents": opening - job.cents}},
        {"update": "accounts", "where": {"id": job.target}, "set": {"cents": opening + job.cents}},
        {"insert": "transfers", "row": job._asdict()},
        {"insert": "notes", "row": {"account": job.source, "text": "moved"}},
    ]
