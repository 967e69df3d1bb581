"""Serves environments and evaluators. Each connection is a forked process, so it starts fresh.

A connection calls `open`, and then either plays a trial by `call`, or calls one of `reference`,
`evaluate` and `judge`, which use up its environment.
"""

import gc
import signal
import socketserver
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from tau2.data_model.message import AssistantMessage, ToolCall, ToolMessage, UserMessage
from tau2.data_model.tasks import Task
from tau2.evaluator import evaluator_nl_assertions as questions
from tau2.evaluator.evaluator_action import ActionEvaluator
from tau2.evaluator.evaluator_communicate import CommunicateEvaluator
from tau2.evaluator.evaluator_env import EnvironmentEvaluator

from everyrun.datasets.tau2.scripts.domains import Json, build, fit_to_task
from everyrun.datasets.tau2.scripts.tables import Tables, changes_between, key_columns, read_tables
from everyrun.processes.protocol import BlockingChannel, parent_socket

_METHODS = ("open", "call", "rows", "reference", "evaluate", "judge")
_LONGEST_SECONDS = 10**6


class _Template(NamedTuple):
    """A domain as every connection inherits it."""

    environment: Any
    tables: Tables
    keys: dict[str, str]


class _TaskProcess(socketserver.BaseRequestHandler):
    """One task's environment, in a process of its own."""

    server: "_DomainServer"

    def handle(self) -> None:
        gc.disable()
        channel = BlockingChannel(self.request, default=str)
        with suppress(ConnectionError):
            while True:
                channel.answer_next({name: getattr(self, name) for name in _METHODS})

    def open(self, domain: str, task: Json) -> None:
        self._environment, self._tables, self._keys = self.server.templates[domain]
        self._task = Task.model_validate(task)
        self._start = self._task.initial_state
        self._history = (self._start and self._start.message_history) or []
        self._is_started = False
        fit_to_task(self._environment, self._task)

    def call(self, side: str, name: str, arguments: Json, seconds: float) -> list[Any]:
        """The result, whether it is an error, and what it changed."""
        environment = self._started()
        call = ToolCall(id="", name=name, arguments=arguments, requestor=side)
        signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_SECONDS))  # This kills.
        try:
            result = environment.get_response(call)
            environment.sync_tools()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        # Its evaluator too takes a tool's word for it that it only reads.
        changes = self._changes() if environment._is_mutating_tool(name) else []
        return [result.content, result.error, changes]

    def rows(self, table: str, where: Json, limit: int | None) -> list[Json]:
        self._started()
        rows = ({self._keys[table]: key} | row for key, row in self._tables[table].items())
        return [row for row in rows if all(row.get(c) == v for c, v in where.items())][:limit]

    def reference(self, is_hashed: bool) -> Json:
        """What the task's reference calls change. Calls that raise are passed over.

        The state that is hashed is the evaluator's, which never syncs the two sides.
        """
        environment = self._started()
        environment.set_solo_mode(False)
        for action in self._task.evaluation_criteria.actions or ():
            with suppress(Exception):
                environment.make_tool_call(action.name, action.requestor, **action.arguments)
                if not is_hashed:
                    environment.sync_tools()
        hashes = [environment.get_db_hash(), environment.get_user_db_hash()] if is_hashed else None
        return {"changes": self._changes(), "hashes": hashes}

    def evaluate(self, calls: list[list[Any]], said: list[str], hashes: list[str] | None) -> Json:
        """What the evaluators make of a trial. `hashes` are from `reference`, if they count."""
        messages = [*self._history, *_call_messages(calls)]
        messages += [AssistantMessage(role="assistant", content=text) for text in said]
        agents, users = hashes or (None, None)
        solved = SimpleNamespace(
            set_state=_nothing,
            make_tool_call=_nothing,
            get_db_hash=lambda: agents,
            get_user_db_hash=lambda: users,
        )
        environments = iter([self._environment, solved])
        state = EnvironmentEvaluator.calculate_reward(
            lambda **_: next(environments), self._task, messages, strict_replay=False
        )
        made = ActionEvaluator.calculate_reward(self._task, messages).action_checks
        told = CommunicateEvaluator.calculate_reward(self._task, messages).communicate_checks
        return {
            "state_passes": state.reward == 1,
            "unmet": [c.env_assertion.func_name for c in state.env_assertions or () if not c.met],
            "not_called": [c.action.model_dump() for c in made or () if not c.action_match],
            "unsaid": [c.info for c in told or () if not c.met],
        }

    def judge(self, conversation: list[list[str | None]], reply: str) -> Json:
        """The judge's prompt, and what the evaluator reads in this reply to it."""
        prompt: list[str] = []

        def generate(messages: list[Any], **_: Any) -> SimpleNamespace:
            prompt.extend(message.content for message in messages)
            return SimpleNamespace(content=reply)

        questions.generate = generate
        messages = [SimpleNamespace(role=role, content=text) for role, text in conversation]
        found = questions.NLAssertionsEvaluator.calculate_reward(self._task, messages)
        answers = [[each.nl_assertion, each.met] for each in found.nl_assertions]
        return {"prompt": "\n\n".join(prompt), "answers": answers}

    def _started(self) -> Any:
        """The environment, which is put in the task's start state the first time."""
        if not self._is_started:
            self._is_started, start = True, self._start
            data, actions = (
                start and start.initialization_data,
                start and start.initialization_actions,
            )
            self._environment.set_state(data, actions, self._history)
            if data or actions or self._history:
                self._tables = read_tables(self._environment)
        return self._environment

    def _changes(self) -> list[list[Any]]:
        before, self._tables = self._tables, read_tables(self._environment)
        return list(changes_between(before, self._tables, self._keys))


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _call_messages(calls: list[list[Any]]) -> Iterator[Any]:
    for number, (side, name, arguments) in enumerate(calls):
        call = ToolCall(id=str(number), name=name, arguments=arguments, requestor=side)
        yield (UserMessage if side == "user" else AssistantMessage)(role=side, tool_calls=[call])
        yield ToolMessage(id=call.id, role="tool", content="", requestor=side)


class _DomainServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    """Holds each domain's template."""

    max_children = 10**6
    request_queue_size = 4096
    templates: dict[str, _Template]


def serve(settings: Json, address: str) -> None:
    """Build the domains, answer the parent's call of `tables`, and serve until it kills us."""
    if logging := sys.modules.get("loguru"):
        logging.logger.remove()
    server = _DomainServer(address, _TaskProcess)
    server.templates = {}
    for domain in settings["domains"]:
        tables = read_tables(environment := build(domain, settings))
        server.templates[domain] = _Template(environment, tables, key_columns(tables))
    described = {
        domain: {
            name: [keys[name], *{column: None for row in rows.values() for column in row}]
            for name, rows in tables.items()
        }
        for domain, (_, tables, keys) in server.templates.items()
    }
    gc.freeze()
    BlockingChannel(parent_socket()).answer_next({"tables": lambda: described})
    server.serve_forever()
