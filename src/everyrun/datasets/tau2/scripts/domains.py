"""Builds tau2-bench's environments, and asks its own classes for the prompts, tools and tasks."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from tau2 import config
from tau2.agent.llm_agent import LLMAgent, LLMSoloAgent
from tau2.data_model.tasks import Task
from tau2.orchestrator.orchestrator import DEFAULT_FIRST_AGENT_MESSAGE
from tau2.registry import registry
from tau2.user.user_simulator import OUT_OF_SCOPE, STOP, TRANSFER, UserSimulator

Json = dict[str, Any]

_BANKING = "banking_knowledge"
_NO_MODEL = "none"


def build(domain: str, settings: Json, task: Task | None = None) -> Any:
    """A domain's environment, before any task's start state."""
    options = {"solo_mode": settings["solo"]}
    if domain == _BANKING:
        options |= {"retrieval_variant": settings["retrieval"], "task": task}
    return registry.get_env_constructor(domain)(**options)


def fit_to_task(environment: Any, task: Task) -> None:
    """Banking logs the lookups that a task's reference makes, as its runner arranges."""
    if environment.get_domain_name() == _BANKING:
        calls = task.evaluation_criteria and task.evaluation_criteria.actions
        logged = (call for call in calls or () if call.name == "call_discoverable_agent_tool")
        names = {call.arguments.get("agent_tool_name") for call in logged}
        environment.tools.set_read_log_allowlist(names - {None})


def describe(settings: Json) -> Json:
    """All that a suite is made from. A domain that cannot be built has a `problem`."""
    return {
        "greeting": DEFAULT_FIRST_AGENT_MESSAGE.content,
        "user_stops": [STOP, TRANSFER, OUT_OF_SCOPE],
        "agent_stop": [LLMSoloAgent.STOP_FUNCTION_NAME, LLMSoloAgent.STOP_TOKEN],
        "max_steps": config.DEFAULT_MAX_STEPS,
        "max_errors": config.DEFAULT_MAX_ERRORS,
        "domains": {name: _domain(name, settings) for name in settings["domains"]},
    }


def _domain(name: str, settings: Json) -> Json:
    tasks: list[Task] = []
    try:
        if name not in registry.get_domains():
            raise LookupError(f"its domains are {', '.join(registry.get_domains())}")
        if settings["tasks"] is None:
            tasks = registry.get_tasks_loader(name)(task_split_name=settings["split"])
        else:
            tasks = list(map(Task.model_validate, settings["tasks"]))
        return _playable(name, tasks, settings)
    except Exception as error:
        listed = [{"task": task.model_dump(mode="json")} for task in tasks]
        return {"tasks": listed, "problem": f"{type(error).__name__}: {error}"}


def _playable(name: str, tasks: list[Task], settings: Json) -> Json:
    environment = build(name, settings)
    tools = environment.get_tools()
    user_tools = environment.get_user_tools() if environment.user_tools else []
    offered = tools

    @cache
    def users_own(names: tuple[str, ...] | None) -> list[Any]:
        known = {tool.name for tool in user_tools}
        if names is None:
            return user_tools
        return [tool for tool in user_tools if tool.name in names and known.issuperset(names)]

    described = []
    for task in tasks:
        by_task = name == _BANKING and settings["retrieval"] == "golden_retrieval"
        policy = (build(name, settings, task) if by_task else environment).get_policy()
        entry = {"task": task.model_dump(mode="json")}
        if not settings["solo"]:
            own = users_own(None if task.user_tools is None else tuple(task.user_tools))
            user = UserSimulator(_NO_MODEL, str(task.user_scenario), own or None)
            entry["system"] = LLMAgent(tools, policy, _NO_MODEL).system_prompt
            entry |= {"user_system": user.system_prompt, "user_tools": [t.name for t in own]}
        elif LLMSoloAgent.check_valid_task(task):
            agent = LLMSoloAgent([*tools, *user_tools], policy, task, _NO_MODEL)
            entry["system"], offered = agent.system_prompt, agent.tools
        else:
            continue
        described.append(entry)
    return {"tasks": described, "tools": _schemas(offered), "user_tools": _schemas(user_tools)}


def _schemas(tools: Iterable[Any]) -> list[Json]:
    return [tool.openai_schema["function"] for tool in tools]
