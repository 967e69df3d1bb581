"""Our side of the fork server in `processes/fork_server/`, and which commands it can run."""

import asyncio
import json
import os
import re
import socket
import sys
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from everyrun import processes
from everyrun.processes import (
    Command,
    child_process,
    exported,
    guard_group,
    kill_group,
    placeholders,
)
from everyrun.tools.mcp_servers.connection import Process

_SCRIPT = Path(processes.__file__).parent / "fork_server" / "main.py"
_PYTHON = re.compile(r"python[\d.]*")
_PLAIN_FLAGS = re.compile(r"-[BEIOPbsuq]+|-[WX].+")
_SECONDS_TO_IMPORT = 300.0


class CannotFork(Exception):
    """The reason, as the end of a sentence."""


@dataclass(frozen=True, slots=True)
class PythonCommand:
    """A command taken apart."""

    interpreter: list[str]
    target: list[str]
    own_packages: list[str]
    first_argument: int


def take_apart(command: Command) -> PythonCommand:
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


class ForkClient:
    def __init__(self, command: Command, preload: bool, on_note: Callable[[str], None]) -> None:
        self._command = command
        self._parts = take_apart(command)
        self._preload = preload
        self._on_note = on_note
        self._varying = [name for name, text in command.env.items() if placeholders(text)]
        self._varying += () if preload else command.variables.per_trial
        self._asking = asyncio.Lock()
        self._forks: deque[asyncio.Future[tuple[int, asyncio.Future[int]]]] = deque()
        self._statuses: dict[int, asyncio.Future[int]] = {}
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
        loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            stack.enter_context(self._control).setblocking(False)
            try:
                with theirs:
                    child = child_process(argv, env, command.folder, stdin=theirs, stdout=theirs)
                    self._child = await stack.enter_async_context(child)
            except OSError as error:
                raise CannotFork(f"its interpreter did not start ({error.strerror})") from None
            loop.add_reader(self._control, self._receive)
            stack.callback(loop.remove_reader, self._control)
            yield

    @asynccontextmanager
    async def fork(self, values: Mapping[str, str], **streams: int) -> AsyncIterator[Process]:
        """Like `child_process`: by default there is no input, and its output joins its errors."""
        environment = self._command.environment(values)
        own = {*self._varying, *exported(values), *self._command.variables.per_trial}
        request = {
            "args": self._command.arguments(values)[self._parts.first_argument :],
            "env": {name: text for name, text in environment.items() if name in own},
        }
        with tempfile.TemporaryFile() as errors:
            with Path(os.devnull).open() as nothing:
                stdin = streams.get("stdin", nothing.fileno())
                files = [stdin, streams.get("stdout", errors.fileno()), errors.fileno()]
                pid, status = await self._ask(json.dumps(request).encode(), files)
            try:
                yield Process(errors, status, pid)
            finally:
                kill_group(pid)

    async def _ask(self, packet: bytes, files: list[int]) -> tuple[int, asyncio.Future[int]]:
        async with self._asking:
            if self._failure:
                raise CannotFork(self._failure)
            try:
                socket.send_fds(self._control, [packet], files)
                self._forks.append(asyncio.get_running_loop().create_future())
                async with asyncio.timeout(_SECONDS_TO_IMPORT):
                    return await self._forks[-1]
            except OSError as error:
                raise CannotFork(self._fail(error.strerror or "it hangs")) from None

    def _receive(self) -> None:
        try:
            packet = json.loads(self._control.recv(65536))
        except BlockingIOError:
            return
        except (OSError, ValueError):
            packet = None
        match packet:
            case {"forked": pid}:
                guard_group(pid)
                self._statuses[pid] = asyncio.get_running_loop().create_future()
                if (forked := self._forks.popleft()).done():  # Its trial was cancelled meanwhile.
                    kill_group(pid)
                else:
                    forked.set_result((pid, self._statuses[pid]))
            case {"exited": pid, "status": status}:
                if pid in self._statuses:
                    self._statuses.pop(pid).set_result(status)
            case {"note": note}:
                self._on_note(note)
            case _:
                self._fail("it exited")

    def _fail(self, otherwise: str) -> str:
        asyncio.get_running_loop().remove_reader(self._control)
        last_line = self._child.stderr.rpartition("\n")[2]
        self._failure = self._failure or f"its fork server failed ({last_line or otherwise})"
        while self._forks:
            if not (forked := self._forks.popleft()).done():
                forked.set_exception(CannotFork(self._failure))
        return self._failure
