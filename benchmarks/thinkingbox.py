"""What a ThinkingBox-Bench trial costs in everyrun and in `tb infer`. Linux only.

    python benchmarks/thinkingbox.py CHECKOUT PYTHON [--tb PATH/bin/tb] [--only cpu|memory|cold]

PYTHON has the dataset's servers installed, and `tb` is ThinkingBox's own command. The model is a
script in this process, which answers at once with the task's golden calls. Its CPU is not counted,
and nor is that of the search server, which both sides share.
"""

import argparse
import asyncio
import ctypes
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from everyrun import load_suite
from everyrun.datasets.thinkingbox.environment import search_available
from everyrun.datasets.thinkingbox.servers import COLD_SERVERS

PR_SET_CHILD_SUBREAPER = 36
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


class Model(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, tasks):
        super().__init__(("127.0.0.1", 0), Completion)
        self.scripts = {task.request.strip(): task.solution[:-1] for task in tasks}
        self.before_last_reply = lambda: None
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, messages):
        request = next(each["content"] for each in messages if each["role"] == "user")
        if (script := self.scripts.get(request.strip())) is None:
            return {"content": "Yes"}  # As the judge.
        if (made := sum(each["role"] == "tool" for each in messages)) == len(script):
            self.before_last_reply()
            return {"content": "All done. <DONE>"}
        function = {"name": script[made].name, "arguments": json.dumps(script[made].arguments)}
        call = {"id": f"call_{made}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}


class Completion(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **self.server.reply(request["messages"])}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        body = json.dumps({"model": "scripted", "choices": choices, "usage": USAGE}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def sample(tasks, each):
    """So many tasks from each domain, evenly spaced, of those whose request is their own."""
    requests = [task.request.strip() for task in tasks]
    domains = defaultdict(list)
    for task in tasks:
        if requests.count(task.request.strip()) == 1:
            domains[Path(task.where).parent].append(task)
    return [
        own[(2 * i + 1) * len(own) // (2 * each)] for own in domains.values() for i in range(each)
    ]


def cpu_of(work, *arguments):
    """User and system seconds of every process that the work starts, orphans included."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    work(*arguments)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def megabytes_below(pid):
    """The proportional set size of all descendants, which counts a shared page once."""
    total = 0.0
    for child in children(pid):
        with suppress(ProcessLookupError, FileNotFoundError):  # It has ended.
            rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
            total += int(rollup.partition("Pss:")[2].split()[0]) * 1024 / 1e6
        total += megabytes_below(child)
    return total


def children(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(ProcessLookupError, FileNotFoundError):
            yield from listing.read_text().split()


@contextmanager
def search_held():
    with asyncio.Runner() as runner:
        held = search_available([])
        runner.run(held.__aenter__())
        try:
            yield
        finally:
            runner.run(held.__aexit__(None, None, None))


class Bench:
    def __init__(self, options, folder):
        self.checkout, self.python = options.checkout.resolve(), options.python
        self.tb, self.folder = options.tb, folder
        self.tasks = sample(load_suite(self.checkout, python=self.python).tasks, options.each)
        self.model = Model(self.tasks)

    def everyrun(self, *arguments, env=None):
        argv = [sys.executable, "-m", "everyrun", *arguments, "--store", self.folder / "store"]
        env = os.environ | (env or {})
        done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def play(self, trials, jobs=4, env=None):
        tasks = [f"--task={task.id}" for task in self.tasks]
        model = f"compat/scripted@{self.model.url}"
        options = ["--python", self.python, "--model", model, "-n", trials, "-j", jobs, "--json"]
        return json.loads(self.everyrun("run", self.checkout, *tasks, *options, env=env))["trials"]

    def ours(self, trials):
        assert self.play(trials)["passed"] == trials * len(self.tasks)

    def theirs(self, trials):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        model = {"type": "aoai", "deployment": "scripted"}
        model["endpoint_url"] = f"{self.model.url}/chat/completions"
        config = {
            "mcp_proxy": {"endpoint_url": f"http://127.0.0.1:{port}", "timeout": 600},
            "orchestrator": {"type": "thinkingbox", "agent_model": model},
            "judge_model": model,
            "user_model": model,
        }
        paths = [self.folder / name for name in ("config.yaml", "list.yaml", f"{trials}.jsonl")]
        paths[0].write_text(json.dumps(config))
        paths[1].write_text(json.dumps([task.id for task in self.tasks]))
        infer = ["infer", "-c", paths[0], "--test-list", paths[1], "-o", paths[2], "-a", "think"]
        infer += ["-d", self.checkout / "dataset", "-r", str(trials), "-b", "4"]
        with self.proxy(port):
            done = subprocess.run([self.tb, *infer], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        results = [json.loads(line)["test_result"] for line in paths[2].read_text().splitlines()]
        assert sum(bool(each and each["result"]) for each in results) == trials * len(self.tasks)

    @contextmanager
    def proxy(self, port):
        servers = self.checkout / "servers" / "servers.yaml"
        argv = [self.tb, "mcp-start", "--port", str(port), "--servers", servers]
        env = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
        quiet = subprocess.DEVNULL
        with subprocess.Popen(argv, env=env, stdout=quiet, stderr=quiet) as proxy:
            try:
                while proxy.poll() is None and not listens(port):
                    time.sleep(0.5)
                yield
            finally:
                proxy.terminate()

    def cpu(self):
        """Two runs of each, so that what a trial costs is told from what starting costs."""
        each = {}
        for name, work, many in [("everyrun", self.ours, 20), ("tb infer", self.theirs, 2)]:
            if name == "everyrun" or self.tb:
                one, all_ = cpu_of(work, 1), cpu_of(work, many)
                each[name] = (all_ - one) / ((many - 1) * len(self.tasks))
                start = one - each[name] * len(self.tasks)
                print(f"{name}: {each[name]:.3f} s of CPU a trial, and {start:.1f} s to start")
        if self.tb:
            print(f"a trial costs 1/{each['tb infer'] / each['everyrun']:.1f} of tb infer's CPU")

    def memory(self):
        """Each trial is held before its last reply, until as many as run at once are there."""
        sizes, many = {}, 4 * len(self.tasks)
        for jobs, trials in ((1, 1), (many, 4)):

            def measure(jobs=jobs):
                if jobs not in sizes:
                    sizes[jobs] = megabytes_below(os.getpid())

            self.model.before_last_reply = threading.Barrier(jobs, measure).wait
            self.play(trials, jobs)
        self.model.before_last_reply = lambda: None
        each = (sizes[many] - sizes[1]) / (many - 1)
        print(f"{each:.1f} MB a concurrent trial: {sizes[1]:.0f} at 1, {sizes[many]:.0f} at {many}")

    def cold(self):
        """In every other task the script stops halfway, so that there are failures to compare."""
        for request in list(self.model.scripts)[::2]:
            script = self.model.scripts[request]
            self.model.scripts[request] = script[: len(script) // 2]
        results = []
        for cold in "01":
            counts = self.play(1, env={COLD_SERVERS: cold})
            trials = map(
                json.loads, self.everyrun("export", "latest", "--format=jsonl").splitlines()
            )
            results.append({t["task"]: (t["outcome"], t["problem"], t["changes"]) for t in trials})
        same = sum(results[0][task] == results[1][task] for task in results[0])
        print(
            f"warm and cold give the same verdict and rows in {same} of {len(self.tasks)} tasks "
            f"({counts['passed']} pass, {counts['failed']} fail)"
        )


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("python")
    parser.add_argument("--tb")
    parser.add_argument("--each", type=int, default=2, help="tasks from each domain")
    parser.add_argument("--only", choices=["cpu", "memory", "cold"])
    options = parser.parse_args()
    with search_held(), tempfile.TemporaryDirectory() as folder:
        # Only now, or the search server, which other runs may share, would become our child.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        bench = Bench(options, Path(folder))
        print(f"{len(bench.tasks)} tasks, scripted model")
        for part in [options.only] if options.only else ["cpu", "memory", "cold"]:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
