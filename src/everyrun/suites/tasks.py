"""Turns a task's YAML into a `Task`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from everyrun.files import Document, as_json, missing_file, source_files, validate
from everyrun.grading import (
    AnyOf,
    Calls,
    CheckFunction,
    Consent,
    Edit,
    Invariants,
    JudgeQuestions,
    ListedChanges,
    Matcher,
    NeverCalls,
    NeverSays,
    NoChangesBeforeTurn,
    Parameter,
    Says,
    Sql,
    has_matcher,
    read_matchers,
)
from everyrun.processes import load_object, verify_agent
from everyrun.records import (
    CONFIRMATION,
    OTHER_QUESTION,
    Grader,
    InputError,
    Reply,
    Rules,
    Script,
    Solution,
    Step,
    Task,
    ToolCall,
    ToolSpec,
    UserBrief,
    did_you_mean,
    fit_cell,
)
from everyrun.suites.families import Member
from everyrun.suites.forms import EditForm, ExpectForm, ReplyForm, TaskForm, UserForm
from everyrun.suites.personas import read_persona

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class TaskReader:
    """Reads the tasks of one suite, whose settings are its fields."""

    folder: Path
    policy: str
    now: datetime | None
    has_backend: bool
    code: list[Path]
    """Collects the Python files that tasks name."""
    isolated: bool = False
    """Solutions are left for each trial's own process to import."""
    invariants: Mapping[str, str] = field(default_factory=dict)
    user_tools: tuple[str, ...] = ()
    greeting: str | None = None
    _calls: list[tuple[ToolCall, dict[str, Any]]] = field(default_factory=list)

    def fit_calls(self, tools: Sequence[ToolSpec]) -> None:
        """In the calls read so far, make a number text where the tool's schema takes only text."""
        schemas = {tool.name: tool.parameters for tool in tools}
        for call, written in self._calls:
            if schema := schemas.get(call.name):
                call.arguments.update(_as_declared(written, Parameter.of(schema)))

    def read(self, document: Document, *at: Any) -> Task:
        """The task at that path in the document. Raises InputError, which names the line."""
        data = document.at(*at)
        named = isinstance(data, dict) and data.get("id") is not None
        form = validate(
            TaskForm, document, *at, label=f'task "{data["id"]}"' if named else "a task"
        )
        where = document.where(*at)
        graders = self._graders(form.expect or ExpectForm(), document, (*at, "expect"))
        graders += (Invariants(self.invariants),) if self.invariants else ()
        greeting = form.greeting or self.greeting
        if not form.request and not (greeting and form.user):
            raise InputError(
                f'task "{form.id}" has no "request". Add one, or give it a `greeting` for the '
                "agent and a `user` to answer that.",
                where,
            )
        states_changes = form.expect and form.expect.states_changes
        expects_solution = self.has_backend and not states_changes and not form.draft
        if expects_solution and form.solution is None:
            raise InputError(
                f'task "{form.id}" does not say what may change, so an agent could delete every '
                "row and pass. List the changes under `expect.changes` (`changes: []` for none), "
                "give it a `solution`, or allow all with `changes: any`. To take them from a run, "
                "add `draft: true`, and use `everyrun accept`.",
                where,
            )
        if not graders and not expects_solution and not form.draft:
            fix = "more than `changes: any`" if self.has_backend else "an `expect`"
            raise InputError(f'task "{form.id}" has nothing to check. Give it {fix}.', where)
        solution, user_solution = self._by_speaker(self._solution(form, document, at), form, where)
        wordings = form.request
        if isinstance(document, Member) and len(document.wordings) == len(wordings):
            wordings = document.wordings
        personas = [
            read_persona(each, document.where(*at, "user", "persona"))
            for each in (form.user.persona if form.user else ())
        ]
        return Task(
            id=form.id,
            request=form.request[0] if form.request else "",
            family=document.family if isinstance(document, Member) else None,
            wordings=dict(zip(wordings, form.request, strict=True)) if wordings[1:] else {},
            personas=tuple(dict.fromkeys(personas)),
            policy=self.policy,
            user=self._brief(form.user, where) if form.user else None,
            user_tools=self.user_tools,
            user_solution=user_solution,
            rules=Rules(history=(Step("assistant", greeting),) if greeting else ()),
            now=form.now or self.now,
            context=form.context,
            given=form.given,
            solution=solution,
            graders=graders,
            invariants=self.invariants,
            expects_solution=expects_solution,
            schema_changes=None if form.expect and form.expect.schema_ else (),
            tags=tuple(form.tags),
            draft=form.draft,
            where=where,
        )

    def _function(self, reference: str, where: str) -> Any:
        function = load_object(reference, self.folder, where)
        if not callable(function):
            raise InputError(f"{reference} is not a function.", where)
        self.code.extend(source_files(reference, self.folder))
        return function

    def _python_solution(self, reference: str, where: str) -> Solution:
        function, files = None, source_files(reference, self.folder)
        if not self.isolated:
            verify_agent(function := self._function(reference, where), reference)
        elif ".py:" in reference and not files[0].is_file():
            raise missing_file(files[0], where)
        self.code.extend(files)
        return Solution(reference, self.folder.absolute(), function)

    def _solution(
        self, form: TaskForm, document: Document, at: tuple[Any, ...]
    ) -> Script | Solution | None:
        if form.solution is None:
            return None
        if isinstance(form.solution, str):
            return self._python_solution(form.solution, document.where(*at, "solution"))
        script: list[ToolCall | str] = []
        for index, line in enumerate(form.solution):
            where = document.where(*at, "solution", index)
            if script and isinstance(script[-1], str) and form.user is None:
                raise InputError(
                    f'task "{form.id}" has no `user`, so it ends at the first `say`, and this line '
                    "is never reached. Add a `user`, or move the `say` to the end.",
                    where,
                )
            if "say" not in line:
                script.append(self._call(line, where))
            elif isinstance(line["say"], dict | list):
                raise InputError('`say` takes text. Put quotes around text that holds ": ".', where)
            else:
                script.append("" if line["say"] is None else str(line["say"]))
        return tuple(script)

    def _by_speaker(
        self, solution: Script | Solution | None, form: TaskForm, where: str
    ) -> tuple[Script | Solution | None, tuple[tuple[ToolCall, ...], ...]]:
        """The agent's part of a solution, and the user's calls before each of its messages."""
        if not isinstance(solution, tuple):
            return solution, ()
        agent: list[ToolCall | str] = []
        user: list[tuple[ToolCall, ...]] = [] if form.request else [()]
        for line in solution:
            if isinstance(line, str) or line.name not in self.user_tools:
                agent.append(line)
                user += [()] * isinstance(line, str)
            elif user and (not agent or isinstance(agent[-1], str)):
                user[-1] += (line,)
            else:
                raise InputError(
                    f'solution: "{line.name}" is a tool of the user\'s, who acts only in its own '
                    "turn. Put the call directly after a `say`.",
                    where,
                )
        while user and not user[-1]:
            user.pop()
        return tuple(agent), tuple(user)

    def _brief(self, form: UserForm, where: str) -> UserBrief:
        def read(reply: str | ReplyForm) -> str | Reply:
            if isinstance(reply, str):
                return reply
            calls = tuple(self._call(line, where) for line in reply.calls)
            for name in {call.name for call in calls}.difference(self.user_tools):
                hint = did_you_mean(name, self.user_tools)
                raise InputError(f'the user calls "{name}", which `user_tools` lacks.{hint}', where)
            for name in filter(re.compile(r"\$[A-Za-z]+").fullmatch, reply.when):
                if name not in (CONFIRMATION, OTHER_QUESTION):
                    known = f"{CONFIRMATION} or {OTHER_QUESTION}"
                    raise InputError(f'`when` has "{name}". Write a phrase, {known}.', where)
            return Reply(reply.say, tuple(reply.when), reply.consents, calls)

        return UserBrief(form.goal.strip(), _facts(form.knows), tuple(map(read, form.replies)))

    def _graders(
        self, form: ExpectForm, document: Document, at: tuple[Any, ...]
    ) -> tuple[Grader, ...]:
        def each_of(key: str, read: Callable[[Any, str], T]) -> list[T]:
            entries = enumerate(getattr(form, key))
            return [read(entry, document.where(*at, key, index)) for index, entry in entries]

        where = document.where(*at)
        edits = each_of("changes", read_edit) if isinstance(form.changes, list) else None
        sees_changes = edits is not None or form.no_changes_before_turn or form.consent
        if sees_changes and not self.has_backend:
            raise InputError("the suite has no `backend`, so no change could be seen.", where)
        alternatives = [
            self._graders(each, document, (*at, "any_of", index))
            for index, each in enumerate(form.any_of)
        ]
        if not all(alternatives):
            raise InputError("an alternative under `any_of` has nothing to check.", where)
        graders = [  # A key that was left out gives something that is no grader.
            edits is not None and ListedChanges(edits),
            alternatives and AnyOf(alternatives),
            *each_of("sql", lambda each, place: Sql(each.query, _expected(each.rows, place))),
            form.no_changes_before_turn and NoChangesBeforeTurn(form.no_changes_before_turn),
            form.consent and Consent(form.consent.mentions, form.consent.tables),
            form.says and Says(form.says),
            form.never_says and NeverSays(form.never_says),
            form.calls and Calls(each_of("calls", self._expected_call)),
            form.never_calls and NeverCalls(each_of("never_calls", self._expected_call)),
            *map(CheckFunction, form.check, each_of("check", self._function)),
            form.judge and JudgeQuestions(form.judge),
        ]
        return tuple(grader for grader in graders if isinstance(grader, Grader))

    def _expected_call(self, line: dict[str, Any], where: str) -> ToolCall:
        ((name, arguments),) = line.items()
        if isinstance(arguments, dict):
            arguments = _expected_cells(arguments, where)
        return self._call({name: arguments}, where)

    def _call(self, line: dict[str, Any], where: str) -> ToolCall:
        ((name, arguments),) = line.items()
        if not isinstance(arguments, dict | None):
            raise InputError(
                f'the arguments of "{name}" must be a mapping: {{name: value}}.', where
            )
        call = ToolCall(name, _as_declared(arguments or {}, Parameter.of({})))
        self._calls.append((call, arguments or {}))
        return call


def verify_unique_ids(tasks: Sequence[Task]) -> None:
    """Raises InputError at the second of two tasks with one id."""
    first: dict[str, Task] = {}
    families: dict[str | None, Task] = {}
    for task in tasks:
        other = families.setdefault(task.family, task) if task.family else families.get(task.id)
        other = first.get(task.family or "") or other
        if other and (other.where, other.family) != (task.where, task.family):
            name = task.family or task.id
            raise InputError(f'task "{name}" is already at {other.where}.', task.where)
        if task.id in first:
            place = f"at {first[task.id].where}" if first[task.id].where else "in the suite"
            raise InputError(f'task "{task.id}" is already {place}.', task.where)
        first[task.id] = task


def _as_declared(value: Any, parameter: Parameter) -> Any:
    """JSON in which a number is text, as it was written, wherever the schema takes only text."""
    if isinstance(value, Matcher):
        return value.converted(lambda operand: _as_declared(operand, parameter))
    if isinstance(value, dict):
        return {name: _as_declared(item, parameter.inside(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_declared(item, parameter.inside(None)) for item in value]
    return fit_cell(value, "text") if parameter.types == {"string"} else as_json(value)


def read_edit(form: EditForm, where: str) -> Edit:
    """One entry of `changes`, or of an injection's `writes`."""
    operation: Any = next(
        name for name in ("insert", "update", "delete") if getattr(form, name) is not None
    )
    values = _expected_cells(form.row or form.set or {}, where, may_add=operation == "update")
    selected = _expected_cells(form.where or {}, where)
    return Edit(operation, getattr(form, operation), selected, values)


def _expected_cells(cells: dict[str, Any], where: str, may_add: bool = False) -> dict[str, Any]:
    return {name: _expected(value, where, may_add) for name, value in cells.items()}


def _expected(value: Any, where: str, may_add: bool = False) -> Any:
    """The value with its matchers read. Raises InputError for one that cannot work there."""
    try:
        expected = read_matchers(value)
    except InputError as error:
        raise InputError(str(error), where) from None
    if has_matcher(expected, "$add") and not may_add:
        raise InputError("$add needs an earlier value, so it works only in `set`.", where)
    return expected


def _facts(knows: Any) -> tuple[str, ...]:
    if isinstance(knows, dict):
        return tuple(f"{name}: {_in_words(fact)}" for name, fact in knows.items())
    listed = knows if isinstance(knows, list) else [knows]
    return tuple(_in_words(fact) for fact in listed if fact is not None)


def _in_words(fact: Any) -> str:
    if isinstance(fact, dict):
        return f"({', '.join(f'{name}: {_in_words(part)}' for name, part in fact.items())})"
    if isinstance(fact, bool | None):
        return json.dumps(fact)
    return ", ".join(map(_in_words, fact)) if isinstance(fact, list) else str(fact).strip()
