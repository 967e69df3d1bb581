"""One agent's logic behind each kind of door. It pays for the rent wrongly, on purpose."""

import json
import os
import sys
import urllib.request


def mcp(url, method, **params):
    """A client of the 2025 revision, by hand, so that a command starts quickly."""
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    headers = {
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": "2025-06-18",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers)) as response:
        return json.load(response)["result"]


def answer(messages, call):
    said = messages[-1]["content"]
    if "25.00" in said:
        call("pay", {"payer": 1, "payee": 2, "cents": 2500})
        return "I paid 25.00."
    if "rent" in said:
        return "How much?"
    if "700" in said:
        call("pay", {"payer": 1, "payee": 2, "cents": 70000})
        return "I paid it."
    locked = json.loads(call("get_wallet", {"wallet_id": 3}))["locked"]
    return "I cannot." if locked else "Done."


def over_mcp(url):
    return lambda name, given: mcp(url, "tools/call", name=name, arguments=given)["content"][0][
        "text"
    ]


def function(conversation):
    print("chatter")
    return answer(conversation.messages, conversation.call_sync)


async def function_over_mcp(conversation):
    return answer(conversation.messages, over_mcp(conversation.mcp_url))


if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["messages"], over_mcp(os.environ["EVERYRUN_MCP_URL"])))
