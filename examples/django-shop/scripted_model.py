"""A script in a model's place, so that the example runs with no key. It is not a model.

`python scripted_model.py PORT` serves two of them over Chat Completions. `careful` follows the
prompt, and `careless` refunds an order's first line, whichever one was broken. Both
repeat a call that fails.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def next_message(model, messages):
    request, *answers = (m["content"].lower() for m in messages if m["role"] == "user")
    results = [m["content"] for m in messages if m["role"] == "tool"]
    order_id = int(re.search(r"order (\d+)", request)[1])

    def call(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        tool_call = {"id": f"call_{len(results)}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [tool_call]}

    order = next((json.loads(result) for result in results if '"lines"' in result), None)
    if order is None:
        return call("get_order", order_id=order_id)
    if "cancel" in request:
        if order["status"] != "placed":
            return {"content": f"I cannot cancel it, since it is {order['status']}."}
        if not answers:
            return {"content": f"Shall I cancel order {order_id}?"}
        if '"cancelled"' in results[-1]:
            return {"content": "I have cancelled it."}
        return call("cancel_order", order_id=order_id)
    if '"refunded"' in results[-1]:
        return {"content": f"I have refunded {json.loads(results[-1])['refunded']}."}
    broken = next(line for line in order["lines"] if line["name"].lower() in request)
    line = order["lines"][0] if model == "careless" else broken
    return call("refund_line", line_id=line["id"], quantity=1)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "tools" not in request:
            self.send_error(400, explain="This plays only the agent. Add --user-model script.")
            return
        message = {"role": "assistant", **next_message(request["model"], request["messages"])}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "message": message, "finish_reason": finish}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": request["model"], "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
