"""`cmd:`: a program in any language as the agent, run once for each of the user's turns."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from everyrun.agents.api import MAX_REPLY_BYTES, TOO_LONG, AgentApi, open_agent_api
from everyrun.agents.episode import Agent, Episode
from everyrun.files import SCRIPT_SUFFIXES, fingerprint, modules_run_by
from everyrun.messages import chat_tools
from everyrun.models import Spend
from everyrun.processes import Background, child_process, keeping_output, read_seconds
from everyrun.records import AgentCrashed, InputError, Outage, Refused
from everyrun.sandbox import Environment

TRY_AGAIN = 75
"""EX_TEMPFAIL: the exit status that says that the agent's provider was down or throttling."""
STOP_THE_RUN = 78
"""EX_CONFIG: the exit status that says that no trial can work, as with a refused key."""


class CommandAgent(Agent):
    """Reads the conversation as JSON on its standard input, and prints its reply."""

    external = True

    def __init__(self, command: str, python: str | None, folder: Path, charge: Spend) -> None:
        try:
            self.argv: list[str] = shlex.split(command)
        except ValueError as error:
            raise InputError(
                f"the command cannot be split into words: {error}.", "--agent"
            ) from None
        if not self.argv:
            raise InputError('give a command, as in "cmd:node agent.js".', "--agent")
        files = _code_of(self.argv, folder)
        self.code = fingerprint("the agent", folder, files)
        self.code_folders = {folder, *(file.parent for file in files)}
        if python and self.argv[0] in ("python", "python3"):
            self.argv[0] = python
        self._folder, self._charge = folder, charge
        program = self.argv[0]
        if not shutil.which(folder / program if os.sep in program else program):
            raise InputError(f'"{program}" is not a program that can be run.', "--agent")
        for script in self.argv[1:2]:
            is_a_path = script.endswith(SCRIPT_SUFFIXES) and " " not in script
            if is_a_path and not (folder / script).exists():
                raise InputError(f"there is no file {script}.", "--agent")

    def load(self, environments: Sequence[Environment]) -> None:
        for each in environments:
            each.variables.read_env_files(self.code_folders)
            each.variables.verify_program(self.argv, self._folder)

    async def play(self, episode: Episode) -> None:
        """What a turn leaves running goes on until the trial ends, and is waited for then."""
        background = Background()
        async with open_agent_api(episode, self._charge) as api, AsyncExitStack() as turns:
            values = await api.values()
            given = api.facts() | {
                "mcp_url": values["mcp_url"],
                "db_url": values.get("db_url"),
                "model_url": values.get("model_url"),
                "tools": chat_tools(api.offered.specs),
            }
            env = episode.sandbox.agent_environment(values) | background.environment()
            while True:
                conversation = given | {"messages": await api.messages()}
                output = await self._run(conversation, env, background, turns)
                if not await api.end_turn(await _read_reply(output, api)):
                    break
            if not await background.wait():
                episode.note_left_running()

    async def _run(
        self,
        conversation: Mapping[str, Any],
        env: Mapping[str, str],
        background: Background,
        turns: AsyncExitStack,
    ) -> str:
        """Run the program for one turn, and return its output. `turns` ends what it leaves."""
        # Files and not pipes: a program need not read its input, and may leave children running.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(json.dumps(conversation).encode() + b"\n")
            stdin.seek(0)
            try:
                running = child_process(self.argv, env, self._folder, stdin=stdin, stdout=stdout)
                child = await turns.enter_async_context(running)
                turns.enter_context(keeping_output(child.errors, "the agent's standard error"))
                background.add_group(child.process.pid)
                status, errors = await child.process.wait(), child.stderr
            except OSError as error:
                raise Refused(f"{self.argv[0]} cannot be started: {error.strerror}.") from None
            stdout.seek(0)
            if len(written := stdout.read(MAX_REPLY_BYTES + 1)) > MAX_REPLY_BYTES:
                raise AgentCrashed(TOO_LONG)
        output = written.decode(errors="replace").strip()
        last_line = errors.rpartition("\n")[2][:300]
        if status == TRY_AGAIN:
            wait = read_seconds(_as_object(output).get("retry_after"))
            raise Outage(
                f"The agent asked to be tried again. {last_line}".strip(), retry_after=wait
            )
        if status == STOP_THE_RUN:
            raise Refused(f"The agent asked to stop the run. {last_line}".strip())
        if status:
            raise AgentCrashed(f"it exited with status {status}. {last_line}\n{errors}".strip())
        return output


def _code_of(argv: Sequence[str], folder: Path) -> list[Path]:
    """Not every file that it names: the others may be its logs, which change as it runs."""
    named = [argv[0], *(part for part in argv if part.endswith(SCRIPT_SUFFIXES))]
    files = [folder / part for part in named if os.path.isfile(folder / part)]  # noqa: PTH113
    return files + modules_run_by(argv, folder)


async def _read_reply(output: str, api: AgentApi) -> str:
    report = _as_object(output)
    if "reply" not in report:
        return output
    await api.record(report.get("steps"), report.get("usage"), report.get("model"))
    return str(report["reply"] or "")


def _as_object(output: str) -> dict[str, Any]:
    """The output as JSON, or else its last line: libraries print banners above it."""
    for text in (output, output.rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(text), dict):
                return found
    return {}
