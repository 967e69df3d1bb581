"""A bicycle rental in tau2-bench's shape, with as much of that package's interface as we use.

The tests make it each module of a checkout's `tau2` package.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace as Plain

from dotenv import load_dotenv
from pydantic import BaseModel

load_dotenv()

DEFAULT_MAX_STEPS, DEFAULT_MAX_ERRORS = 60, 3
DEFAULT_FIRST_AGENT_MESSAGE = Plain(content="Rentals here.")
STOP, TRANSFER, OUT_OF_SCOPE = "###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###"
ToolCall = ToolMessage = AssistantMessage = UserMessage = Plain


class Action(BaseModel):
    name: str
    arguments: dict = {}
    requestor: str = "assistant"
    compare_args: list | None = None


class Assertion(BaseModel):
    func_name: str


class Criteria(BaseModel):
    actions: list[Action] = []
    env_assertions: list[Assertion] = []
    communicate_info: list = []
    nl_assertions: list = []
    reward_basis: list = ["DB", "COMMUNICATE"]


class Start(BaseModel):
    initialization_data: dict | None = None
    initialization_actions: None = None
    message_history: None = None


class Task(BaseModel):
    id: str
    user_scenario: str = "You want a bike."
    ticket: str = "A bike is wanted."
    user_tools: list | None = None
    initial_state: Start | None = None
    evaluation_criteria: Criteria


class Shop(BaseModel):
    bikes: dict = {id: {"bike_id": id, "rental": {"days": 0}} for id in ("B1", "B2")}


class Lock(BaseModel):
    released: bool = False
    open: bool = False


class Pocket(BaseModel):
    lock: Lock = Lock()


def tool(name):
    schema = {"name": name, "description": name, "parameters": {"type": "object"}}
    return Plain(name=name, openai_schema={"function": schema})


class Rentals:
    def __init__(self, solo_mode):
        self.tools, self.user_tools, self.solo = Plain(db=Shop()), Plain(db=Pocket()), solo_mode

    def get_domain_name(self):
        return "bikes"

    def get_policy(self):
        return "Rent bikes for $5."

    def get_tools(self):
        return [tool("rent"), tool("variables")]

    def get_user_tools(self):
        return [tool("open_lock")]

    def set_solo_mode(self, solo):
        self.solo = solo

    def _is_mutating_tool(self, name):
        return name != "variables"

    def make_tool_call(self, name, requestor, **arguments):
        lock = self.user_tools.db.lock
        if name == "open_lock" and (requestor == "user" or self.solo):
            lock.open = lock.released
            return "open" if lock.open else "stuck"
        if name == "rent" and requestor == "assistant":
            self.tools.db.bikes[arguments["bike"]]["rental"]["days"] += arguments["days"]
            return "rented"
        if name == "variables":
            return " ".join(os.environ)
        raise ValueError(f"no {name} here")

    def sync_tools(self):
        self.user_tools.db.lock.released = self.tools.db.bikes["B1"]["rental"]["days"] > 0

    def get_response(self, call):
        try:
            text = self.make_tool_call(call.name, call.requestor, **call.arguments)
        except Exception as error:
            return Plain(content=f"Error: {error}", error=True)
        self.sync_tools()
        return Plain(content=text, error=False)

    def set_state(self, data, actions, messages):
        self.tools.db.bikes |= data or {}
        for call in calls_in(messages):
            self.get_response(call)

    def get_db_hash(self):
        return self.tools.db.model_dump_json()

    def get_user_db_hash(self):
        return str(self.user_tools.db.lock.open)


def calls_in(messages):
    return [call for message in messages for call in getattr(message, "tool_calls", ())]


def load_tasks(task_split_name):
    file = Path(os.environ["TAU2_DATA_DIR"], "tau2", "domains", "bikes", "tasks.json")
    return list(map(Task.model_validate, json.loads(file.read_text())))


registry = Plain(
    get_domains=lambda: ["bikes"],
    get_env_constructor=lambda name: Rentals,
    get_tasks_loader=lambda name: load_tasks,
)


class LLMAgent:
    def __init__(self, tools, policy, model):
        self.system_prompt = f"Policy: {policy}"


class LLMSoloAgent:
    STOP_FUNCTION_NAME, STOP_TOKEN = "done", STOP
    check_valid_task = bool

    def __init__(self, tools, policy, task, model):
        self.system_prompt, self.tools = f"Ticket: {task.ticket}", [*tools, tool("done")]


class UserSimulator:
    def __init__(self, model, scenario, tools):
        self.system_prompt = f"Scenario: {scenario} It costs $5."


class EnvironmentEvaluator:
    @staticmethod
    def calculate_reward(build, task, messages, strict_replay):
        played, solved, criteria = build(), build(), task.evaluation_criteria
        played.set_state((task.initial_state or Start()).initialization_data, None, messages)
        hashes = [(each.get_db_hash(), each.get_user_db_hash()) for each in (played, solved)]
        is_open = played.user_tools.db.lock.open
        checks = [Plain(env_assertion=each, met=is_open) for each in criteria.env_assertions]
        is_right = hashes[0] == hashes[1] if "DB" in criteria.reward_basis else is_open
        return Plain(reward=float(is_right), env_assertions=checks)


class ActionEvaluator:
    @staticmethod
    def calculate_reward(task, messages):
        made, wanted = {call.name for call in calls_in(messages)}, task.evaluation_criteria.actions
        return Plain(action_checks=[Plain(action=a, action_match=a.name in made) for a in wanted])


class CommunicateEvaluator:
    @staticmethod
    def calculate_reward(task, messages):
        said = " ".join(getattr(message, "content", "") for message in messages)
        wanted = task.evaluation_criteria.communicate_info
        return Plain(communicate_checks=[Plain(info=each, met=each in said) for each in wanted])


def generate(**_):
    raise AssertionError("its own judge was called")


class NLAssertionsEvaluator:
    @staticmethod
    def calculate_reward(task, messages):
        asked = Plain(content=f"{task.evaluation_criteria.nl_assertions} of {messages}")
        answers = json.loads(generate(messages=[asked]).content)
        return Plain(nl_assertions=[Plain(nl_assertion=q, met=met) for q, met in answers.items()])
