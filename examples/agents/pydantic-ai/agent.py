"""A Pydantic AI agent. It is entered once for each trial, and `turn` answers each message."""

import os
from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel

model = OpenAIChatModel(os.environ["OPENAI_MODEL"])  # Reads OPENAI_BASE_URL and OPENAI_API_KEY.


@asynccontextmanager
async def agent(conversation):
    # A refused call is shown to the model, and does not use up the agent's retries.
    tools = MCPToolset(conversation.mcp_url, tool_error_behavior="failed")
    assistant = Agent(model, instructions=conversation.instructions, toolsets=[tools])
    history = []

    async def turn(conversation):
        result = await assistant.run(conversation.messages[-1]["content"], message_history=history)
        history.extend(result.new_messages())
        conversation.record(history, result.usage, model=model.model_name)
        return result.output

    async with tools:
        yield turn
