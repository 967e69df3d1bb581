"""An OpenAI Agents SDK agent. It is entered once for each trial; `turn` answers each message."""

import os
from contextlib import asynccontextmanager

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

MODEL = os.environ["OPENAI_MODEL"]  # The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY.

set_tracing_disabled(True)  # Otherwise every trial is uploaded to OpenAI's dashboard.


@asynccontextmanager
async def agent(conversation):
    # By default the SDK gives a tool 5 s, which many trials at once can exceed.
    tools = MCPServerStreamableHttp(
        {"url": conversation.mcp_url}, client_session_timeout_seconds=60
    )
    assistant = Agent(
        name="Assistant", model=MODEL, instructions=conversation.instructions, mcp_servers=[tools]
    )
    history = []

    async def turn(conversation):
        result = await Runner.run(assistant, [*history, conversation.messages[-1]])
        history[:] = result.to_input_list()
        conversation.record(history, result.context_wrapper.usage, model=MODEL)
        return result.final_output

    async with tools:
        yield turn
