"""Turns the test cases that a path stands for into a suite."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

from everyrun.datasets.thinkingbox.checkout import Checkout, DatasetCase, find_checkout
from everyrun.datasets.thinkingbox.environment import DatasetEnvironment
from everyrun.datasets.thinkingbox.forms import (
    AgentForm,
    FixturesForm,
    GoldenForm,
    Json,
    ScenarioForm,
    ServersForm,
    as_form,
    load_yaml,
    read_form,
)
from everyrun.datasets.thinkingbox.graders import DatasetTestRunner, JudgedTest, PythonTest
from everyrun.datasets.thinkingbox.servers import TaskSetup, required_packages, tool_server
from everyrun.files import git_commit, stable_hash
from everyrun.records import (
    Fingerprint,
    InputError,
    Rules,
    Script,
    Step,
    Task,
    ToolCall,
    ToolSpec,
    UserBrief,
    did_you_mean,
)
from everyrun.suites import Suite

M = TypeVar("M", bound=BaseModel)

_PREFIX = "thinkingbox"
"""A suite whose name starts with the entry point's gets this format's figures."""
_DONE = "<DONE>"
_GOLDEN = "golden_test_case"
_CHECKS = (_GOLDEN, "rubrics", "rubrics_yesno")


@dataclass(frozen=True, slots=True)
class _DatasetSuite(Suite):
    """A suite whose tasks start from their servers' settings, and not from a template."""

    setups: Mapping[str, TaskSetup] = field(default_factory=dict)

    fixes: ClassVar[Mapping[str, str]] = {
        "solution_fails": "Correct the golden calls or the test, whichever is wrong.",
        "unstable": "Have the server fix its clock and ids, or leave them out of its comparison.",
        "noop_passes": "If the task needs a change, add it to the golden calls. If none is right, "
        "have the test assert something of `x.response` or `x.tool_calls`.",
        "recital_passes": "Have the test look in `x.response` for something that no row holds.",
        "mutant_survives": "If only one value is right, have the test check it in `x.effects`.",
        "errored": "A test must fail an `assert` on a wrong state, and raise nothing else. A "
        "server must not hang or die.",
    }

    def digest(self, task: Task) -> str:
        setup = self.setups[task.id]
        start = {
            server: {key: value for key, value in config.items() if key not in _CHECKS}
            for server, config in setup.configs.items()
        }
        given = Suite.digest(self, task), start, [step.body for step in setup.rules.history]
        return stable_hash(given, 16)


def read_dataset(path: Path, python: str) -> Suite:
    """The suite for a checkout, or for a test list, test file or folder of tests in one."""
    checkout = find_checkout(path)
    assert checkout
    selection = checkout.selection(path)
    # Absolute, as it is run from the checkout; not resolved, or it would leave its environment.
    reader = _DatasetReader(checkout, os.path.abspath(shutil.which(python) or python))  # noqa: PTH100
    cases = checkout.cases(selection)
    tasks = [task for case in cases if (task := reader.task(case))]
    if not tasks:
        raise InputError("there is no test here, or all are tagged `skip`.", str(selection))
    environment = reader.environment()
    if skipped := len(cases) - len(tasks):
        environment.warnings.append(f"Tests tagged `skip` were left out: {skipped}.")

    stem = selection.stem.removeprefix("testlist_")
    name = stem if stem.startswith(_PREFIX) else f"{_PREFIX}_{stem}"
    servers = checkout.servers_hash()
    fingerprint = _fingerprint(name, checkout.root, [selection, *reader.files], servers)
    described = name, str(selection), tasks, environment, fingerprint, servers
    return _DatasetSuite(*described, setups=reader.setups, folder=checkout.root)


class _DatasetReader:
    """Reads a checkout's cases one by one, and collects the files and servers that they use."""

    def __init__(self, checkout: Checkout, python: str) -> None:
        self.files: set[Path] = set()
        self.setups: dict[str, TaskSetup] = {}
        self._checkout = checkout
        self._forms: dict[Path, Any] = {}
        self._agent = self._read(AgentForm, checkout.agent_file())
        self._servers = self._read(ServersForm, checkout.servers_file()).servers
        self._runner = DatasetTestRunner(python, checkout.root, ())

    def task(self, case: DatasetCase) -> Task | None:
        """The case as a task, or None if it is tagged `skip`."""
        form = case.form
        scenario = self._read(ScenarioForm, self._checkout.scenario_file(form.scenario, case.where))
        if "skip" in (tags := (*scenario.tags, *form.tags)):
            return None
        if case.uid in self.setups:
            raise InputError(f'another file of this name also has "{case.uid}".', case.where)
        self.files.add(case.code.path)
        self.setups[case.uid] = setup = self._setup(case, scenario)
        test = case.code, self._fixtures(case.code.path, scenario), self._runner
        bot = "\n".join(filter(None, [scenario.bot_instructions, form.bot_instructions]))
        return Task(
            id=case.uid,
            request=form.query,
            policy="\n\n".join(filter(None, [self._agent.system_instructions, bot])),
            user=UserBrief(form.user_context, prompt=_user_prompt()) if form.user_context else None,
            solution=_solution(setup, case),
            graders=(PythonTest(*test), *([JudgedTest(*test)] if case.code.may_ask_judge else [])),
            rules=setup.rules,
            default_judge=True,
            tags=tuple(dict.fromkeys(tags)),
            where=case.where,
        )

    def environment(self) -> DatasetEnvironment:
        """An environment with the servers that the tasks read so far use."""
        used = {name: self._servers[name] for w in self.setups.values() for name in w.configs}
        root, where = self._checkout.root, self._checkout.servers_file()
        servers = {
            name: tool_server(form, root, self._runner.python, f"{where}: {name}")
            for name, form in used.items()
        }
        self._runner.packages = required_packages(used)
        searching = any("TYPESENSE_API_KEY" in form.env for form in used.values()) or any(
            config.get("sources") for w in self.setups.values() for config in w.configs.values()
        )
        return DatasetEnvironment(self.setups, servers, searching, self._runner)

    def _read(self, form: type[M], path: Path) -> M:
        if path not in self._forms:
            self.files.add(path)
            self._forms[path] = read_form(form, path)
        known: M = self._forms[path]
        return known

    def _setup(self, case: DatasetCase, scenario: ScenarioForm) -> TaskSetup:
        form, builtins = case.form, self._agent.builtin_tools
        configs = _merge(scenario.world_state, form.init)
        for name in configs:
            if name not in self._servers:
                hint = did_you_mean(name, self._servers)
                raise InputError(f'servers.yaml has no server "{name}".{hint}', case.where)
        history_file = case.code.path.with_suffix(".meta.yaml")
        if form.history:
            self.files.add(history_file)
        tools = [*builtins, *scenario.tools]
        rules = Rules(
            history=_read_history(form.history, history_file, case.where) if form.history else (),
            end_marker=_DONE,
            end_tools=frozenset(tool.name for tool in tools if tool.is_end_turn),
            user_replies=form.max_user_sim_turns if form.user_context else None,
            agent_messages=form.max_agent_sim_turns,
            relays={t.name: t.direct_response for t in tools if t.direct_response is not None},
            graded_at_limits=True,
        )
        specs = [ToolSpec(tool.name, tool.description, tool.input_schema) for tool in builtins]
        return TaskSetup(form.scenario, configs, scenario.tools, specs, rules)

    def _fixtures(self, test_file: Path, scenario: ScenarioForm) -> Json:
        folders = [f for f in reversed(test_file.parents) if f.is_relative_to(self._checkout.tests)]
        paths = [path for folder in folders if (path := folder / "conftest.yaml").is_file()]
        forms = [*(self._read(FixturesForm, path) for path in paths), scenario]
        return {name: each.model_dump() for form in forms for name, each in form.fixtures.items()}


def _merge(scenario: Any, test: Any) -> Any:
    """Mappings merge, lists are joined, and otherwise the test's value wins."""
    if isinstance(scenario, dict) and isinstance(test, dict):
        return scenario | {key: _merge(scenario.get(key), value) for key, value in test.items()}
    return scenario + test if isinstance(scenario, list) and isinstance(test, list) else test


def _solution(setup: TaskSetup, case: DatasetCase) -> Script | None:
    """The golden calls, where the task has them."""
    golden = [config[_GOLDEN] for config in setup.configs.values() if config.get(_GOLDEN)]
    if not golden:
        return None
    forms = [as_form(GoldenForm, each, case.code.path, case.line, _GOLDEN) for each in golden]
    calls = (call for form in forms for call in form.tool_interactions if call.tool)
    return (*(ToolCall(call.tool, call.parameters) for call in calls), _DONE)


@cache
def _user_prompt() -> str:
    return files(__package__).joinpath("user.txt").read_text(encoding="utf-8")


def _fingerprint(name: str, root: Path, paths: Iterable[Path], servers: str) -> Fingerprint:
    """`files.fingerprint` would parse megabytes of tests again, to look for imports."""
    hashes = {"servers/": servers} | {
        os.path.relpath(path, root): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(paths)
        if path.is_file()
    }
    whole = stable_hash(hashes)
    return Fingerprint(name, whole, hashes, git_commit(root))


def _read_history(reference: str, path: Path, where: str) -> tuple[Step, ...]:
    """The messages that `history: "key:start:end"` puts before a test's query."""
    if reference.count(":") != 2:
        raise InputError(f'history: write "key:start:end", not "{reference}".', where)
    key, start, end = reference.split(":")
    try:
        histories = load_yaml(path)["$history"]
        if key not in histories:
            raise InputError(f'{path.name} has no "{key}".{did_you_mean(key, histories)}', where)
        messages = histories[key]
        start = start or "0"
        first = int(start) if start.isdecimal() else _message_index(start, messages, where)
        last = _message_index(end, messages, where) if end else None
        return _history_steps(messages[first:last])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"`$history.{key}` must be a list of messages, each with `T` and its fields: {error!r}",
            str(path),
        ) from None


def _message_index(message_id: str, messages: Sequence[dict[str, Any]], where: str) -> int:
    ids = [str(message.get("message_id", "")) for message in messages]
    if message_id not in ids:
        hint = did_you_mean(message_id, filter(None, ids))
        raise InputError(f'history: no message has the id "{message_id}".{hint}', where)
    return ids.index(message_id)


def _history_steps(messages: Sequence[dict[str, Any]]) -> tuple[Step, ...]:
    steps = []
    errored: set[str] = set()
    for message in messages:
        metadata = message.get("metadata") or {}
        if message["T"] == "ToolResponse":
            failed = message["id"] in errored
            step = Step("tool", message["content"], [], message["name"], message["id"], failed)
        elif message["T"] != "Text":
            calls = message.get("tool_calls", [message])
            errored = {call["id"] for call in calls if (call.get("metadata") or {}).get("error")}
            step = Step(
                "assistant", "", [ToolCall(c["name"], c["arguments"], c["id"]) for c in calls]
            )
        elif metadata.get("tag") == "think":
            continue
        else:
            step = Step(message["role"], message["content"])
        steps.append(step)
    return tuple(steps)
