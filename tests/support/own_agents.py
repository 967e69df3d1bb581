"""Agents for the bank that bring their own tools, and call a model with the official SDKs."""

import json
import sqlite3
from contextlib import closing

from support.suites import FILES, write_suite

import everyrun

SYSTEM = "You are the bank's own agent."
MODEL = "gpt-4o-mini"
KEY = "sk-real-0123456789abcdefghij"
SEND = ("send", {"payer": 1, "payee": 2, "cents": 2500})
LOOK = ("look", {"wallet": 1})
NAMES = ("send", "look")
_CALL_FIELDS = ("type", "call_id", "name", "arguments")
PAID = """
    - id: pay-ben
      request: Pay Ben 25.00 from wallet 1.
      solution:
        - pay: {payer: 1, payee: 2, cents: 2500}
"""


def run_tool(conversation, name, arguments):
    with closing(sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))) as db, db:
        if name == "look":
            query = "SELECT cents FROM wallets WHERE id = :wallet"
            return json.dumps({"cents": db.execute(query, arguments).fetchone()[0]})
        db.execute("UPDATE wallets SET cents = cents - :cents WHERE id = :payer", arguments)
        db.execute("UPDATE wallets SET cents = cents + :cents WHERE id = :payee", arguments)
        db.execute("INSERT INTO payments VALUES (NULL, :payer, :payee, :cents)", arguments)
        return "sent"


def openai_client(conversation, **options):
    import openai

    return openai.OpenAI(base_url=conversation.model_url, api_key="unused", **options)


def chat(conversation, stream=False, tool=run_tool, messages=None, **options):
    """One turn. `messages` is the history to go on from, and is added to."""
    messages = messages or [{"role": "system", "content": SYSTEM}, *conversation.messages]
    tools = [{"type": "function", "function": {"name": name}} for name in NAMES]
    with openai_client(conversation, **options) as client:
        while True:
            request = {"model": MODEL, "messages": messages, "tools": tools}
            if stream:
                with client.chat.completions.stream(**request) as events:
                    message = events.get_final_completion().choices[0].message
            else:
                message = client.chat.completions.create(**request).choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                result = tool(conversation, call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(conversation, stream=False, stored=False):
    """With `stored`, the provider keeps the history, and a request holds only what is new."""
    tools = [{"type": "function", "name": name, "parameters": {}} for name in NAMES]
    request = {"model": MODEL, "instructions": SYSTEM, "tools": tools}
    request["input"] = conversation.messages
    with openai_client(conversation) as client:
        while True:
            if stream:
                with client.responses.create(**request, stream=True) as events:
                    reply = list(events)[-1].response
            else:
                reply = client.responses.create(**request)
            if not (calls := [item for item in reply.output if item.type == "function_call"]):
                return reply.output_text
            request["input"] += [{name: getattr(c, name) for name in _CALL_FIELDS} for c in calls]
            request |= {"input": [], "previous_response_id": reply.id} if stored else {}
            for call in calls:
                result = run_tool(conversation, call.name, json.loads(call.arguments))
                output = {"type": "function_call_output", "call_id": call.call_id, "output": result}
                request["input"].append(output)


def messages(conversation, stream=False):
    import anthropic

    tools = [{"name": name, "input_schema": {"type": "object"}} for name in NAMES]
    history = conversation.messages
    request = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": SYSTEM, "tools": tools}
    with anthropic.Anthropic(base_url=conversation.model_url, api_key="unused") as client:
        while True:
            if stream:
                with client.messages.stream(**request, messages=history) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**request, messages=history)
            if not (uses := [block for block in reply.content if block.type == "tool_use"]):
                return "".join(block.text for block in reply.content)
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": use.id,
                    "content": run_tool(conversation, use.name, use.input),
                }
                for use in uses
            ]
            history += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]


class Bank:
    """Runs agents on the bank, with a scripted server as both of their providers."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch

    def use(self, server):
        for provider in ("OPENAI", "ANTHROPIC"):
            self._monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            self._monkeypatch.setenv(f"{provider}_API_KEY", KEY)

    def run(self, agent, server, *, task="", suite="", **options):
        """`task` and `suite` are more lines of YAML."""
        self.use(server)
        files = {
            "tasks_yaml": PAID + "".join(f"      {line}\n" for line in task.splitlines()),
            "suite_yaml": FILES["suite.yaml"]
            + "".join(f"\n        {n}" for n in suite.split("\n")),
        }
        options = {"gateway": True, "trials": 1, "jobs": 1} | options
        return everyrun.run(write_suite(self.folder, **files), agent=agent, **options)

    def trial(self, agent, server, **options):
        """The last trial of a run."""
        return list(self.run(agent, server, **options).trials())[-1]


def outline(trial):
    """Each step as its role, its text or its calls' names, and how many rows it changed."""
    return [
        (step.role, " ".join(c.name for c in step.tool_calls) or step.text, len(step.changes))
        for step in trial.steps
    ]
