"""A loaded suite."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from everyrun.grading import Injection
from everyrun.records import Fingerprint, Task
from everyrun.sandbox import Environment


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    source: str
    """What loads it again: a bundled name or an absolute path."""
    tasks: Sequence[Task]
    environment: Environment
    fingerprint: Fingerprint
    start_state: str = ""
    """A hash of what builds the template."""
    injections: Sequence[Injection] = ()
    folder: Path | None = field(default=None, kw_only=True)
    """The user's folder that it was read from, which the fingerprint's names are relative to."""

    fixes: ClassVar[Mapping[str, str]] = {}
    """By kind of finding, what `check` advises for a format that has no `expect` or `ignore`."""

    def for_one_run(self) -> "Suite":
        """A copy that a run can isolate without that lasting into the next."""
        return replace(self, environment=copy.copy(self.environment))

    def digest(self, task: Task) -> str:
        """Changes when stored trials of the task no longer start from what it describes."""
        user = task.user and (task.user.goal, task.user.knows, task.user.replies)
        given = self.start_state, task.given, task.request, user, str(task.now), task.context
        return hashlib.sha256(ascii(given).encode()).hexdigest()[:16]
