"""Inspect AI, with no display and no sandbox. It writes its usual log."""

from contextvars import ContextVar
from pathlib import Path
from sqlite3 import Connection

import workload
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Target, accuracy, scorer
from inspect_ai.solver import Generate, TaskState, solver, system_message, use_tools
from inspect_ai.tool import tool

given = workload.arguments()
template = workload.build_template(Path.cwd())
database: ContextVar[Connection] = ContextVar("database")


@tool
def get_account():
    async def execute(account: int) -> str:
        """Look up an account's owner and balance.

        Args:
            account: Its id.
        """
        return workload.get_account(database.get(), account)

    return execute


@tool
def transfer():
    async def execute(source: int, target: int, cents: int) -> str:
        """Move money between two accounts.

        Args:
            source: The payer.
            target: The payee.
            cents: The amount.
        """
        with database.get() as db:
            return workload.transfer(db, source, target, cents)

    return execute


@tool
def add_note():
    async def execute(account: int, text: str) -> str:
        """Leave a note on an account.

        Args:
            account: Its id.
            text: The note.
        """
        with database.get() as db:
            return workload.add_note(db, account, text)

    return execute


@solver
def on_a_fresh_copy():
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        with workload.fresh_copy(template) as db:
            database.set(db)
            state = await generate(state)
            state.store.set("right", workload.state_is_right(db, workload.Job(**state.metadata)))
        return state

    return solve


@scorer(metrics=[accuracy()])
def state_is_right():
    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=CORRECT if state.store.get("right") else INCORRECT)

    return score


task = Task(
    dataset=[Sample(job.request, metadata=job._asdict()) for job in workload.jobs(given.tasks)],
    solver=[
        system_message(workload.POLICY),
        use_tools(get_account(), transfer(), add_note()),
        on_a_fresh_copy(),
    ],
    scorer=state_is_right(),
    epochs=given.trials,
)
(log,) = eval(
    task,
    model=get_model("openai-api/local/scripted", base_url=given.url, api_key="none"),
    max_connections=given.at_once,
    display="none",
    log_realtime=False,
    score_display=False,
    ctl_server=False,
)
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))
