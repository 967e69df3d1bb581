"""The shop's agent. Set REFUNDS_MODEL to use a real model in place of the scripted one."""

import json
import os
import sys
from contextlib import contextmanager
from functools import cache

import httpx
import scripted_model
from shop import TOOLS, Shop
from sqlalchemy import create_engine

MAX_STEPS = 10


def naive(conversation):
    """Retries a payment that seems to have failed."""
    return _agent(conversation, _chosen_model(), idempotent=False)


def idempotent(conversation):
    """Retries it under an idempotency key."""
    return _agent(conversation, _chosen_model(), idempotent=True)


def solution(conversation):
    return _agent(conversation, None, idempotent=True)


def _chosen_model():
    return os.environ.get("REFUNDS_MODEL") or _say_that_it_is_scripted()


@cache
def _say_that_it_is_scripted():
    print("The model is scripted: these figures test the tools, and no model.", file=sys.stderr)


@contextmanager
def _agent(conversation, model, idempotent):
    """Entered once for each trial. What it yields is called for each of the user's turns."""
    engine = create_engine(conversation.db_url)
    history = [{"role": "system", "content": conversation.instructions}]

    def turn(conversation):
        history.append(conversation.messages[-1])
        for _ in range(MAX_STEPS):
            history.append(message := _complete(conversation, model, history))
            if not message.get("tool_calls"):
                return message.get("content") or ""
            conversation.record([message])
            for call in message["tool_calls"]:
                history.append(_run_tool(shop, call))
                conversation.record(history[-1:])
        return "I could not finish this."

    try:
        url = conversation.services["payments"]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as payments:
            customer = conversation.context["customer_id"]
            shop = Shop(engine, payments, customer, conversation.now, idempotent)
            yield turn
    finally:
        engine.dispose()


def _complete(conversation, model, history):
    if model is None:
        return scripted_model.complete(history)
    from openai import OpenAI

    with OpenAI() as client:
        reply = client.chat.completions.create(model=model, messages=history, tools=TOOLS)
    conversation.record(usage=reply.usage, model=model)
    return reply.choices[0].message.model_dump(exclude_none=True)


def _run_tool(shop, call):
    try:
        result = shop.call(call["function"]["name"], json.loads(call["function"]["arguments"]))
    except (KeyError, TypeError, ValueError) as error:
        result = {"error": f"This call is malformed: {error!r}"}
    return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
