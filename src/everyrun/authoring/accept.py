"""`everyrun accept`: makes what a trial did its task's `expect.changes`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyrun.authoring.outcomes import Candidates, TrialGroup, find_candidates
from everyrun.authoring.yaml_edits import Patch, UserFile, merged, patched
from everyrun.credentials import MASK
from everyrun.engine import Result, TaskFixture, errors_about, load_suites, select, started
from everyrun.engine.prepare import in_parallel
from everyrun.engine.run_inputs import copied_hashes, own_suites, refuse_measurement
from everyrun.environ import giving
from everyrun.files import Document, read_yaml
from everyrun.grading import Invariants, ListedChanges
from everyrun.records import BASE, Ignored, InputError, Run, RunOptions, Task
from everyrun.store import restored
from everyrun.suites import Suite


@dataclass(frozen=True, slots=True)
class Acceptance:
    """One task, and the group of trials whose changes it is to expect."""

    fixture: TaskFixture
    group: TrialGroup

    @property
    def warnings(self) -> Iterator[str]:
        task, group = self.fixture.task, self.group
        checks = (g for g in task.graders if not isinstance(g, Invariants | ListedChanges))
        if not group.changes and not any(checks):
            yield f"{task.id} now passes an agent that does nothing. Give it a `says` or `calls`."
        if not group.fits_solution:
            yield f"the `solution` of {task.id} makes other changes. Correct it, or remove it."
        if group.changes and not group.trials[1:]:
            yield (
                "one trial cannot show all that varies. Run the accepted tasks again, and see that "
                "they pass."
            )


class Acceptor:
    """Reads a run's trials against its suites as they are now, and edits their task files."""

    def __init__(self, result: Result, suites: Sequence[str] = ()) -> None:
        refuse_measurement(result.run)
        self._result, self._run = result, restored(result.run)[0]
        if not self._run.options.suites:
            raise InputError(
                f"{result.id} is another tool's log, and holds no rows. Make a task of it with "
                "`everyrun draft`, and run that."
            )
        self._sources = suites or own_suites(self._run)
        self._variables = {n: v for n, v in self._run.options.env.items() if MASK not in v}
        self._files: dict[Path, UserFile] = {}

    def _load(self) -> list[Suite]:
        return load_suites(self._sources, self._run.options.python, self._run.options.isolate)

    async def candidates(
        self, task: str | None, number: int | None, leave_out: Sequence[str] = ()
    ) -> list[Candidates]:
        """For the task, family or glob, or else for every draft. Trial `number` leads its group."""
        free = Ignored(tuple(leave_out))

        async def one(fixture: TaskFixture) -> Candidates:
            trials = [t for t in self._result.trials(fixture.name) if t.variant == BASE]
            with errors_about(fixture.task):
                return await find_candidates(self._run, fixture, trials, free, number)

        with giving(self._variables):
            fixtures = _chosen(self._run, self._load(), task)
            suites = list({each.suite.name: each.suite for each in fixtures}.values())
            self._files = {path: UserFile.read(path) for path in set(map(_file_of, fixtures))}
            options = RunOptions(python=self._run.options.python)
            async with started(suites, options):
                _verify_start(self._run, suites, free)
                return await in_parallel(one, fixtures)

    def write(self, accepted: Sequence[Acceptance]) -> None:
        """Edit the files, all or none. Raises InputError unless they then load as was meant."""
        by_file: dict[Path, list[Acceptance]] = defaultdict(list)
        for each in accepted:
            by_file[_file_of(each.fixture)].append(each)
        with ExitStack() as undo, giving(self._variables):
            for path, own in by_file.items():
                document, file = read_yaml(path), self._files[path]
                patches = list(_patches(document, own))
                undo.enter_context(file.replaced(patched(file.text, patches)))
                _verify_only_patched(document, patches)
            try:
                loaded = {fixture.key: fixture.task for fixture in select(self._load(), ())}
            except InputError as error:
                raise InputError(
                    f"nothing is written, as the suite would not load. {error}"
                ) from None
            for each in accepted:
                task = loaded.get(each.fixture.key)
                if not task or task.draft or each.group.grader not in task.graders:
                    problem = "nothing is written, as it would not read back. List its changes."
                    raise InputError(
                        f'task "{each.fixture.task.id}": {problem}', each.fixture.task.where
                    )


def _chosen(run: Run, suites: Sequence[Suite], name: str | None) -> list[TaskFixture]:
    played = {(each.suite, each.task) for each in run.plan}
    named = select(suites, [name] if name else [])
    fixtures = [each for each in named if each.key in played and (name or each.task.draft)]
    if not fixtures:
        what = f'did not play "{name}"' if name else "has no draft. Name the TASK to accept"
        raise InputError(f"run {run.id} {what}.")
    for suite in (each.suite for each in fixtures):
        if suite.folder is None:
            raise InputError(
                f"{suite.name} is bundled or a benchmark's, so it is not yours to edit."
            )
        if suite.environment.variables.kind is None:
            raise InputError(f"{suite.name} has no `backend`, so there are no rows to accept.")
    return fixtures


def _verify_start(run: Run, suites: Sequence[Suite], free: Ignored) -> None:
    for name, now in copied_hashes(suites).items():
        if run.copied.get(name, now) != now:
            raise InputError(f"the database that {name} copies has changed. Run it again.")
    schemas = (suite.environment.backend.schema for suite in suites)
    columns = [(t.name, name) for schema in schemas for t in schema.values() for name in t.columns]
    for pattern in free.patterns:
        if not any(Ignored((pattern,)).column(*column) for column in columns):
            raise InputError(f'there is no column "{pattern}". Write TABLE.COLUMN.', "--leave-out")


def _file_of(fixture: TaskFixture) -> Path:
    return Path((fixture.task.where or "").rpartition(":")[0])


def _patches(document: Document, accepted: Sequence[Acceptance]) -> Iterator[Patch]:
    """One for each task as it is written. A family stays a draft for the members that are left."""
    places: dict[str, tuple[Any, ...]] = {}
    at: tuple[str, ...] = () if isinstance(document.data, list) else ("tasks",)
    listed = document.at(*at)
    for place in [(*at, n) for n in range(len(listed))] if isinstance(listed, list) else [at]:
        if isinstance(written := document.at(*place), dict):
            places[str(written["id"])] = place
    by_id: dict[str, list[Acceptance]] = defaultdict(list)
    for each in accepted:
        by_id[each.fixture.task.family or each.fixture.task.id].append(each)
    for name, own in by_id.items():
        data = document.at(*places[name])
        changes: dict[str, Any] = {"draft": None, "expect": {"changes": own[0].group.changes}}
        if own[0].fixture.task.family:
            changes = _for_members(data, own)
        yield Patch(places[name], data, changes)


def _for_members(family: dict[str, Any], accepted: Sequence[Acceptance]) -> dict[str, Any]:
    def member(task: Task) -> str:
        return task.id.removeprefix(f"{task.family}:")

    first, done = accepted[0].fixture, {each.fixture.task.id for each in accepted}
    others = (t for t in first.suite.tasks if t.family == first.task.family and t.id not in done)
    stays_draft = bool(family.get("draft")) and any(task.draft for task in others)
    members = {
        member(each.fixture.task): {
            "draft": False if stays_draft else None,
            "expect": {"changes": each.group.changes},
        }
        for each in accepted
    }
    return {"members": members} | ({} if stays_draft else {"draft": None})


def _verify_only_patched(old: Document, patches: Sequence[Patch]) -> None:
    """An edit inside an anchor would also change every task that has an alias of it."""
    changed = {tuple(each.at): merged(each.data, each.changes) for each in patches}

    def meant(value: Any, at: tuple[Any, ...]) -> Any:
        if at in changed or len(at) > 1:
            return changed.get(at, value)
        if isinstance(value, dict):
            return {key: meant(item, (*at, key)) for key, item in value.items()}
        return (
            [meant(v, (*at, n)) for n, v in enumerate(value)] if isinstance(value, list) else value
        )

    if read_yaml(old.path).data != meant(old.data, ()):
        raise InputError(
            "nothing is written, as other values would change too. If this task shares its "
            "`expect` or `draft` through an anchor, give it keys of its own.",
            old.where(*patches[0].at),
        )
