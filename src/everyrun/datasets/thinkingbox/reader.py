"""Turns the tests that a path stands for into a suite."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

from everyrun.datasets.thinkingbox.cases import Case
from everyrun.datasets.thinkingbox.checkout import Checkout, find_checkout
from everyrun.datasets.thinkingbox.environment import DatasetEnvironment
from everyrun.datasets.thinkingbox.forms import (
    AgentForm,
    FixturesForm,
    GoldenForm,
    Json,
    ScenarioForm,
    ServersForm,
    as_form,
    read_form,
)
from everyrun.datasets.thinkingbox.graders import JudgedTest, PythonTest
from everyrun.datasets.thinkingbox.history import history_file, read_history
from everyrun.datasets.thinkingbox.runner import Runner
from everyrun.datasets.thinkingbox.servers import packages, tool_server
from everyrun.datasets.thinkingbox.session import World
from everyrun.files import git_commit
from everyrun.records import (
    Fingerprint,
    InputError,
    Rules,
    Script,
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
DONE = "<DONE>"
_GOLDEN = "golden_test_case"
_CHECKS = (_GOLDEN, "rubrics", "rubrics_yesno")


@dataclass(frozen=True, slots=True)
class _Dataset(Suite):
    worlds: Mapping[str, World] = field(default_factory=dict)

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
        world = self.worlds[task.id]
        start = {
            server: {key: value for key, value in config.items() if key not in _CHECKS}
            for server, config in world.configs.items()
        }
        given = Suite.digest(self, task), start, [step.body for step in world.rules.history]
        return hashlib.sha256(ascii(given).encode()).hexdigest()[:16]


def read_dataset(path: Path, python: str) -> Suite:
    """`path` is the checkout, a test list in it, or a test file or folder."""
    checkout = find_checkout(path)
    assert checkout
    selection = checkout.selection(path)
    reader = _Reader(checkout, _interpreter(python))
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
    return _Dataset(*described, worlds=reader.worlds, folder=checkout.root)


class _Reader:
    def __init__(self, checkout: Checkout, python: str) -> None:
        self.files: set[Path] = set()
        self.worlds: dict[str, World] = {}
        self._checkout = checkout
        self._forms: dict[Path, Any] = {}
        self._agent = self._read(AgentForm, checkout.agent_file())
        self._servers = self._read(ServersForm, checkout.servers_file()).servers
        self._runner = Runner(python, checkout.root, ())

    def task(self, case: Case) -> Task | None:
        """None if it is to be skipped."""
        form = case.form
        scenario = self._read(ScenarioForm, self._checkout.scenario_file(form.scenario, case.where))
        if "skip" in (tags := (*scenario.tags, *form.tags)):
            return None
        if case.uid in self.worlds:
            raise InputError(f'another file of this name also has "{case.uid}".', case.where)
        self.files.add(case.code.path)
        self.worlds[case.uid] = world = self._world(case, scenario)
        test = case.code, self._fixtures(case.code.path, scenario), self._runner
        bot = "\n".join(filter(None, [scenario.bot_instructions, form.bot_instructions]))
        return Task(
            id=case.uid,
            request=form.query,
            policy="\n\n".join(filter(None, [self._agent.system_instructions, bot])),
            user=UserBrief(form.user_context, prompt=_user_prompt()) if form.user_context else None,
            solution=_solution(world, case),
            graders=(PythonTest(*test), *([JudgedTest(*test)] if case.code.may_ask_judge else [])),
            rules=world.rules,
            default_judge=True,
            tags=tuple(dict.fromkeys(tags)),
            where=case.where,
        )

    def environment(self) -> DatasetEnvironment:
        """Of the servers that the tasks read so far use."""
        used = {name: self._servers[name] for w in self.worlds.values() for name in w.configs}
        root, where = self._checkout.root, self._checkout.servers_file()
        servers = {
            name: tool_server(form, root, self._runner.python, f"{where}: {name}")
            for name, form in used.items()
        }
        self._runner.packages = packages(used)
        searching = any("TYPESENSE_API_KEY" in form.env for form in used.values()) or any(
            config.get("sources") for w in self.worlds.values() for config in w.configs.values()
        )
        return DatasetEnvironment(self.worlds, servers, searching, self._runner)

    def _read(self, form: type[M], path: Path) -> M:
        if path not in self._forms:
            self.files.add(path)
            self._forms[path] = read_form(form, path)
        known: M = self._forms[path]
        return known

    def _world(self, case: Case, scenario: ScenarioForm) -> World:
        form, builtins = case.form, self._agent.builtin_tools
        configs = merge(scenario.world_state, form.init)
        for name in configs:
            if name not in self._servers:
                hint = did_you_mean(name, self._servers)
                raise InputError(f'servers.yaml has no server "{name}".{hint}', case.where)
        if form.history:
            self.files.add(history_file(case.code.path))
        tools = [*builtins, *scenario.tools]
        rules = Rules(
            history=read_history(form.history, case.code.path, case.where) if form.history else (),
            end_marker=DONE,
            end_tools=frozenset(tool.name for tool in tools if tool.is_end_turn),
            user_replies=form.max_user_sim_turns if form.user_context else None,
            agent_messages=form.max_agent_sim_turns,
            relays={t.name: t.direct_response for t in tools if t.direct_response is not None},
            graded_at_limits=True,
        )
        specs = [ToolSpec(tool.name, tool.description, tool.input_schema) for tool in builtins]
        return World(form.scenario, configs, scenario.tools, specs, rules)

    def _fixtures(self, test_file: Path, scenario: ScenarioForm) -> Json:
        folders = [f for f in reversed(test_file.parents) if f.is_relative_to(self._checkout.tests)]
        paths = [path for folder in folders if (path := folder / "conftest.yaml").is_file()]
        forms = [*(self._read(FixturesForm, path) for path in paths), scenario]
        return {name: each.model_dump() for form in forms for name, each in form.fixtures.items()}


def merge(scenario: Any, test: Any) -> Any:
    """Mappings merge, lists are joined, and otherwise the test's value wins."""
    if isinstance(scenario, dict) and isinstance(test, dict):
        return scenario | {key: merge(scenario.get(key), value) for key, value in test.items()}
    return scenario + test if isinstance(scenario, list) and isinstance(test, list) else test


def _solution(world: World, case: Case) -> Script | None:
    """The golden calls, where the task has them."""
    golden = [config[_GOLDEN] for config in world.configs.values() if config.get(_GOLDEN)]
    if not golden:
        return None
    forms = [as_form(GoldenForm, each, case.code.path, case.line, _GOLDEN) for each in golden]
    calls = (call for form in forms for call in form.tool_interactions if call.tool)
    return (*(ToolCall(call.tool, call.parameters) for call in calls), DONE)


def _interpreter(python: str) -> str:
    """Absolute, as it is run from the checkout; not resolved, or it would leave its environment."""
    return os.path.abspath(shutil.which(python) or python)  # noqa: PTH100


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
    whole = hashlib.sha256(ascii(hashes).encode()).hexdigest()
    return Fingerprint(name, whole, hashes, git_commit(root))
