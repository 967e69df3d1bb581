"""No harness: the calls, the tools and the check, with nothing validated, recorded or stored."""

import asyncio
import json
from pathlib import Path

import aiohttp
import workload
from measure import allow_open_files

TOOLS = {
    "get_account": {"account": "integer"},
    "transfer": {"source": "integer", "target": "integer", "cents": "integer"},
    "add_note": {"account": "integer", "text": "string"},
}
SPECS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": getattr(workload, name).__doc__,
            "parameters": {
                "type": "object",
                "properties": {each: {"type": kind} for each, kind in parameters.items()},
                "required": list(parameters),
            },
        },
    }
    for name, parameters in TOOLS.items()
]


async def play(http: aiohttp.ClientSession, template: Path, job: workload.Job) -> bool:
    messages = [
        {"role": "system", "content": workload.POLICY},
        {"role": "user", "content": job.request},
    ]
    request = {"model": "scripted", "messages": messages, "tools": SPECS}
    with workload.fresh_copy(template) as db:
        while True:
            async with http.post("chat/completions", json=request) as response:
                message = (await response.json())["choices"][0]["message"]
            messages.append(message)
            if not message.get("tool_calls"):
                return workload.state_is_right(db, job)
            for call in message["tool_calls"]:
                tool = getattr(workload, call["function"]["name"])
                with db:
                    result = tool(db, **json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def main() -> None:
    given = workload.arguments()
    template = workload.build_template(Path.cwd())
    pending = iter(workload.jobs(given.tasks) * given.trials)

    async def take_jobs() -> int:
        return sum([await play(http, template, job) for job in pending])

    allow_open_files(None)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"{given.url}/", connector=connector) as http:
        print(sum(await asyncio.gather(*(take_jobs() for _ in range(given.at_once)))))


if __name__ == "__main__":
    asyncio.run(main())
