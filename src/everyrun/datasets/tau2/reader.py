"""Turns a checkout's tasks, or those that a results file embeds, into a suite."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import ClassVar

from everyrun.datasets.tau2.checkout import (
    BANKING,
    DOMAINS,
    OFFLINE_RETRIEVALS,
    Json,
    Settings,
    describe,
    digest,
    find_root,
    fingerprint_of,
)
from everyrun.datasets.tau2.environment import DomainEnvironment, DomainTask
from everyrun.datasets.tau2.graders import (
    JudgedOutcomes,
    NormalEnding,
    ReferenceCalls,
    RewardedState,
    ToldPhrases,
)
from everyrun.datasets.tau2.results import EmbeddedRun, read_embedded
from everyrun.datasets.tau2.rules import StepRules
from everyrun.environ import given_variables, original_environment
from everyrun.messages.reader import read_messages
from everyrun.records import (
    Grader,
    InputError,
    Script,
    Step,
    Task,
    ToolCall,
    ToolSpec,
    UserBrief,
    did_you_mean,
)
from everyrun.suites import Suite

_NAME = "tau2"
_EXAMPLE_DOMAIN = "mock"
_YOUR_TURN = "Please do your part now."


@dataclass(frozen=True, slots=True)
class _DomainSuite(Suite):
    """A suite whose tasks start from their own `initial_state`."""

    domain_tasks: Mapping[str, DomainTask] = field(default_factory=dict)

    fixes: ClassVar[Mapping[str, str]] = {
        "solution_fails": "Correct the task's `actions`, or the criterion that they fail.",
        "unstable": "Have the tool fix its clock and its ids.",
        "noop_passes": "If no change is right, add `communicate_info`, or put ACTION or "
        "NL_ASSERTION in the task's `reward_basis`.",
        "recital_passes": "Put something that no row holds in `communicate_info`.",
        "mutant_survives": "If only one value is right, add an assertion to `env_assertions`.",
        "errored": "An assertion must return False on a wrong state, and a tool must not hang.",
    }

    def digest(self, task: Task) -> str:
        start = self.domain_tasks[task.id].form.get("initial_state")
        return digest([Suite.digest(self, task), start])[:16]


def read_checkout(path: Path, python: str) -> Suite:
    """The suite for a checkout, or for one domain's folder in it."""
    root = find_root(path)
    assert root
    folders = sorted(each.name for each in (root / DOMAINS).glob("*") if each.is_dir())
    domains = [name for name in folders if name != _EXAMPLE_DOMAIN] if path == root else [path.name]
    variables = {**original_environment(), **given_variables()}
    retrieval = variables.get("TAU2_RETRIEVAL") or OFFLINE_RETRIEVALS[0]
    if retrieval not in OFFLINE_RETRIEVALS:
        hint = did_you_mean(retrieval, OFFLINE_RETRIEVALS)
        raise InputError(
            f'"{retrieval}" is no retrieval that runs offline.{hint}', "TAU2_RETRIEVAL"
        )
    if (solo := variables.get("TAU2_SOLO") or "0") not in ("0", "1"):
        raise InputError(f'write 1 or 0, not "{solo}".', "TAU2_SOLO")
    split = variables.get("TAU2_SPLIT") or "base"
    settings = Settings(str(root), domains, solo == "1", retrieval, split)
    return _SuiteReader(python, settings).suite(path, is_whole=path == root)


def read_for_replay(path: Path, python: str, results: Path) -> Suite:
    """The suite of the tasks that the results embed. For another tool's log, the checkout's own."""
    if (run := read_embedded(results)) is None:
        return read_checkout(path, python)
    retrieval = run.retrieval if run.retrieval in OFFLINE_RETRIEVALS else OFFLINE_RETRIEVALS[0]
    settings = Settings(str(find_root(path)), [run.domain], run.solo, retrieval, tasks=run.tasks)
    return _SuiteReader(python, settings, run).suite(path, is_whole=False)


class _SuiteReader:
    """Makes tasks of what tau2-bench says about itself."""

    def __init__(self, python: str, settings: Settings, run: EmbeddedRun | None = None) -> None:
        self._python, self._settings, self._run = python, settings, run
        self._found = describe(python, settings)

    def suite(self, path: Path, *, is_whole: bool) -> Suite:
        """In a suite of the whole checkout, an id starts with its domain."""
        tasks, by_id, unread = [], {}, []
        for domain, found in self._found["domains"].items():
            if not found["tasks"]:
                unread.append(f'The tasks of "{domain}" cannot be read: {found.get("problem")}')
            tools, user_tools = _specs(found, "tools"), _specs(found, "user_tools")
            for entry in found["tasks"]:
                id = f"{domain}/" * is_whole + entry["task"]["id"]
                own = [spec for spec in user_tools if spec.name in entry.get("user_tools", ())]
                problem = _problem(domain, found, entry["task"])
                warning = self._retrieval_warning() if domain == BANKING else None
                by_id[id] = DomainTask(domain, entry["task"], tools, own, problem, warning)
                tasks.append(self._task(id, by_id[id], entry))
        if unread and not tasks:
            raise InputError("\n".join(unread), self._settings.root)
        built = [name for name, found in self._found["domains"].items() if "problem" not in found]
        served = replace(self._settings, domains=built, tasks=None)
        environment = DomainEnvironment(self._python, served, by_id)
        environment.warnings += [f"{problem}. They are left out." for problem in unread]
        name = _NAME if is_whole else f"{_NAME}-{self._settings.domains[0]}"
        described = name, str(path), tasks, environment, *fingerprint_of(name, self._settings)
        return _DomainSuite(*described, domain_tasks=by_id, folder=Path(self._settings.root))

    @property
    def _lacks_recorded_tools(self) -> bool:
        run = self._run
        return bool(run and run.domain == BANKING and run.retrieval != self._settings.retrieval)

    def _retrieval_warning(self) -> str:
        ours = f"Banking used the offline retrieval {self._settings.retrieval}"
        if self._run and self._lacks_recorded_tools:
            recorded = self._run.retrieval or "retrieval"
            return f"{ours}, not the recorded {recorded}. Searches differ, and change no state."
        return f"{ours}. tau2-bench's default adds embeddings and a shell, which can move a score."

    def _task(self, id: str, task: DomainTask, entry: Json) -> Task:
        history = read_messages(_history(task.form), "")
        request = history.pop().text if history and history[-1].role == "user" else ""
        user = None
        if self._settings.solo:
            request = task.form.get("ticket") or "Solve the ticket."
        else:
            history = history or [Step("assistant", self._found["greeting"])] * (not request)
            stops = tuple(self._found["user_stops"])
            user = UserBrief(entry.get("user_system", ""), prompt="$goal", stop=stops)
        rules = self._rules(tuple(history))
        solution, user_solution = _solution(task, rules)
        return Task(
            id=id,
            request=request,
            policy=entry.get("system", ""),
            user=user,
            user_tools=tuple(spec.name for spec in task.user_tools),
            solution=solution,
            user_solution=((),) * (not request) + user_solution if user_solution else (),
            graders=(NormalEnding(rules), *self._graders(task)),
            rules=rules,
            tags=(task.domain,),
        )

    def _rules(self, history: tuple[Step, ...]) -> StepRules:
        rules = StepRules(
            history=history,
            max_steps=self._found["max_steps"],
            max_errors=self._found["max_errors"],
        )
        if self._settings.solo:
            tool, token = self._found["agent_stop"]
            rules = replace(rules, end_tools=frozenset([tool]), end_marker=token)
        if run := self._run:
            steps = run.max_steps or rules.max_steps
            errors = None if self._lacks_recorded_tools else run.max_errors
            rules = replace(rules, max_steps=steps, max_errors=errors, user_call_steps=0)
        return rules

    def _graders(self, task: DomainTask) -> Iterator[Grader]:
        criteria, basis = task.criteria, task.basis
        actions, assertions = criteria.get("actions"), criteria.get("env_assertions")
        if {"DB", "ENV_ASSERTION"}.intersection(basis):
            yield RewardedState(digest([actions, assertions, basis]))
        if "ACTION" in basis and actions:
            yield ReferenceCalls(digest(actions))
        if "COMMUNICATE" in basis and criteria["communicate_info"]:
            yield ToldPhrases(tuple(criteria["communicate_info"]))
        if "NL_ASSERTION" in basis and criteria["nl_assertions"]:
            recorded = self._run.answers.get(task.form["id"], ()) if self._run else None
            yield JudgedOutcomes(tuple(criteria["nl_assertions"]), recorded)


def _specs(domain: Json, side: str) -> list[ToolSpec]:
    return [ToolSpec(t["name"], t["description"], t["parameters"]) for t in domain.get(side, ())]


def _history(form: Json) -> list[Json]:
    return (form.get("initial_state") or {}).get("message_history") or []


def _problem(domain: str, found: Json, form: Json) -> str | None:
    if cause := found.get("problem"):
        fix = " Install rank-bm25 in --python's environment." if "rank_bm25" in cause else ""
        return f'the domain "{domain}" cannot be built: {cause.rstrip(".")}.{fix}'
    if any(last["role"] == "tool" or last.get("tool_calls") for last in _history(form)[-1:]):
        return "its `message_history` ends within a turn. End it with the agent's or user's words."
    return None


def _solution(
    task: DomainTask, rules: StepRules
) -> tuple[Script, tuple[tuple[ToolCall, ...], ...]]:
    """The reference calls as the agent's script, and as the user's calls in each of its turns."""
    script: list[ToolCall | str] = []
    users = []
    actions = task.criteria.get("actions") or []
    for side, own in groupby(actions, key=lambda action: action["requestor"]):
        calls = tuple(ToolCall(action["name"], action["arguments"]) for action in own)
        if side == "user" and not rules.end_tools:
            script.append(_YOUR_TURN)
            users.append(calls)
        else:
            script += calls
    words = [*(task.criteria.get("communicate_info") or ()), rules.end_marker or "That is all."]
    return (*script, " ".join(words)), tuple(users)
