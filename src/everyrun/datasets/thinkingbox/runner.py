"""Our side of `scripts/run_tests.py`, which runs the dataset's tests."""

import asyncio
import json
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from everyrun.datasets.thinkingbox.servers import environment
from everyrun.processes import Command, child_process
from everyrun.records import InfrastructureError, InputError
from everyrun.sandbox import scratch_folder

# Run as a script, it would have its neighbours on the path, and one of them hides `code`.
_BOOT = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
_SCRIPT = Path(__file__).parent / "scripts" / "run_tests.py"
_START_SECONDS = 60
_LONGEST_LINE = 64 * 2**20
_FIX = "Give --python the interpreter (3.10 or later) in which the dataset's servers are installed."

Ask = Callable[[str, str], Awaitable[bool]]
"""Puts material and a question about it to the judge."""


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Literal["passed", "failed", "broken", "judge needed"]
    message: str = ""
    line: int | None = None
    reward: float | None = None
    prints: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class Runner:
    python: str
    root: Path
    packages: Sequence[str]
    """What the servers need of the interpreter, which is checked as the runner starts in it."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            self._address = str(stack.enter_context(scratch_folder()) / "tests")
            argv = [self.python, "-c", _BOOT, str(_SCRIPT), self._address, *self.packages]
            env = Command((), self.root, environment(self.root), self.python).environment({})
            try:
                starting = child_process(argv, env, self.root, stdout=subprocess.PIPE)
                child = await stack.enter_async_context(starting)
                assert child.process.stdout
                async with asyncio.timeout(_START_SECONDS):
                    missing = json.loads(await child.process.stdout.readline())
            except OSError as error:
                cause = error.strerror or "it hangs"
                raise InputError(f"{self.python} cannot be run: {cause}. {_FIX}") from None
            except ValueError:
                cause = child.stderr.rpartition("\n")[2]
                raise InputError(f"{self.python} cannot run the tests. {cause} {_FIX}") from None
            if missing:
                raise InputError(f"{self.python} cannot import {', '.join(missing)}. {_FIX}")
            yield

    async def run(
        self, request: Mapping[str, Any], effects: Mapping[str, str], ask: Ask | None
    ) -> Result:
        """Without `ask`, the test is stopped at its first question for the judge."""
        reader, writer = await asyncio.open_unix_connection(self._address, limit=_LONGEST_LINE)
        with closing(writer):
            head = json.dumps({**request, "servers": list(effects), "judge": ask is not None})
            writer.write("\n".join([head, *effects.values(), ""]).encode())
            while line := await reader.readline():
                if "outcome" in (message := json.loads(line)):
                    return Result(**message)
                assert ask
                writer.write(b"true\n" if await ask(*message["ask"]) else b"false\n")
        raise InfrastructureError(
            f"The test's process died, or ran for over {request['seconds']:g} s. If the test is "
            "only slow, raise --tool-timeout."
        )
