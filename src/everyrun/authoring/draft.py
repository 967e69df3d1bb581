"""`everyrun draft`: turns logged conversations into tasks with `draft: true`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from everyrun.agents import asks_for_a_yes, reads_as_yes
from everyrun.authoring.yaml_edits import UserFile, block, inline, newline_of
from everyrun.engine import load_suites, started
from everyrun.files import read_yaml
from everyrun.models import Model, Models
from everyrun.records import (
    BASE,
    CONFIRMATION,
    InfrastructureError,
    InputError,
    Limits,
    RunOptions,
    Schema,
    Step,
    ToolCall,
    Trial,
    did_you_mean,
    is_said_to_user,
)
from everyrun.records.json_paths import leaves, map_leaves
from everyrun.sandbox import Sandbox

Mask = Callable[[str], str]

_STOP = re.compile(r"\s*###[A-Z-]+###\s*")
_HEDGES = re.compile(r"(?i)\b(but|no|not|don't|wait|instead|first)\b|\?")
_IDENTIFIER = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|#?(?=[\w-]*\d)\w[\w-]{3,}\w")
_MASKED = ("[masked]", "[redacted]")

_ID_NAME = re.compile(
    r"(?i)(?:^|_)(?:ids?|numbers?|no|ref|reference|sku|email|code)$|(?-i:[a-z]Ids?$)"
)


@dataclass(slots=True)
class DraftedTask:
    """One conversation as a task. All its text is masked."""

    id: str
    source: str
    request: str
    greeting: str | None = None
    goal: str = ""
    knows: dict[str, Any] = field(default_factory=dict)
    replies: list[Any] = field(default_factory=list)
    solution: list[tuple[dict[str, Any], str | None]] = field(default_factory=list)
    """Each line, and if it is to be a comment, why."""
    missing: list[str] = field(default_factory=list)
    """The records that the start state lacks."""

    def lines(self) -> Iterator[str]:
        keys: dict[str, Any] = {"draft": True, "description": f"Drafted from {self.source}."}
        keys |= {"greeting": self.greeting} if self.greeting else {}
        user = {"goal": self.goal, "knows": self.knows, "replies": self.replies}
        keys |= {"request": self.request, "user": {k: v for k, v in user.items() if v}}
        yield f"- id: {inline(self.id)}"
        yield from (f"  {line}" for line in block(keys))
        if self.missing:
            yield f"  # The start state lacks {', '.join(self.missing)}. Add rows under `given`."
        calls = [why for line, why in self.solution if not isinstance(line.get("say"), str)]
        is_playable = not calls or None in calls
        if self.solution:
            yield "  # What the agent did. Correct it, or remove it."
            yield "  solution:" if is_playable else "  # solution:"
        for line, why in self.solution:
            text = f"- {inline(line)[1:-1]}" + (f"  # {why}" if why else "")
            yield f"    {text}" if is_playable and not why else f"  #   {text}"


@dataclass(slots=True)
class DraftResult:
    tasks: list[DraftedTask] = field(default_factory=list)
    is_listed: bool = True
    """The suite's `tasks` names the file."""
    warnings: list[str] = field(default_factory=list)


def find_conversations(
    trials: Iterable[Trial], name: str | None, number: int | None
) -> list[Trial]:
    """One for each session, and for each other task its first failed trial, or else its first.

    `name` is a task or a session, and `number` picks a trial.
    """
    sessions: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.variant == BASE:
            session = trial.metadata.get("session")
            sessions[("", str(session)) if session else (trial.suite, trial.task)].append(trial)
    found = []
    for (suite, label), own in sessions.items():
        names = {label, *(each for t in own for each in (t.task, f"{t.suite}/{t.task}"))}
        if name is not None and name not in names:
            continue
        if own[0].metadata.get("session") and not suite:
            found.append(_joined(label, own))
        elif own := [trial for trial in own if number in (None, trial.number)]:
            found.append(min(own, key=lambda trial: (trial.outcome != "failed", trial.number)))
    if not found:
        hint = did_you_mean(name or "", [label for _, label in sessions] * (number is None))
        which = f"trial {number} of " * (number is not None) + f'"{name}"' * (name is not None)
        raise InputError(f"the source has no conversation {which}".strip() + f".{hint}")
    return found


def _joined(session: str, traces: Sequence[Trial]) -> Trial:
    """The traces of one session as one conversation."""
    steps: list[Step] = []
    ordered = sorted(traces, key=lambda t: (t.metadata.get("start_time") or 0, t.number))
    for trace in ordered:
        own = [step for step in trace.steps if step.role != "system"]
        steps += own[_repeated(steps, own) :]
    return replace(ordered[0], task=session, steps=steps)


def _repeated(earlier: Sequence[Step], steps: Sequence[Step]) -> int:
    """How many of a trace's first steps are history: the turns before its own, or the last few.

    History ends with a reply, so a second "yes" that opens a trace is not taken for the first.
    """
    said = [step.text for step in earlier if step.role == "user"]
    turns = [index for index, step in enumerate(steps) if step.role == "user"]
    for count in range(min(len(said), len(turns) - 1), 0, -1):
        if [steps[index].text for index in turns[:count]] == said[-count:]:
            return turns[count]
    return turns[0] if turns and earlier else 0


async def draft_tasks(
    conversations: Sequence[tuple[Trial, Mask]],
    source: str,
    suite_name: str,
    path: Path,
    options: RunOptions,
    task_id: str | None = None,
) -> DraftResult:
    """Add a task for each conversation to the file. Raises InputError, and then writes nothing."""
    if task_id and conversations[1:]:
        raise InputError(f"there are {len(conversations)} conversations. Name one as TASK.", "--id")
    file, result = UserFile.read(path), DraftResult()
    (suite,) = load_suites([suite_name], options.python, options.isolate)
    taken = {task.family or task.id for task in suite.tasks} | _ids_in(file)
    if task_id in taken:
        raise InputError(f'there is a task "{task_id}" already.', "--id")
    async with (
        Models() as models,
        started([suite], options),
        suite.environment.open(replace(suite.tasks[0], given={}, invariants={}), Limits()) as start,
    ):
        model = models.get(options.model) if options.model else None
        for trial, mask in conversations:
            steps = [step for step in trial.steps if step.role != "system" and not step.service]
            if not _said_by_user(steps):
                result.warnings.append(f"{mask(trial.task)} has no message from a user.")
                continue
            name = task_id or _free_id(mask(trial.task), taken)
            taken.add(name)
            task = await _draft(name, mask(f"{source}, {trial.task}"), steps, mask, start)
            if model and not await _reword(task, steps, mask, model):
                result.warnings.append(f"the model gave no usable goal for {name}.")
            result.tasks.append(task)
        result.warnings += models.warnings
    if not result.tasks:
        raise InputError(
            "no conversation has a message from a user, so there is no request.", source
        )
    with file.replaced(_appended(file.text, result.tasks)):
        read_yaml(path)
        (suite,) = load_suites([suite_name], options.python, options.isolate)
    result.is_listed = any(task.id == result.tasks[0].id for task in suite.tasks)
    return result


def _ids_in(file: UserFile) -> set[str]:
    tasks = read_yaml(file.path).data if file.content else None
    if tasks is not None and not (isinstance(tasks, list) and re.search(r"(?m)^\W*-\s", file.text)):
        problem = "this is not a list of tasks, each `- id: ...`. Name such a file, or a new one."
        raise InputError(problem, str(file.path))
    return {str(task.get("id")) for task in tasks or () if isinstance(task, dict)}


def _appended(text: str, tasks: Sequence[DraftedTask]) -> str:
    first = re.search(r"(?m)^\ufeff?( *)-\s", text)
    indent, newline = first[1] if first else "", newline_of(text)
    blocks = ["".join(f"{indent}{line}{newline}" for line in task.lines()) for task in tasks]
    before = [text if text.endswith("\n") else text + newline] if text else []
    return newline.join([*before, *blocks])


def _free_id(name: str, taken: Collection[str]) -> str:
    base = re.sub(r"\W+", "-", name).strip("-")[:40].rstrip("-")
    base = base if base[:1].isalpha() else f"log-{base}".rstrip("-")
    names = (base, *(f"{base}-{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in names if each not in taken)


def _said_by_user(steps: Sequence[Step]) -> list[int]:
    """The places of the user's messages, less a benchmark's marker for the end."""
    return [
        index
        for index, step in enumerate(steps)
        if step.role == "user" and not step.internal and _STOP.sub("", step.text).strip()
        if not (_STOP.search(step.text) and index == len(steps) - 1)
    ]


async def _draft(
    name: str, source: str, steps: Sequence[Step], mask: Mask, start: Sandbox
) -> DraftedTask:
    turns = _turns(steps)
    request, *later = (mask(text) for text, _ in turns)
    task = DraftedTask(name, source, request, goal=f"Get what you asked for: {request}")
    if later:
        task.goal += "\nLast time you went on to say:" + "".join(f"\n- {text}" for text in later)
    if greeting := _reply_in(steps[: _said_by_user(steps)[0]]):
        task.greeting = mask(greeting)
    for text, (_, before) in zip(later, turns, strict=False):
        is_yes = reads_as_yes(text) and not _HEDGES.search(text)
        agrees = is_yes and asks_for_a_yes(_reply_in(before))
        task.replies.append({"say": text, "consents": True} if agrees else text)
    # A script needs a reply. This one answers a mended agent that asks before it writes.
    # With `consents`, `check` would take it that the task needs a yes, which nobody gave.
    task.replies = task.replies or [{"when": CONFIRMATION, "say": "Yes."}]

    calls = [call for step in steps if step.role == "assistant" for call in step.tool_calls]
    task.knows = _facts([request, *later], calls)
    failed = {step.call_id for step in steps if step.failed}
    tools = {tool.name for tool in start.tools} - {"say"}
    for _, own in turns:
        for call in (call for step in own if step.role == "assistant" for call in step.tool_calls):
            line = _masked({call.name: call.arguments}, mask)
            task.solution.append((line, _why_a_comment(call, line, tools, failed)))
        if reply := _reply_in(own):
            task.solution.append(({"say": mask(reply)}, None))
    if start.schema:
        missing = _masked([{k: v} for k, v in await _missing_records(calls, start)], mask)
        task.missing = list(dict.fromkeys(inline(each) for each in missing))
    return task


def _turns(steps: Sequence[Step]) -> list[tuple[str, Sequence[Step]]]:
    """What the user said, and the agent's steps after it. Messages in a row are one turn."""
    places, turns = _said_by_user(steps), list[tuple[str, Sequence[Step]]]()
    for place, end in zip(places, [*places[1:], len(steps)], strict=True):
        text, own = _STOP.sub(" ", steps[place].text).strip(), steps[place + 1 : end]
        if turns and not turns[-1][1]:
            text = f"{turns.pop()[0]}\n\n{text}"
        turns.append((text, own))
    return turns


def _reply_in(steps: Sequence[Step]) -> str:
    said = (step.text.strip() for step in reversed(steps) if is_said_to_user(step))
    return next(filter(None, said), "")


def _why_a_comment(
    call: ToolCall, line: dict[str, Any], tools: Collection[str], failed: Collection[str | None]
) -> str | None:
    if call.name not in tools:
        return "The suite has no such tool."
    if call.malformed is not None or call.id in failed:
        return "It failed."
    return "It holds a masked value." if any(mask in inline(line) for mask in _MASKED) else None


def _masked(value: Any, mask: Mask) -> Any:
    def hide(leaf: Any) -> Any:
        text = leaf if isinstance(leaf, str) else json.dumps(leaf)
        return leaf if (hidden := mask(text)) == text else hidden

    return map_leaves(value, hide, keys=True)


def _facts(said: Sequence[str], calls: Sequence[ToolCall]) -> dict[str, Any]:
    """The ids that the user gave, and its words that the agent passed on, by argument."""
    text, facts = "\n".join(said), dict[str, list[str]]()
    for name, value in (each for call in calls for each in _named_values(call.arguments)):
        if 2 < len(str(value)) < 80 and re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", text):
            facts.setdefault(name, []).append(str(value))
    used = " ".join(value for values in facts.values() for value in values)
    if others := [word for word in _IDENTIFIER.findall(text) if word.lstrip("#") not in used]:
        facts.setdefault("other", []).extend(others)
    return {name: ", ".join(dict.fromkeys(values)) for name, values in facts.items()}


async def _reword(task: DraftedTask, steps: Sequence[Step], mask: Mask, model: Model) -> bool:
    """Have the model word the goal and name the facts. It sees no call and no tool's result."""
    turns = [{"user": mask(text), "agent": mask(_reply_in(own))} for text, own in _turns(steps)]
    instructions = Path(__file__).with_name("goal.txt").read_text(encoding="utf-8")
    prompt = [Step("system", instructions), Step("user", json.dumps(turns, ensure_ascii=False))]
    reply = (await model.complete(prompt)).step.text
    try:
        answer = json.loads(reply[reply.find("{") : reply.rfind("}") + 1])
    except (ValueError, RecursionError):
        return False
    if not isinstance(goal := answer.get("goal"), str) or not goal.strip():
        return False
    said = "\n".join(turn["user"] for turn in turns)
    facts = {mask(n): str(v) for n, v in _named_values(answer.get("knows")) if n and str(v) in said}
    task.goal = mask(goal.strip())
    task.knows = {n: v for n, v in task.knows.items() if v not in facts.values()} | facts
    return True


def _named_values(value: Any) -> list[tuple[str, Any]]:
    """Each text and number in some JSON, with the key that it is under."""
    plain = ((name, leaf) for name, leaf in leaves(value) if isinstance(leaf, str | int | float))
    return [(name, leaf) for name, leaf in plain if leaf != "" and not isinstance(leaf, bool)]


async def _missing_records(calls: Iterable[ToolCall], start: Sandbox) -> list[tuple[str, Any]]:
    """The arguments that are named like ids, and that no likely column holds."""
    ids = {
        (name, value): call.name
        for call in calls
        for name, value in _named_values(call.arguments)
        if _ID_NAME.search(name) and not isinstance(value, float)
    }
    missing = []
    for (name, value), tool in ids.items():
        for table, column in _likely_columns(start.schema, tool, name, value):
            if await _has(start, table, column, value):
                break
        else:
            missing.append((name, value))
    return missing


def _likely_columns(schema: Schema, tool: str, name: str, value: Any) -> list[tuple[str, str]]:
    """A small number is some row's id in most tables, so only the tables that it names count."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().removesuffix("s")
    *kind, last = name.split("_")
    nouns = [noun.removesuffix("y") for noun in kind[-1:] or tool.lower().split("_")[1:]]
    named = [
        (table.name, column)
        for table in schema.values()
        if any(re.search(rf"{re.escape(noun)}(s|es|y|ies)?$", table.name.lower()) for noun in nouns)
        for column in table.columns
        if column in table.key or column.lower() in (name, last)
    ]
    columns = [
        (t.name, column, kind) for t in schema.values() for column, kind in t.columns.items()
    ]
    same = [(table, column) for table, column, _ in columns if column.lower() == name != "id"]
    if str(value).isdecimal():
        return [*named, *same] or [(t.name, column) for t in schema.values() for column in t.key]
    texts = [(table, column) for table, column, kind in columns if kind in ("text", "any")]
    return list(dict.fromkeys([*named, *same, *texts]))


async def _has(start: Sandbox, table: str, column: str, value: Any) -> bool:
    with suppress(InputError, InfrastructureError):  # The column's type cannot hold it.
        return bool(await start.rows(table, start.schema[table].fit({column: value}), 1))
    return False
