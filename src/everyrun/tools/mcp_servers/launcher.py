"""Starts a server's process for each trial: forked if that was asked for and can be, else cold.

Start at `Launcher`. `ForkedCommand` is our side of `processes/fork_server/main.py`.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

from everyrun import processes
from everyrun.processes import (
    Channel,
    ChannelClosed,
    Command,
    ForkClient,
    child_process,
    connected_child,
    exported,
    keeping_output,
    placeholders,
)
from everyrun.records import InfrastructureError, InputError
from everyrun.tools.mcp_servers.connection import ServerProcess

_STARTS_AT_ONCE = 4 * (os.cpu_count() or 1)
_SCRIPT = Path(processes.__file__).parent / "fork_server" / "main.py"
_PYTHON = re.compile(r"python[\d.]*")
_PLAIN_FLAGS = re.compile(r"-[BEIOPbsuq]+|-[WX].+")


class Launcher:
    """Starts one command's processes, a few at a time."""

    def __init__(self, command: Command, warm: bool, preload: bool) -> None:
        self.command = command
        self._wants_warm = warm
        self._preload = preload
        self._warm = False
        self._starts = asyncio.Semaphore(_STARTS_AT_ONCE)
        self._held_back = 0

    @asynccontextmanager
    async def running(self, scratch: Path, warnings: list[str]) -> AsyncIterator[None]:
        """Nothing starts until a trial needs it, so a server that no task uses costs nothing."""
        if os.name != "posix":
            raise InputError("starting a server needs Linux, macOS or WSL.", self.command.where)
        self.command.verify()
        self._scratch, self._warnings = scratch, warnings
        self._warm = self._wants_warm
        self._forked_command: ForkedCommand | None = None
        # The first warm server starts alone, since the others are to gain by what it imports.
        self._held_back = _STARTS_AT_ONCE - 1 if self._warm else 0
        self._starts = asyncio.Semaphore(_STARTS_AT_ONCE - self._held_back)
        async with AsyncExitStack() as self._shared:
            yield

    @asynccontextmanager
    async def start_slot(self) -> AsyncIterator[None]:
        """Held while a server starts. Hundreds that started at once would all run out of time."""
        async with self._starts:
            try:
                yield
            finally:
                if not self._warm or self._forked_command:
                    for _ in range(self._held_back):
                        self._starts.release()
                    self._held_back = 0

    @asynccontextmanager
    async def launch(
        self, values: Mapping[str, str], **streams: int
    ) -> AsyncIterator[ServerProcess]:
        """One trial's process, which is killed on leaving. `streams` are `stdin` and `stdout`."""
        async with AsyncExitStack() as stack:
            forked = await self._fork(values, streams, stack) if self._warm else None
            process = forked or await self._spawn(values, streams, stack)
            with keeping_output(process.errors, f"MCP server `{self.command}`"):
                yield process

    async def _fork(
        self, values: Mapping[str, str], streams: Mapping[str, int], stack: AsyncExitStack
    ) -> ServerProcess | None:
        try:
            if self._forked_command is None:
                client = ForkedCommand(self.command, self._preload, self._warn)
                await self._shared.enter_async_context(client.running(self._scratch))
                self._forked_command = client
            return await stack.enter_async_context(self._forked_command.fork(values, **streams))
        except CannotFork as reason:
            self._warm = False
            self._warn(f"starts cold for each trial, since {reason}")
            return None

    async def _spawn(
        self, values: Mapping[str, str], streams: Mapping[str, int], stack: AsyncExitStack
    ) -> ServerProcess:
        command = self.command
        argv, env = command.arguments(values), command.environment(values)
        try:
            starting = child_process(argv, env, command.folder, **streams)
            child = await stack.enter_async_context(starting)
        except OSError as error:
            raise InfrastructureError(f"Cannot start `{command}`: {error.strerror}.") from None
        status = asyncio.ensure_future(child.process.wait())
        stack.callback(status.cancel)
        return ServerProcess(child.errors, status, child.process.pid)

    def _warn(self, problem: str) -> None:
        if (warning := f"The MCP server `{self.command}` {problem}.") not in self._warnings:
            self._warnings.append(warning)


class CannotFork(Exception):
    """The reason, as the end of a sentence."""


@dataclass(frozen=True, slots=True)
class PythonCommand:
    """The parts of a command that runs a Python program."""

    interpreter: list[str]
    target: list[str]
    own_packages: list[str]
    first_argument: int


def _parse_command(command: Command) -> PythonCommand:
    """Raises CannotFork unless it runs a Python file, module or console script."""
    if sys.platform != "linux":
        raise CannotFork("forking Python is only safe on Linux")
    program = command.program() or command.argv[0]
    argv = command.arguments(dict.fromkeys(placeholders(*command.argv), ""))
    if _PYTHON.fullmatch(Path(program).name) or program == command.python:
        at = next((i for i in range(1, len(argv)) if not _PLAIN_FLAGS.fullmatch(argv[i])), 0)
        match argv[at:] if at else []:
            case ["-m", module, *_]:
                target, own = ["-m", module], [module.partition(".")[0]]
            case [script, *_] if (command.folder / script).is_file():
                target, own = [script], []
            case _:
                raise CannotFork("its command is not `python FILE` or `python -m MODULE`")
        parts = PythonCommand([program, *argv[1:at]], target, own, at + len(target))
    else:
        parts = _console_script(Path(program))
    if placeholders(*command.argv[: parts.first_argument]):
        raise CannotFork("its program differs from trial to trial")
    return parts


def _console_script(path: Path) -> PythonCommand:
    """What pip installs for a package's command: a few lines that import it and call it."""
    with suppress(OSError), path.open(errors="replace") as file:
        text = file.read(2000)
        if found := re.match(rf"#!(/\S*/{_PYTHON.pattern})\n", text):
            own = re.findall(r"^from (\w+)", text, re.MULTILINE) if "sys.exit(" in text else []
            return PythonCommand([found[1]], [str(path)], own[-1:], 1)
    raise CannotFork("its command is not a Python interpreter or a Python package's own command")


class ForkedCommand:
    """Runs one command's fork server, and asks it for each trial's process. Raises CannotFork."""

    def __init__(self, command: Command, preload: bool, warn: Callable[[str], None]) -> None:
        self._command = command
        self._parts = _parse_command(command)
        self._preload = preload
        self._warn = warn
        self._varying = [name for name, text in command.env.items() if placeholders(text)]
        self._varying += () if preload else command.variables.per_trial
        self._channel = Channel({"restarted": self._restarted})
        self._client = ForkClient(self._channel)
        self._failure: str | None = None

    @asynccontextmanager
    async def running(self, scratch: Path) -> AsyncIterator[None]:
        """It is given no trial's values: not in its arguments, and not in its environment."""
        command, parts = self._command, self._parts
        blanks = dict.fromkeys(placeholders(*command.argv, *command.env.values()), "")
        unset = {*self._varying, *exported(blanks)}
        env = {
            name: text for name, text in command.environment(blanks).items() if name not in unset
        }
        args_vary = bool(placeholders(*command.argv))
        settings = {
            "interpreter": parts.interpreter,
            "target": parts.target,
            "args": [] if args_vary else command.arguments({})[parts.first_argument :],
            "args_vary": args_vary,
            "own_packages": parts.own_packages,
            "trial_variables": self._varying,
            "preload": self._preload,
            "journal": str(Path(tempfile.mkdtemp(dir=scratch)).absolute() / "journal"),
        }
        argv = [*parts.interpreter, str(_SCRIPT), json.dumps(settings)]
        async with AsyncExitStack() as stack:
            try:
                starting = connected_child(
                    argv, env, command.folder, self._channel, stdin=PIPE, stdout=PIPE
                )
                self._child = await stack.enter_async_context(starting)
            except OSError as error:
                raise CannotFork(f"its interpreter did not start ({error.strerror})") from None
            yield

    @asynccontextmanager
    async def fork(self, values: Mapping[str, str], **streams: int) -> AsyncIterator[ServerProcess]:
        """Like `child_process`: by default there is no input, and its output joins its errors."""
        environment = self._command.environment(values)
        own = {*self._varying, *exported(values), *self._command.variables.per_trial}
        args = self._command.arguments(values)[self._parts.first_argument :]
        env = {name: text for name, text in environment.items() if name in own}
        with tempfile.TemporaryFile() as errors:
            async with AsyncExitStack() as stack:
                with Path(os.devnull).open() as nothing, self._explaining_failure():
                    stdin = streams.get("stdin", nothing.fileno())
                    files = [stdin, streams.get("stdout", errors.fileno()), errors.fileno()]
                    forking = self._client.fork(args, env, files=files)
                    process = await stack.enter_async_context(forking)
                yield ServerProcess(errors, process.status, process.pid)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._channel.close()
            has_exited = isinstance(error, ChannelClosed | BrokenPipeError)
            cause = "it exited" if has_exited else error.strerror or "it hangs"
            last_line = self._child.stderr.rpartition("\n")[2]
            self._failure = self._failure or f"its fork server failed ({last_line or cause})"
            raise CannotFork(self._failure) from None

    async def _restarted(self, reason: str) -> None:
        self._warn(f"is only partly warm: {reason}, so each trial imports it anew")
