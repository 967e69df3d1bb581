"""The CPU that the gateway adds to a model call, from the request to the stored trial.

    python benchmarks/gateway.py [TRIALS]

An agent with its own tools makes 20 calls a trial to a scripted model in another process. The
figure is this process's CPU with `--gateway`, less its CPU without, for one call. A request has a
system prompt of 4 kB and 15 tools, and grows by a call and a result of 500 bytes each time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

CALLS = 20
CHUNKS = 40
SUITE = """
name: gateway
backend: {type: sqlite, setup: [schema.sql]}
tasks:
  - {id: look, request: Look it up., expect: {changes: []}}
"""
USAGE = {"prompt_tokens": 2000, "completion_tokens": CHUNKS}


def tool_call(number: int) -> dict:
    function = {"name": "look", "arguments": json.dumps({"id": number})}
    return {"index": 0, "id": f"call_{number}", "type": "function", "function": function}


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = {"tool_calls": [tool_call(len(request["messages"]))]}
        end = {"finish_reason": "tool_calls"}
        if request["stream"]:
            choices = [*[{"delta": {"content": "word "}}] * CHUNKS, {"delta": call, **end}]
            events = [*({"choices": [each]} for each in choices), {"choices": [], "usage": USAGE}]
            body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        else:
            message = {"role": "assistant", "content": "word " * CHUNKS, **call}
            body = json.dumps({"choices": [{"message": message, **end}], "usage": USAGE})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request["stream"] else "text/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments: object) -> None:
        pass


def serve_model() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


def make_calls(base_url: str, stream: bool) -> None:
    url = urlsplit(base_url)
    connection = HTTPConnection(url.netloc)
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    functions = [
        {"name": f"t{n}", "description": "x" * 200, "parameters": schema} for n in range(15)
    ]
    messages = [{"role": "system", "content": "Be right. " * 400}]
    messages.append({"role": "user", "content": "Look it up."})
    request = {"model": "gpt-4o-mini", "messages": messages, "stream": stream}
    request["tools"] = [{"type": "function", "function": each} for each in functions]
    for _ in range(CALLS):
        connection.request("POST", f"{url.path}/chat/completions", json.dumps(request).encode())
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            response.read()
        call = tool_call(len(messages))
        messages.append({"role": "assistant", "content": "word " * CHUNKS, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "row, " * 100})
    connection.close()


def cpu_seconds(folder: Path, how: str, trials: int, gateway: bool) -> float:
    import everyrun

    def agent(conversation: everyrun.Conversation) -> None:
        url = conversation.model_url if gateway else os.environ["OPENAI_BASE_URL"]
        make_calls(url, how == "streamed")

    began = time.process_time()
    result = everyrun.run(
        folder, agent=agent, gateway=gateway, trials=trials, store=folder / "runs"
    )
    spent = time.process_time() - began
    for trial in result.trials():
        assert (trial.outcome, len(trial.model_calls)) == ("passed", CALLS * gateway), trial.problem
    return spent


def main(trials: int) -> None:
    serving = subprocess.Popen([sys.executable, __file__, "model"], stdout=subprocess.PIPE)
    with serving as model, tempfile.TemporaryDirectory() as name, chdir(name):
        try:
            os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            os.environ["OPENAI_API_KEY"] = "scripted"
            folder = Path(name)
            (folder / "suite.yaml").write_text(SUITE)
            (folder / "schema.sql").write_text("CREATE TABLE rows (id INTEGER PRIMARY KEY);")
            cpu_seconds(folder, "whole", 1, gateway=True)  # The imports.
            for how in ("whole", "streamed"):
                through, direct = (cpu_seconds(folder, how, trials, on) for on in (True, False))
                print(f"{how}: {(through - direct) / (trials * CALLS) * 1000:.2f} ms of CPU a call")
        finally:
            model.terminate()


if __name__ == "__main__":
    if sys.argv[1:] == ["model"]:
        serve_model()
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 40)
