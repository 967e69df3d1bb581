"""The shop's support agent, on the OpenAI SDK. It knows nothing of everyrun."""

import inspect
import json
import os

from django.core.exceptions import ObjectDoesNotExist
from openai import OpenAI

from shop.tools import TOOLS

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_STEPS = 10
PROMPT = """\
You are the support agent of a kitchen shop. Look an order up before you act on it.
Refund only the units that arrived broken, and tell the customer the amount.
An order can be cancelled only while its status is "placed". Ask the customer to confirm first.
"""


class SupportChat:
    """One customer's conversation."""

    def __init__(self, customer_id):
        self.customer_id = customer_id
        self.client = OpenAI()
        self.history = [{"role": "system", "content": PROMPT}]

    def answer(self, text):
        """Call tools until the model has a reply to the customer's message."""
        self.history.append({"role": "user", "content": text})
        tools = [describe(tool) for tool in TOOLS.values()]
        for _ in range(MAX_STEPS):
            reply = self.client.chat.completions.create(
                model=MODEL, messages=self.history, tools=tools
            )
            message = reply.choices[0].message
            self.history.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content or ""
            for call in message.tool_calls:
                result = json.dumps(self.run_tool(call.function), default=str)
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return "I could not finish this."

    def run_tool(self, call):
        try:
            return TOOLS[call.name](self.customer_id, **json.loads(call.arguments))
        except (KeyError, ObjectDoesNotExist, TypeError, ValueError) as error:
            return {"error": str(error)}


def describe(tool):
    """A tool as the model sees it. Every argument is an integer, and the customer is not one."""
    _, *names = inspect.signature(tool).parameters
    properties = {name: {"type": "integer"} for name in names}
    parameters = {"type": "object", "properties": properties, "required": names}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}
