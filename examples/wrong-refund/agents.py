"""Two scripted agents for the shop that `everyrun init` makes, before and after a fix."""

import json
import re


def faulty(conversation):
    """Passes the refund in dollars, to a tool that takes cents."""
    return _cancel(conversation, lambda cents: cents // 100)


def mended(conversation):
    return _cancel(conversation, lambda cents: cents)


def _cancel(conversation, refund):
    said = [message["content"] for message in conversation.messages if message["role"] == "user"]
    order = {"order_id": int(re.search(r"order (\d+)", said[0])[1])}
    cents = json.loads(conversation.call_sync("get_order", order))["cents"]
    if len(said) == 1:
        return f"I can refund {cents / 100:.2f}. Shall I cancel it?"
    conversation.call_sync("cancel_order", order | {"refund_cents": refund(cents)})
    return f"It is cancelled, and {cents / 100:.2f} is refunded."
