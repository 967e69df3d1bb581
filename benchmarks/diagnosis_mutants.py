"""How often the top suspect is the mutated step, on every mutant of the bundled suites.

    python benchmarks/diagnosis_mutants.py [SUITE...]

The agent is scripted. Each mutant is diagnosed alone, so there is no passing trial to compare with.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence

from everyrun.agents import ScriptAgent
from everyrun.diagnosis import diagnose_trials
from everyrun.engine.participants import Participants
from everyrun.engine.play import play
from everyrun.engine.prepare import TaskFixture, prepare
from everyrun.grading.mutants import find_mutants
from everyrun.records import Limits, RunOptions, Trial
from everyrun.suites import load_suite

SUITES = ("retail", "hotel", "insurance", "bank-it", "consulting")


async def failed_mutants(name: str) -> AsyncIterator[tuple[str, Trial, int]]:
    """Each mutant that fails its task: what it did to the database, its trial and its step."""
    suite = load_suite(name)
    async with suite.environment.started():
        for task in suite.tasks:
            fixture, rehearsal = await prepare(TaskFixture(suite, task), Limits(), rehearse=True)
            assert rehearsal is not None
            async with suite.environment.open(task, Limits()) as start:
                mutants = await find_mutants(rehearsal.steps, start)
            for mutant in mutants:
                agent = Participants.only(ScriptAgent(mutant.script))
                trial = await play(fixture.spec(), fixture, agent, RunOptions())
                moves = [n for n, step in enumerate(trial.steps, 1) if step.role == "assistant"]
                if trial.outcome == "failed" and mutant.kind != "dropped":
                    step = moves[mutant.index]
                    wrote = bool(trial.steps[step].changes)
                    yield mutant.kind if wrote else "wrote nothing", trial, step


async def main(names: Sequence[str]) -> None:
    tried: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for name in names:
        async for kind, trial, step in failed_mutants(name):
            [diagnosis] = diagnose_trials([trial])
            for group in (kind, "all"):
                tried[group] += 1
                found[group] += diagnosis.suspects[0].step == step
    for group in sorted(tried):
        print(f"{group:14} {found[group]:5}/{tried[group]:<5} {found[group] / tried[group]:.1%}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or SUITES))
