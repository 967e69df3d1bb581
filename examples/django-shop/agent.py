"""Connects the shop's agent to everyrun."""

from contextlib import contextmanager

import django

django.setup()

from shop.support import SupportChat  # noqa: E402


@contextmanager
def agent(conversation):
    chat = SupportChat(conversation.context["customer_id"])
    yield lambda conversation: chat.answer(conversation.messages[-1]["content"])
