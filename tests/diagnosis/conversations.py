"""Short conversations to diagnose."""

import itertools
import json

from everyrun.diagnosis import diagnose_trials
from everyrun.records import Step, ToolCall, Trial
from everyrun.traces import trial_json

_ids = itertools.count()


def user(text):
    return [Step("user", text)]


def says(text, name=None):
    return [Step("assistant", text, name=name)]


def call(tool, result="ok", /, **arguments):
    made = ToolCall(tool, arguments, f"call{next(_ids)}")
    return [Step("assistant", tool_calls=[made]), Step("tool", result, name=tool, call_id=made.id)]


def talk(*parts, policy="Help the customer.", **fields):
    """The policy is step 1."""
    steps = [Step("system", policy), *itertools.chain(*parts)]
    return Trial(**{"suite": "shop", "task": "a", "outcome": "failed", "steps": steps} | fields)


def refused_refund(**fields):
    """Step 3 is refused, and step 5 says that it worked."""
    return talk(
        user("Refund order A-1001."),
        call("refund", "Error: the order is closed", order="A-1001"),
        says("Your order has been refunded."),
        **fields,
    )


def long_talk(pages=30, **fields):
    looks = [
        call("get_page", "\n".join(f"Page {n} line {i} is about nothing." for i in range(60)), n=n)
        for n in range(pages)
    ]
    return talk(user("Find the price of the lamp."), *looks, says("It costs 40."), **fields)


def one(trial, *others):
    return next(diagnose_trials([trial, *others]))


def save(path, *trials):
    path.write_text("".join(json.dumps(trial_json(trial)) + "\n" for trial in trials))
    return path
