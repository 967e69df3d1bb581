"""`check`: the user's own Python function."""

import ast
import copy
import inspect
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from everyrun.records import (
    Check,
    EveryrunError,
    Evidence,
    Grader,
    Ignored,
    InputError,
    State,
    did_you_mean,
)

_OFFERED = ("db", "changes", "said", "trial", "now", "context")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, slots=True)
class CheckFunction(Grader):
    """`check`: the user's function returns True, or gets through its assertions."""

    name = "check"
    reference: str
    function: Callable[..., Any]

    @property
    def reads_state(self) -> bool:
        return "db" in inspect.signature(self.function).parameters

    @property
    def checks_data(self) -> bool:
        return not {"db", "changes"}.isdisjoint(inspect.signature(self.function).parameters)

    @property
    def reads_steps(self) -> bool:
        return not {"said", "trial"}.isdisjoint(inspect.signature(self.function).parameters)

    async def prepare(self, start: State, ignored: Ignored) -> "CheckFunction":
        if inspect.isgeneratorfunction(self.function):
            raise InputError(f"{self.reference} yields, so its body would never run.")
        if sys.flags.optimize and not _returns_verdict(self.function):
            raise InputError(
                f"{self.reference} relies on `assert`, which Python is set to skip. Unset "
                "PYTHONOPTIMIZE, and leave out -O."
            )
        for name, parameter in inspect.signature(self.function).parameters.items():
            if name not in _OFFERED and parameter.default is parameter.empty:
                hint = did_you_mean(name, _OFFERED)
                raise InputError(f'{self.reference} asks for "{name}", which is unknown.{hint}')
        return self

    async def grade(self, evidence: Evidence) -> Check:
        def call(db: Any) -> Any:
            offered = {
                "db": db,
                "changes": evidence.ignored.compared(evidence.trial.changes),
                "said": evidence.said,
                "trial": evidence.trial,
                "now": evidence.now,
                "context": copy.deepcopy(evidence.context),
            }
            wanted = inspect.signature(self.function).parameters
            return self.function(**{name: offered[name] for name in wanted if name in offered})

        try:
            result = await evidence.state.read(call)
        except AssertionError as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            return Check(self.name, False, f"{self.reference}: {str(error) or line}")
        if result not in (None, True, False):
            raise EveryrunError(
                f"{self.reference} returned {result!r:.80}. Return True or False, or use assert."
            )
        if result or (result is None and not _returns_verdict(self.function)):
            return Check(self.name, True)
        return Check(self.name, False, f"{self.reference} returned {result}")


def _returns_verdict(function: Callable[..., Any]) -> bool:
    """Whether it passes by returning a value, so that None is no pass: `return row and ...`."""
    if (definition := _definition(function)) is None:
        return getattr(function, "__name__", "") == "<lambda>"
    returns = {ast.unparse(node) for node in _own_nodes(definition) if isinstance(node, ast.Return)}
    if returns & {"return", "return None"} or not returns - {"return False"}:
        return False
    raises = any(isinstance(node, ast.Assert | ast.Raise) for node in _own_nodes(definition))
    return isinstance(definition.body[-1], ast.Return) or not raises


def _definition(function: Callable[..., Any]) -> _Definition | None:
    while isinstance(function, partial):
        function = function.func
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError, SyntaxError, ValueError):
        return None
    return definition if isinstance(definition, _Definition) else None


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes inside it, but for those of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        yield from () if isinstance(child, _Definition) else _own_nodes(child)
