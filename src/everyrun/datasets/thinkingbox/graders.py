"""The dataset's own Python test gives the verdict. everyrun only adds which rows differ."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any

from everyrun.datasets.thinkingbox.cases import Code
from everyrun.datasets.thinkingbox.database import ReportedDatabase, first_own_step
from everyrun.datasets.thinkingbox.effects import Effects
from everyrun.datasets.thinkingbox.runner import Ask, Result, Runner
from everyrun.grading import read_yes_no
from everyrun.records import Check, Evidence, Grader, Rules, Step, Trial
from everyrun.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class PythonTest(Grader):
    """The test as far as its first question for the judge, which for most is all of it."""

    name = "test"
    code: Code
    fixtures: Mapping[str, Any]
    runner: Runner

    async def grade(self, evidence: Evidence) -> Check:
        result, effects = await self._run(evidence, None)
        if result.outcome == "judge needed" and not self.code.may_ask_judge:
            return Check(self.name, None, "it asks the judge without naming `judge` in its body")
        check = self._check(result)
        if check.passed is not False:
            return check
        diffs, kind = effects.differences()
        return Check(self.name, False, str(diffs[0]) if diffs else check.message, diffs, kind)

    async def _run(self, evidence: Evidence, ask: Ask | None) -> tuple[Result, Effects]:
        assert isinstance(evidence.state, Sandbox)
        database = evidence.state.database
        assert isinstance(database, ReportedDatabase)
        trial, session = evidence.trial, database.session
        effects = await database.effects_of(trial)
        request = {
            "path": str(self.code.path),
            "source": self.code.source,
            "function": self.code.function,
            "fixtures": self.fixtures,
            "seconds": session.seconds,
            "trial": {
                "steps": [_plain(step, session.world.rules) for step in trial.steps],
                "first": first_own_step(trial, session),
                "end_tools": sorted(session.world.rules.end_tools),
                "init_result": session.init_results,
                "session_id": session.id,
            },
        }
        result = await self.runner.run(request, effects.texts, ask)
        _note(trial, result)
        return result, effects

    def _check(self, result: Result) -> Check:
        if result.outcome in ("passed", "judge needed"):
            return Check(self.name, True)
        place = f"{self.code.path.name}:{result.line}" if result.line else self.code.path.name
        said = result.message.strip().partition("\n")[0]
        message = f"{place}: {said or self.code.statement(result.line or 1)}"
        return Check(self.name, False if result.outcome == "failed" else None, message)


class JudgedTest(PythonTest):
    """The whole test, with the judge."""

    name = "judge"

    @property
    def needs_judge(self) -> bool:
        return True

    async def grade(self, evidence: Evidence) -> Check:
        if evidence.ask_judge is None:
            return Check(self.name, None, "no judge model was given")
        result, _ = await self._run(evidence, partial(_ask, evidence.ask_judge))
        return self._check(result)


async def _ask(judge: Callable[[str], Awaitable[str]], material: str, question: str) -> bool:
    prompt = Template(files(__package__).joinpath("judge.txt").read_text(encoding="utf-8"))
    return read_yes_no(await judge(prompt.substitute(material=material, question=question)))


def _plain(step: Step, rules: Rules) -> dict[str, Any]:
    calls = [{"name": c.name, "arguments": c.arguments, "id": c.id} for c in step.tool_calls]
    fields = {name: getattr(step, name) for name in ("role", "text", "name", "call_id")}
    return fields | {
        "calls": calls,
        "direct": step.role == "assistant" and step.name in rules.relays,
    }


def _note(trial: Trial, result: Result) -> None:
    noted = {name: getattr(result, name) for name in ("reward", "message", "prints", "metadata")}
    trial.metadata["thinkingbox"] = {name: v for name, v in noted.items() if v or v == 0}
