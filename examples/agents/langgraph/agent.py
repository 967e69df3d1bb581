"""A LangGraph agent. Its MCP adapter needs mcp<2, so it has its own environment: use --python."""

import os
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])  # Reads OPENAI_BASE_URL and OPENAI_API_KEY.


@asynccontextmanager
async def agent(conversation):
    server = {"transport": "streamable_http", "url": conversation.mcp_url}
    tools = await MultiServerMCPClient({"suite": server}).get_tools()
    graph = create_agent(
        model, tools, system_prompt=conversation.instructions, checkpointer=InMemorySaver()
    )

    async def turn(conversation):
        counter = UsageMetadataCallbackHandler()
        config = {"configurable": {"thread_id": conversation.trial_id}, "callbacks": [counter]}
        state = await graph.ainvoke({"messages": conversation.messages[-1:]}, config)
        conversation.record(state["messages"], counter.usage_metadata)
        return state["messages"][-1].text

    yield turn
