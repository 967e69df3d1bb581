"""Runs a script or a module as the interpreter would, in two halves with a fork between them."""

from __future__ import annotations
import __future__

import ast
import builtins
import importlib.util
import sys
from pathlib import Path
from types import CodeType, ModuleType


class Arguments(list[str]):
    """Unlike a plain list, it can have its class swapped for one that reports reads."""


class Program:
    """The user's script or module, run as `__main__`."""

    def __init__(self, target: list[str], args: list[str]) -> None:
        """`target` is `["server.py"]` or `["-m", "package.server"]`."""
        self._is_module = target[0] == "-m"
        self._name = target[-1]
        self._main = ModuleType("__main__")
        self._rest: CodeType | None = None
        sys.argv = Arguments([target[0], *args])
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
