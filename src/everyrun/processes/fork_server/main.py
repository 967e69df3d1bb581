"""The fork server of a Python program: imports its libraries once, and forks it for each trial.

It runs as a script in the program's own interpreter, so it imports nothing of everyrun. Its first
argument is its settings, as JSON. Its call is `fork(args, env)`. Besides the notifications of
`server.py`, it sends `restarted(reason)`.
"""

from __future__ import annotations
import __future__

import sys

if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]  # Our neighbours must not shadow the standard library.

import ast
import atexit
import builtins
import importlib.util
import json
import os
import runpy
import traceback
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, NoReturn


def _load(path: str) -> Any:
    """Another of everyrun's files, by its path from this folder."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / path)))


class ProgramServer:
    """The process that the trials' processes are forked from."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._own_command = [*settings["interpreter"], *sys.argv]
        self._environment, self._folder = dict(os.environ), Path.cwd()
        protocol = _load("../protocol.py")
        self._channel = protocol.BlockingChannel(protocol.parent_socket())
        # Python has noted that its input and output cannot seek, as a trial's cannot.
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._forking = _load("server.py")
        self._server = self._forking.ForkServer(self._channel)
        self._program = Program(settings["target"], settings["args"])
        self._imports = _load("imports.py").SharedImports(settings, self._restart)

    def serve(self) -> NoReturn:
        self._imports.preload(self._program.run_first_half)
        (args, env), _ = self._server.serve(self._imports.catch_up)
        status = 1
        try:
            atexit._clear()  # What was made before the fork is shared, and not ours to remove.
            os.environ.update(env)
            if numpy_random := sys.modules.get("numpy.random"):  # `random` reseeds itself.
                numpy_random.seed()
            self._imports.start_recording()
            status = self._program.run(args)
            self._forking.run_exit_hooks()
        except BaseException:
            traceback.print_exc()
        finally:
            self._forking.flush_streams()
            os._exit(status)

    def _restart(self, reason: str) -> NoReturn:
        """Forget all that was imported. The process id, the children and the socket stay."""
        self._channel.notify("restarted", reason)
        self._channel.socket.set_inheritable(True)
        for number in (0, 1):  # Again streams that cannot seek.
            os.dup2(self._channel.socket.fileno(), number)
        os.chdir(self._folder)
        os.execve(self._own_command[0], self._own_command, self._environment)


class Program:
    """The user's script or module, run as `__main__` in two halves with a fork between them."""

    def __init__(self, target: list[str], args: list[str]) -> None:
        """`target` is `["server.py"]` or `["-m", "package.server"]`."""
        self._is_module = target[0] == "-m"
        self._name = target[-1]
        self._main = ModuleType("__main__")
        self._rest: CodeType | None = None
        sys.argv = [target[0], *args]
        if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
            home = Path.cwd() if self._is_module else Path(self._name).resolve().parent
            sys.path.insert(0, str(home))

    def run_first_half(self) -> None:
        """All above `if __name__ == "__main__"`, or else the imports at the top."""
        path = self._become_main()
        body = ast.parse(path.read_bytes(), str(path)).body
        guards = [index for index, node in enumerate(body) if _is_main_guard(node)]
        others = [index for index, node in enumerate(body) if not _is_preamble(node)]
        cut = (guards or others or [0])[0]
        first = compile(ast.Module(body[:cut], []), path, "exec", dont_inherit=True)
        flags = first.co_flags & __future__.annotations.compiler_flag
        self._rest = compile(ast.Module(body[cut:], []), path, "exec", flags, dont_inherit=True)
        exec(first, vars(self._main))

    def run(self, args: list[str]) -> int:
        """All that has not run yet. Returns the exit status."""
        sys.argv[1:] = args
        try:
            if self._rest is None:
                path = self._become_main()
                self._rest = compile(path.read_bytes(), path, "exec", dont_inherit=True)
            exec(self._rest, vars(self._main))
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return stop.code or 0
            print(stop.code, file=sys.stderr)
            return 1
        return 0

    def _become_main(self) -> Path:
        path = Path(self._name).absolute()
        if self._is_module:
            spec = importlib.util.find_spec(self._name)
            if spec and spec.submodule_search_locations is not None:
                spec = importlib.util.find_spec(f"{self._name}.__main__")
            if spec is None or spec.origin is None:
                sys.exit(f"No module named {self._name}")
            path, sys.argv[0] = Path(spec.origin), spec.origin
            vars(self._main).update(__spec__=spec, __package__=spec.parent, __loader__=spec.loader)
        vars(self._main).update(__file__=str(path), __builtins__=builtins)
        sys.modules["__main__"] = self._main
        return path


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_preamble(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, (ast.Import, ast.ImportFrom))


if __name__ == "__main__":
    ProgramServer(json.loads(sys.argv[1])).serve()
