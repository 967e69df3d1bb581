"""A program that a suite names, with its placeholders and its environment."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from everyrun.credentials import is_secret_name
from everyrun.environ import given_variables, original_environment
from everyrun.processes.environment.placeholders import expand, placeholders, without_given
from everyrun.processes.environment.variables import Variables
from everyrun.records import InputError


@dataclass(frozen=True, slots=True)
class Command:
    """A program to start, as the suite writes it: its placeholders are filled in for each use."""

    argv: tuple[str, ...]
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    python: str = sys.executable
    """What `python` and `{python}` stand for. Its folder comes first on the PATH."""
    where: str | None = None
    variables: Variables = field(default_factory=Variables)
    """The suite's."""

    def __str__(self) -> str:
        return shlex.join(self.argv)

    def arguments(self, values: Mapping[str, str]) -> list[str]:
        """`argv` with these values filled in."""
        argv = [expand(part, {**values, "python": self.python}, self.where) for part in self.argv]
        return [self.python if argv[0] == "python" else argv[0], *argv[1:]]

    def environment(self, values: Mapping[str, str]) -> dict[str, str]:
        """Ours without its keys, which a suite must pass on by name, and then the suite's own."""
        self.variables.verify_program(self.argv, self.folder)
        inherited = {n: v for n, v in original_environment().items() if not is_secret_name(n)}
        inherited |= given_variables()
        path = os.pathsep.join([str(Path(self.python).parent), inherited.get("PATH", os.defpath)])
        known = {**values, "python": self.python}
        own = {
            name: expand(value, known, self.where)
            for name, value in without_given(self.env).items()
        }
        merged = {**inherited, "PATH": path, **self.variables.overrides(values), **own}
        return {name: text for name, text in merged.items() if text is not None}

    def program(self) -> str | None:
        """The file that would run. Raises InputError if a `${NAME}` is not set."""
        blanks = dict.fromkeys(placeholders(*self.argv, *self.env.values()), "")
        name, path = self.arguments(blanks)[0], self.environment(blanks)["PATH"]
        beside = str(self.folder.absolute() / name)
        return shutil.which(beside if os.sep in name else name, path=path)

    def verify(self) -> None:
        """Raises InputError if there is no such program."""
        if self.program() is None:
            raise InputError(
                f'cannot start `{self}`: "{self.argv[0]}" is not a program that can be found and '
                "run. Give the program and each argument as separate items of a list.",
                self.where,
            )
