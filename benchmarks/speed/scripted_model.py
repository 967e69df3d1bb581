"""A Chat Completions server on 127.0.0.1 that works each task from a script, and counts its calls.

    python scripted_model.py SCRIPT SECONDS

It prints its port, and ends when its standard input does.
"""

import asyncio
import re
import socket
import sys

import orjson
from aiohttp import web
from measure import allow_open_files
from workload import Job


def calls(script: str, job: Job) -> list[tuple[str, dict]]:
    """`right` solves the task, `wrong` moves a cent too many, and `talk` only replies."""
    if script == "talk":
        return []
    cents = job.cents + (script == "wrong")
    return [
        ("get_account", {"account": job.source}),
        ("get_account", {"account": job.target}),
        ("transfer", {"source": job.source, "target": job.target, "cents": cents}),
        ("add_note", {"account": job.source, "text": "moved"}),
        ("get_account", {"account": job.source}),
    ]


class Model:
    def __init__(self, script: str, seconds: float) -> None:
        self.script, self.seconds = script, seconds
        self.in_flight = 0
        self.counts = {"requests": 0, "finished": 0, "most_in_flight": 0}

    async def complete(self, request: web.Request) -> web.Response:
        message = self.next_message(orjson.loads(await request.read())["messages"])
        self.in_flight += 1
        self.counts["requests"] += 1
        self.counts["most_in_flight"] = max(self.counts["most_in_flight"], self.in_flight)
        await asyncio.sleep(self.seconds)
        self.in_flight -= 1
        finish = "tool_calls" if "tool_calls" in message else "stop"
        body = {
            "id": f"reply-{self.counts['requests']}",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220},
        }
        return web.Response(body=orjson.dumps(body), content_type="application/json")

    def next_message(self, messages: list[dict]) -> dict:
        asked = next(str(each["content"]) for each in messages if each["role"] == "user")
        plan = calls(self.script, Job(*map(int, re.findall(r"\d+", asked))))
        results = [str(each["content"]) for each in messages if each["role"] == "tool"]
        if len(results) >= len(plan):
            self.counts["finished"] += all("ok: " in result for result in results)
            return {"role": "assistant", "content": "The money has been moved."}
        name, arguments = plan[len(results)]
        function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
        call = {"id": f"call_{len(results)}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    async def report(self, request: web.Request) -> web.Response:
        return web.json_response(self.counts)


async def serve(model: Model) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", model.complete)
    app.router.add_get("/counts", model.report)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=4096).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    allow_open_files(None)
    asyncio.run(serve(Model(sys.argv[1], float(sys.argv[2]))))
