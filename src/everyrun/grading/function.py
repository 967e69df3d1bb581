"""`check`: the user's own Python function."""

import ast
import copy
import inspect
import textwrap
import traceback
from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(frozen=True, slots=True)
class CheckFunction(Grader):
    name = "check"
    reference: str
    function: Callable[..., Any]

    @property
    def reads_state(self) -> bool:
        return "db" in inspect.signature(self.function).parameters

    async def prepare(self, start: State, ignored: Ignored) -> "CheckFunction":
        if inspect.isgeneratorfunction(self.function):
            raise InputError(f"{self.reference} yields, so its body would never run.")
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
        if result not in (None, True, False) or (result is None and _answers(self.function)):
            raise EveryrunError(
                f"{self.reference} returned {result!r:.80}. Return True or False, or use assert."
            )
        if result is None or result:
            return Check(self.name, True)
        return Check(self.name, False, f"{self.reference} returned False")


def _answers(function: Callable[..., Any]) -> bool:
    """Whether it only ever returns a value, so that None is an accident: `return row and ...`."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError, SyntaxError, ValueError):
        return False
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    returns = [ast.unparse(node) for node in ast.walk(definition) if isinstance(node, ast.Return)]
    ends_in_one = isinstance(definition.body[-1], ast.Return)
    return ends_in_one and not {"return", "return None"} & set(returns)
