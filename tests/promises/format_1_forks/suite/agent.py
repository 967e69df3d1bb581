import json
from urllib.request import Request, urlopen


def agent(conversation):
    while True:
        body = {"model": "any", "messages": conversation.messages, "tools": conversation.tools}
        url = f"{conversation.model_url}/chat/completions"
        request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as reply:
            message = json.load(reply)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            conversation.call_sync(call["function"]["name"], call["function"]["arguments"])
