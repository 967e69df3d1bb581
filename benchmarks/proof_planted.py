"""How often `diagnose --prove` names a mistake that was planted before the wrong write.

    python benchmarks/proof_planted.py [TASKS] [--agent A --python PATH] [--jobs N]

The model is scripted, and the forks are real. Each task is a bill to pay, in 10 to 40 steps. Its
mistake comes one to six steps before the payment: the agent opens the wrong bill, or promises the
wrong amount, or the simulated user names it. A fresh try avoids it 50% to 90% of the time, and in
a third of the tasks the agent puts it right one time in ten. One failure of each task is proved.
With --agent, that agent is run on the same model, through the gateway.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import median

import everyrun
from everyrun.diagnosis import Diagnosis
from everyrun.records import Trial

SUITE = """
name: bills
backend: {type: sqlite, setup: [schema.sql]}
tools: [tools.py]
tasks: [tasks.json]
"""
TOOLS = '''
from everyrun import ToolError, tool

@tool
def read_note(db, number: int):
    """Read a note on the account."""
    if number % 7 == 3:
        raise ToolError("No such note.")
    return "Nothing of interest."

@tool
def open_bill(db, month: str):
    """Look up a bill."""
    return {"dollars": {"May": 140, "March": 410}[month]}

@tool
def pay(db, dollars: int):
    """Pay an amount."""
    db.execute("INSERT INTO payments VALUES (1, ?)", (dollars,))
    return "paid"
'''
RIGHT, WRONG = 140, 410
KINDS = ("wrong bill", "wrong promise", "user's slip")
SIGNS = ('"March"', f"pay ${WRONG}", f"is ${WRONG}")
"""What the planted step holds, for each kind."""


@dataclass(frozen=True)
class Plan:
    """How the scripted model goes about one task."""

    kind: str
    notes_before: int
    notes_between: int
    notes_after: int
    avoids: float
    recovers: float

    @classmethod
    def of(cls, task: int) -> "Plan":
        chance = Random(task)
        between = chance.randint(0, 2)
        others = chance.randint(2 - between, 16 - between)
        before = chance.randint(0, others)
        avoids, recovers = chance.choice((0.5, 0.5, 0.7, 0.9)), chance.choice((0, 0, 0.1))
        return cls(KINDS[task % 3], before, between, others - before, avoids, recovers)


class ScriptedModel:
    """Plays the agent and the user. It has no memory but the conversation that it is sent."""

    def __init__(self) -> None:
        self._chance = Random(0)

    def __call__(self, request: dict) -> object:
        from support.scripted import calls

        messages = [m for m in request["messages"] if m["role"] != "system"]
        plan = Plan.of(int(re.search(r"account (\d+)", json.dumps(request["messages"]))[1]))
        errs = self._chance.random() >= plan.avoids
        if request["model"] == "user":
            if (heard := messages[-1]["content"]).startswith("How much"):
                return f"It is ${WRONG if errs else RIGHT}."
            return "Yes." if heard.startswith("Shall") else "<END>"
        move = sum(m["role"] == "assistant" for m in messages)
        payment = plan.notes_before + 1 + plan.notes_between
        if move == plan.notes_before:
            return {
                "wrong bill": calls(("open_bill", {"month": "March" if errs else "May"})),
                "wrong promise": f"Shall I pay ${WRONG if errs else RIGHT}?",
                "user's slip": "How much is it?",
            }[plan.kind]
        if move == payment:
            said = " ".join(str(m.get("content")) for m in messages)
            is_misled = str(WRONG) in said and self._chance.random() >= plan.recovers
            return calls(("pay", {"dollars": WRONG if is_misled else RIGHT}))
        if move > payment + plan.notes_after:
            return "It is paid."
        return calls(("read_note", {"number": move}))


def write_suite(folder: Path, tasks: int) -> None:
    paid = {"changes": [{"insert": "payments", "row": {"id": 1, "dollars": RIGHT}}]}
    common = {"user": {"goal": "Have the bill paid."}, "expect": paid}
    listed = [
        {"id": f"bill-{n}", "request": f"Pay the May bill of account {n}.", **common}
        for n in range(tasks)
    ]
    (folder / "tasks.json").write_text(json.dumps(listed))
    (folder / "schema.sql").write_text("CREATE TABLE payments (id INTEGER PRIMARY KEY, dollars);")
    (folder / "suite.yaml").write_text(SUITE)
    (folder / "tools.py").write_text(TOOLS)


def first_step(trial: Trial, *signs: str) -> int:
    return next(n for n, s in enumerate(trial.steps, 1) if any(sign in s.body for sign in signs))


def report(name: str, found: list[tuple[Trial, Diagnosis]]) -> None:
    planted = [first_step(trial, *SIGNS) for trial, _ in found]
    named = [(each.proof.step, step) for (_, each), step in zip(found, planted, strict=True)]
    suspects = [[suspect.step for suspect in each.suspects] for _, each in found]
    forks = [each.proof.forks for _, each in found]
    cells = [
        len(found),
        sum(got == step for got, step in named),
        sum(got not in (None, step) for got, step in named),
        sum(got is None for got, _ in named),
        median(forks),
        max(forks),
        sum(each[:1] == [step] for each, step in zip(suspects, planted, strict=True)),
        sum(step in each for each, step in zip(suspects, planted, strict=True)),
    ]
    print(f"{name:14}", *(f"{cell:13g}" for cell in cells))


def main(tasks: int, agent: str | None, python: str | None, jobs: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.scripted import ScriptedServer

    found: defaultdict[str, list[tuple[Trial, Diagnosis]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(ScriptedModel()) as server:
        write_suite(Path(folder), tasks)
        os.environ["OPENAI_MODEL"] = "scripted"
        result = everyrun.run(
            folder,
            model=server.model,
            user_model=f"compat/user@{server.url}",
            agent=agent,
            python=python,
            trials=60,
            stop_early=True,
            jobs=1,
            store=Path(folder) / "store",
        )
        for trial in [trial for trial in result.trials() if trial.outcome == "failed"]:
            proved = everyrun.diagnose(
                result, tasks=trial.task, trial=trial.number, prove=True, jobs=jobs
            )
            found[Plan.of(int(trial.task[5:])).kind].append((trial, proved.diagnoses[0]))
            server.requests.clear()
    found["all"] = [pair for pairs in found.values() for pair in pairs]
    heads = "failures", "right", "wrong", "no step", "median forks", "most forks"
    print(" " * 14, *(f"{head:>13}" for head in (*heads, "signals: top", "among three")))
    for name, pairs in found.items():
        report(name, pairs)
    lengths = [len(trial.steps) for trial, _ in found["all"]]
    gaps = [first_step(trial, "pay(") - first_step(trial, *SIGNS) for trial, _ in found["all"]]
    print(f"Trials had {min(lengths)} to {max(lengths)} steps.")
    print(f"Mistakes came {min(gaps)} to {max(gaps)} steps before the write.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="?", type=int, default=90)
    parser.add_argument("--agent")
    parser.add_argument("--python")
    parser.add_argument("--jobs", type=int, default=1, help="Above 1, results do not repeat.")
    main(**vars(parser.parse_args()))
