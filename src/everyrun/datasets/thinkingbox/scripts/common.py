"""What ThinkingBox's tests import from `thinkingbox.common`, so that they run without it."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any


@dataclass
class Text:
    role: str
    content: str
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = ""


@dataclass
class ParallelToolCall:
    tool_calls: list[ToolCall]


@dataclass
class ToolResponse:
    name: str
    content: str
    id: str = ""


@dataclass
class ToolCallResponse:
    tool_call: ToolCall
    tool_response: ToolResponse


class TestContext:
    """A trial as a test sees it. `steps` are everyrun's, and the agent's own begin at `first`."""

    def __init__(
        self,
        steps: Sequence[dict[str, Any]],
        first: int,
        end_tools: Sequence[str],
        effects: dict[str, Any],
        init_result: dict[str, Any],
        session_id: str,
    ) -> None:
        self.effects, self.init_result, self.session_id = effects, init_result, session_id
        self.metadata: dict[str, Any] = {}
        self.messages: list[Text | ParallelToolCall | ToolResponse] = []
        self.tool_calls: list[ToolCallResponse] = []
        self.tool_direct_responses: list[str] = []
        self.response = ""
        waiting: list[ToolCall] = []
        for index, step in enumerate(steps):
            if step["role"] == "tool":
                self._add_response(step, waiting)
            elif (calls := self._add_message(step)) and index >= first:
                waiting = list(calls)
                # Of a batch that is not run, only the call that ended the conversation counts.
                ending = (call for call in calls if call.name in end_tools)
                self.tool_calls += [
                    ToolCallResponse(c, ToolResponse(c.name, "", c.id)) for c in ending
                ]

    def _add_response(self, step: dict[str, Any], waiting: list[ToolCall]) -> None:
        self.messages.append(response := ToolResponse(step["name"], step["text"], step["call_id"]))
        if call := next((call for call in waiting if call.id == response.id), None):
            waiting.remove(call)
            self.tool_calls.append(ToolCallResponse(call, response))

    def _add_message(self, step: dict[str, Any]) -> list[ToolCall]:
        role, text = step["role"], step["text"]
        if text:
            self.messages.append(Text(role, text, {"tag": "direct" if step["direct"] else "text"}))
        if calls := [ToolCall(**call) for call in step["calls"]]:
            self.messages.append(ParallelToolCall(calls))
        if step["direct"]:
            self.tool_direct_responses.append(text)
        elif text and role == "assistant":
            self.response = text
        return calls

    def _said(self) -> list[Text]:
        return [m for m in self.messages if isinstance(m, Text) and m.role != "system"]

    def query(self) -> str:
        return next(message.content for message in self._said() if message.role == "user")

    def transcript(self, limit: int = 0) -> str:
        return "\n".join(f"{message.role}: {message.content}" for message in self._said()[-limit:])


class Judge:
    """`ask` takes the material and a question about it, and gives the judge's yes or no."""

    def __init__(self, ask: Callable[[str, str], bool]) -> None:
        self._ask = ask

    def yesno(self, question: str) -> bool:
        return self._ask("", question)

    def text_yesno(self, text: str, question: str) -> bool:
        return self._ask(_tagged("text", text), question)

    def compare_yesno(self, first: str, second: str, question: str) -> bool:
        return self._ask(f"{_tagged('first', first)}\n{_tagged('second', second)}", question)

    def evaluate_bool(self, system: str, user: str) -> bool:
        return self._ask(_tagged("text", user), system)

    def no_repeat(self, first: str, second_list: Sequence[str]) -> bool:
        question = "Does the first text repeat information that the second text gives?"
        return not any(self.compare_yesno(first, second, question) for second in second_list)


def _tagged(tag: str, text: object) -> str:
    return f"<{tag}>\n{html.escape(str(text), quote=False)}\n</{tag}>"


@dataclass
class RubricConfig:
    criterion: str
    weight: float = 1.0
    is_penalty: bool = False
    penalty_type: str = "deduction"


class RubricJudge:
    Config = RubricConfig

    def __init__(self, judge: Judge, x: TestContext, max_workers: int = 1) -> None:
        self._judge, self._x = judge, x

    def evaluate(
        self,
        response: str,
        rubrics: Sequence[RubricConfig],
        global_threshold: float = 0.7,
        throw_on_failure: bool = False,
    ) -> SimpleNamespace:
        """The weight earned less deductions, as a share of all there is to earn, less penalties."""
        earned, factor = 0.0, 1.0
        for rubric in rubrics:
            if not self._judge.text_yesno(response, f"Is this true of it? {rubric.criterion}"):
                continue
            if rubric.is_penalty and rubric.penalty_type == "multiplicative":
                factor *= 1 - rubric.weight
            else:
                earned += -rubric.weight if rubric.is_penalty else rubric.weight
        possible = sum(rubric.weight for rubric in rubrics if not rubric.is_penalty)
        reward = min(max(earned / possible, 0.0), 1.0) * factor if possible else 0.0
        self._x.metadata["rubric_reward"] = reward

        def assert_passed() -> float:
            if reward < global_threshold:
                raise AssertionError(f"the reward {reward:.2f} is below {global_threshold:.2f}")
            return reward

        if throw_on_failure:
            assert_passed()
        return SimpleNamespace(
            reward=reward, passed=reward >= global_threshold, assert_passed=assert_passed
        )
