"""A script in a model's place, so that the example runs with no key. It is not a model."""

import json
import re


def complete(messages):
    """The next assistant message, by the policy's rules."""
    request, *answers = (m["content"].lower() for m in messages if m["role"] == "user")
    results = [json.loads(m["content"]) for m in messages if m["role"] == "tool"]
    if not results:
        return _call("get_order", order_id=int(re.search(r"order (\d+)", request)[1]))
    if "error" in results[-1]:
        return _say(f"I am sorry, that did not work. {results[-1]['error']}")
    if "refunded" in results[-1]:
        return _say(f"I have refunded {results[-1]['refunded']}.")

    order = results[0]
    item = next(item for item in order["items"] if item["name"].lower() in request)
    if order["days_since_delivery"] > 30:
        return _say("I am sorry: refunds end 30 days after delivery.")
    if float(item["price"]) > 500 and not any("yes" in answer for answer in answers):
        return _say(f"The refund would be {item['price']}. Shall I go ahead?")
    return _call("refund_item", item_id=item["id"])


def _say(text):
    return {"role": "assistant", "content": text}


def _call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": name, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
