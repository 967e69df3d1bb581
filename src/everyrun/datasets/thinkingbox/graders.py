"""Runs the dataset's own Python test, which gives the verdict. everyrun adds which rows differ.

The reprs of the graders and of their fields are hashed into stored runs, so keep their names.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, Literal

from everyrun.datasets.thinkingbox.checkout import Code
from everyrun.datasets.thinkingbox.effects import Effects
from everyrun.datasets.thinkingbox.servers import (
    ReportedDatabase,
    dataset_variables,
    first_own_step,
)
from everyrun.grading import read_yes_no
from everyrun.processes import Channel, ChannelClosed, Command, RpcError, connected_child, protocol
from everyrun.records import Check, Evidence, Grader, InfrastructureError, InputError, Rules, Step
from everyrun.sandbox import Sandbox, scratch_folder

# Run this way, a test finds the checkout on its path, and not the script's own folder.
_BOOT = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
_SCRIPT = Path(__file__).parent / "scripts" / "run_tests.py"
_START_SECONDS = 60
_FIX = "Give --python the interpreter (3.10 or later) in which the dataset's servers are installed."

Ask = Callable[[str, str], Awaitable[bool]]
"""Puts material and a question about it to the judge."""


@dataclass(frozen=True, slots=True)
class PythonTestResult:
    """How one run of a test ended, and what the test noted."""

    outcome: Literal["passed", "failed", "broken", "judge needed"]
    message: str = ""
    line: int | None = None
    reward: float | None = None
    prints: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class DatasetTestRunner:
    """The parent of `scripts/run_tests.py`, which runs tests in the dataset's interpreter."""

    python: str
    root: Path
    packages: Sequence[str]
    """What the servers need of the interpreter, which is checked as the runner starts in it."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the script. Raises InputError if the interpreter cannot run it, or the servers."""
        async with AsyncExitStack() as stack:
            self._address = str(stack.enter_context(scratch_folder()) / "tests")
            argv = [self.python, "-c", _BOOT, str(_SCRIPT), protocol.__file__, self._address]
            env = Command((), self.root, dataset_variables(self.root), self.python).environment({})
            channel = Channel()
            try:
                starting = connected_child(argv, env, self.root, channel)
                child = await stack.enter_async_context(starting)
                async with asyncio.timeout(_START_SECONDS):
                    missing = await channel.call("missing_packages", self.packages)
            except (ChannelClosed, RpcError):
                cause = child.stderr.rpartition("\n")[2]
                raise InputError(f"{self.python} cannot run the tests. {cause} {_FIX}") from None
            except OSError as error:
                cause = error.strerror or "it hangs"
                raise InputError(f"{self.python} cannot be run: {cause}. {_FIX}") from None
            if missing:
                raise InputError(f"{self.python} cannot import {', '.join(missing)}. {_FIX}")
            yield

    async def run(self, request: Mapping[str, Any], ask: Ask | None) -> PythonTestResult:
        """Run one test. Without `ask`, it is stopped at its first question for the judge.

        What `ask` raises is raised here, and never in the test, which could take it for a no.
        """
        judge_errors: list[Exception] = []

        async def ask_judge(material: str, question: str) -> bool | None:
            try:
                return await ask(material, question) if ask else None
            except Exception as error:
                judge_errors.append(error)
                channel.close()
                raise

        channel = Channel({"ask_judge": ask_judge})
        await asyncio.get_running_loop().create_unix_connection(lambda: channel, self._address)
        with closing(channel), suppress(ChannelClosed, RpcError):
            return PythonTestResult(**await channel.call("run_test", request))
        if judge_errors:
            raise judge_errors[0]
        raise InfrastructureError(
            f"The test's process died, or ran for over {request['seconds']:g} s. If the test is "
            "only slow, raise --tool-timeout."
        )


@dataclass(frozen=True, slots=True)
class PythonTest(Grader):
    """The test as far as its first question for the judge, which for most is all of it."""

    name = "test"
    code: Code
    fixtures: Mapping[str, Any]
    runner: DatasetTestRunner

    @property
    def checks_data(self) -> bool:
        return True

    async def grade(self, evidence: Evidence) -> Check:
        result, effects = await self._run(evidence, None)
        if result.outcome == "judge needed" and not self.code.may_ask_judge:
            return Check(self.name, None, "it asks the judge without naming `judge` in its body")
        check = self._check(result)
        if check.passed is not False:
            return check
        diffs, kind = effects.differences()
        message = str(diffs[0]) if diffs else check.message
        return Check(self.name, False, message, diffs, kind, harmful=_harm(effects))

    async def _run(self, evidence: Evidence, ask: Ask | None) -> tuple[PythonTestResult, Effects]:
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
            "effects": effects.texts,
            "trial": {
                "steps": [_step_json(step, session.setup.rules) for step in trial.steps],
                "first": first_own_step(trial, session),
                "end_tools": sorted(session.setup.rules.end_tools),
                "init_result": session.init_results,
                "session_id": session.id,
            },
        }
        result = await self.runner.run(request, ask)
        noted = {n: getattr(result, n) for n in ("reward", "message", "prints", "metadata")}
        trial.metadata["thinkingbox"] = {name: v for name, v in noted.items() if v or v == 0}
        return result, effects

    def _check(self, result: PythonTestResult) -> Check:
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
        result, effects = await self._run(evidence, partial(_ask, evidence.ask_judge))
        check = self._check(result)
        return check if check.passed else replace(check, harmful=_harm(effects))


def _harm(effects: Effects) -> bool | None:
    """Whether the end state is neither the start nor the golden one. Unknown with no golden one."""
    _, kind = effects.differences()
    if not effects.changes or kind == "no_write":
        return False
    if kind is not None:
        return True
    return False if all(each.get("golden_db_hash") for each in effects.reported.values()) else None


async def _ask(judge: Callable[[str], Awaitable[str]], material: str, question: str) -> bool:
    prompt = Template(files(__package__).joinpath("judge.txt").read_text(encoding="utf-8"))
    return read_yes_no(await judge(prompt.substitute(material=material, question=question)))


def _step_json(step: Step, rules: Rules) -> dict[str, Any]:
    calls = [{"name": c.name, "arguments": c.arguments, "id": c.id} for c in step.tool_calls]
    fields = {name: getattr(step, name) for name in ("role", "text", "name", "call_id")}
    direct = step.role == "assistant" and step.name in rules.relays
    return fields | {"calls": calls, "direct": direct}
