"""Slots: the addresses that one trial after another uses, and the imports that are tied to them.

An application reads its addresses as it is imported, so a fork of it can only serve a trial that
has the same ones. A slot keeps them for its next trial only if nothing of the last one is left to
use them.
"""

import os
import secrets
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everyrun.backends import Database
from everyrun.environ import original_environment
from everyrun.processes import Channel, Child, ForkClient

COLD_VARIABLE = "EVERYRUN_COLD_TRIALS"

_CAN_FORK = sys.platform == "linux"
_SECONDS_TO_END = 1.0
_SERVERS_PER_SLOT = 3
_FAILURES_PER_SLOT = 3
_IMPORT_OUTPUT_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class UserCode:
    """What a trial's process imports, and all that is the same in every trial that runs it."""

    source: str
    """The file or module of the agent or the solution. Empty if there is none."""
    folder: str
    has_tools: bool
    cwd: Path
    python: str
    fixed_variables: frozenset[tuple[str, str]] = field(repr=False)

    @property
    def subject(self) -> str:
        return "The tools" if self.has_tools else "The agent"


class TrialServer:
    """A process that has imported the user's code, and forks a process for each trial."""

    def __init__(
        self,
        child: Child[Any],
        channel: Channel,
        stack: AsyncExitStack,
        env: Mapping[str, str],
        read: list[str],
    ) -> None:
        """It was started with `env`, of which the imports `read` some. Closing `stack` ends it."""
        self._child, self._env, self._read = child, env, set(read)
        self.stack = stack
        self.client = ForkClient(channel)

    def outdated_by(self, env: Mapping[str, str]) -> list[str]:
        """The variables that the imports read, and that have other values in `env`."""
        return sorted(self._read & self._changes(env).keys())

    @asynccontextmanager
    async def fork(self, env: Mapping[str, str], channel: Channel) -> AsyncIterator[Child[Any]]:
        """As `connected_child`. Its output starts with the imports', as a new process's would."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile() as errors, Path(os.devnull).open() as nothing:
            os.write(
                errors.fileno(), os.pread(self._child.errors.fileno(), _IMPORT_OUTPUT_BYTES, 0)
            )
            files = [file.fileno() for file in (nothing, errors, errors, theirs)]
            async with self.client.fork(self._changes(env), files=files) as process:
                theirs.close()
                nothing.close()
                await channel.open(ours)
                try:
                    yield Child(process, errors)
                finally:
                    channel.close()

    def _changes(self, env: Mapping[str, str]) -> dict[str, str | None]:
        return {n: env.get(n) for n in {*env, *self._env} if env.get(n) != self._env.get(n)}


class Slot:
    """The addresses of one trial at a time, and the servers that were imported with them."""

    def __init__(self, pool: "SlotPool") -> None:
        self.pool = pool
        self.last_copy: Database | None = None
        """The last trial's database, which is destroyed, if the next may have its address."""
        self._servers: dict[UserCode, TrialServer] = {}
        self._tokens: dict[str, str] = {}
        self._reserved: socket.socket | None = None
        self._holder = self._last_holder = ""
        """Who else was given this trial's addresses, and the last one's."""
        self._processes_ended = self._copy_destroyed = False

    def token(self, name: str) -> str:
        """The secret part of the URL with this name. Ask once in a trial."""
        return self._tokens.setdefault(name, secrets.token_hex(16))

    def port(self) -> int:
        """A port for each trial in turn to listen on. It is 0, for any port, if none is forked.

        Between trials it is held and nothing listens, so no connection can reach the next one.
        """
        if _CAN_FORK and self._reserved is None:
            self._reserved = socket.socket()
            self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._reserved.bind(("127.0.0.1", 0))
        return int(self._reserved.getsockname()[1]) if self._reserved else 0

    def share(self, holder: str, *tokens: str) -> None:
        """Note that code outside the trial's process has the database's address, and these URLs.

        That code may outlive the trial, so the next trial gets new ones.
        """
        self._holder = holder
        for name in tokens:
            self._tokens.pop(name, None)

    async def server_for(self, code: UserCode, env: Mapping[str, str]) -> TrialServer | None:
        """The server that can fork this code with this environment, if there is one."""
        if (server := self._servers.get(code)) is None:
            return None
        if outdated := server.outdated_by(env):
            reason = f"on import it reads {', '.join(outdated[:3])}, which trials do not share"
            if self._last_holder:
                reason += f". An address that {self._last_holder} was given is not used again"
            self.pool.start_cold(code, reason)
        if code in self.pool.cold:
            await self.remove(code)
        return self._servers.get(code)

    async def add(self, code: UserCode, server: TrialServer) -> None:
        """Keep the server, in place of the oldest if there are too many."""
        self._servers[code] = server
        if len(self._servers) > _SERVERS_PER_SLOT:
            await self.remove(next(iter(self._servers)))

    async def remove(self, code: UserCode) -> None:
        await self._servers.pop(code).stack.aclose()

    async def wait_for_processes(self) -> None:
        """Wait briefly until every process forked here has ended, with all that those started."""
        ended = [await each.client.wait_idle(_SECONDS_TO_END) for each in self._servers.values()]
        self._processes_ended = all(ended)

    def note_destroyed(self, copy: Database) -> None:
        self.last_copy, self._copy_destroyed = None if self._holder else copy, True

    def renew(self) -> bool:
        """Get ready for another trial. False if that would not be safe, or would save nothing."""
        is_wanted = self._processes_ended and self._copy_destroyed and bool(self._servers)
        self._processes_ended = self._copy_destroyed = False
        self._last_holder, self._holder = self._holder, ""
        return is_wanted

    async def close(self) -> None:
        if self._reserved:
            self._reserved.close()
        while self._servers:
            await self.remove(next(iter(self._servers)))


class SlotPool:
    """A suite's slots. There are as many as there have been trials at once."""

    def __init__(self, scratch: Path, warnings: list[str]) -> None:
        self.cold: set[UserCode] = set()
        """The code that cannot be forked."""
        self._scratch, self._warnings = scratch, warnings
        self._free: list[Slot] = []
        self._in_use = 0
        self._journals: dict[UserCode, Path] = {}
        self._failures: Counter[UserCode] = Counter()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Slot]:
        """A slot for one trial. It serves another once its processes and its copy have gone."""
        slot = self._free.pop() if self._free else Slot(self)
        self._in_use += 1
        try:
            yield slot
        finally:
            self._in_use -= 1
            if slot.renew():
                self._free.append(slot)
            else:
                await slot.close()

    def server_settings(self, code: UserCode, varying: Sequence[str]) -> dict[str, Any] | None:
        """For a new server of this code, or None if the trial must start cold.

        `varying` are the variables that can differ between trials.
        """
        if code in self.cold or original_environment().get(COLD_VARIABLE, "") not in ("", "0"):
            return None
        if not _CAN_FORK:
            self.start_cold(code, "forking is only safe on Linux")
            return None
        journal = self._journals.setdefault(code, self._scratch / f"imports-{len(self._journals)}")
        return {"journal": str(journal), "trial_variables": varying}

    def start_cold(self, code: UserCode, reason: str) -> None:
        """Have every later trial of this code start cold, and tell the user why."""
        what = " and ".join(filter(None, [Path(code.source).name, "the tools" * code.has_tools]))
        warning = f"Each trial imports {what} anew, which is slower: {reason}."
        if code not in self.cold and warning not in self._warnings:
            self._warnings.append(warning)
        self.cold.add(code)

    def note_failure(self, code: UserCode) -> None:
        """A server has ended. If they keep doing so, trials start cold."""
        self._failures[code] += 1
        if self._failures[code] > _FAILURES_PER_SLOT * (self._in_use + len(self._free)):
            self.start_cold(code, "its fork server keeps ending")

    async def close(self) -> None:
        while self._free:
            await self._free.pop().close()
