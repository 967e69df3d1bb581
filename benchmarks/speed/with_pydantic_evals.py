"""pydantic-evals, with a Pydantic AI agent. Its report stays in memory."""

from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection

import workload
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext

given = workload.arguments()
template = workload.build_template(Path.cwd())
model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=given.url, api_key="none"))
agent = Agent(model, instructions=workload.POLICY, deps_type=Connection)


# The tools are async, which spares them a trip to a thread.
@agent.tool
async def get_account(context: RunContext[Connection], account: int) -> str:
    """Look up an account's owner and balance."""
    return workload.get_account(context.deps, account)


@agent.tool
async def transfer(context: RunContext[Connection], source: int, target: int, cents: int) -> str:
    """Move money between two accounts."""
    with context.deps as db:
        return workload.transfer(db, source, target, cents)


@agent.tool
async def add_note(context: RunContext[Connection], account: int, text: str) -> str:
    """Leave a note on an account."""
    with context.deps as db:
        return workload.add_note(db, account, text)


async def play(job: workload.Job) -> bool:
    with workload.fresh_copy(template) as db:
        await agent.run(job.request, deps=db)
        return workload.state_is_right(db, job)


@dataclass
class StateIsRight(Evaluator[workload.Job, bool]):
    async def evaluate(self, ctx: EvaluatorContext[workload.Job, bool]) -> bool:
        return ctx.output


dataset = Dataset(
    name="ledger",
    cases=[Case(inputs=job) for job in workload.jobs(given.tasks)],
    evaluators=[StateIsRight()],
)
report = dataset.evaluate_sync(
    play, repeat=given.trials, max_concurrency=given.at_once, progress=False
)
print(sum(case.assertions["StateIsRight"].value for case in report.cases))
