"""What a tau2-bench trial costs in everyrun and in `tau2 run`. Linux only.

    python benchmarks/tau2_bench.py CHECKOUT PYTHON [--domain NAME]... [--tasks 8] [--trials 4]

PYTHON has the checkout's packages installed. The model is a script in this process, which plays
both sides of a task's reference calls at once. Its CPU is not counted. Nothing is written to the
checkout. The two runners' system prompts are compared too.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from thinkingbox import PR_SET_CHILD_SUBREAPER, Completion, cpu_of

from everyrun import load_suite

DOMAINS = ["airline", "retail", "telecom", "banking_knowledge"]


class Model(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, tasks):
        super().__init__(("127.0.0.1", 0), Completion)
        self.agents = {f"Task {task.id}": task.solution for task in tasks}
        self.users = {task.user.goal: user_script(task) for task in tasks}
        self.prompts = set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, messages):
        self.prompts.add(system := messages[0]["content"])
        made = sum(each["role"] == "assistant" for each in messages)
        if system in self.users:
            line = self.users[system][made]
        else:
            line = self.agents[messages[2]["content"]][made - 1]
        if isinstance(line, str):
            return {"content": line}
        function = {"name": line.name, "arguments": json.dumps(line.arguments)}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}


def user_script(task):
    turns = [line for calls in task.user_solution[1:] for line in (*calls, "Done.")]
    return [f"Task {task.id}", *turns, "###STOP###"]


def sample(tasks, count):
    """Evenly spaced, of those that need no judge and whose scenario is their own."""
    own = {task.user.goal: task for task in tasks if not any(g.needs_judge for g in task.graders)}
    own = list(own.values())
    return [own[(2 * i + 1) * len(own) // (2 * count)] for i in range(count)]


class Bench:
    def __init__(self, options, domain, folder):
        self.checkout, self.python = options.checkout.resolve(), options.python
        self.domain, self.folder = domain, folder
        self.suite = self.checkout / "data" / "tau2" / "domains" / domain
        self.tasks = sample(load_suite(self.suite, python=self.python).tasks, options.tasks)
        self.model = Model(self.tasks)
        self.passed = {}
        (folder / "tau2").symlink_to(self.checkout / "data" / "tau2")

    def ours(self, trials):
        argv = [sys.executable, "-m", "everyrun", "run", self.suite, "--python", self.python]
        argv += ["--model", f"compat/scripted@{self.model.url}", "-n", trials, "-j", 4, "--json"]
        argv += ["--store", self.folder / "store", *(f"--task={task.id}" for task in self.tasks)]
        self.passed["everyrun"] = json.loads(run(argv))["trials"]["passed"]

    def theirs(self, trials):
        argv = [self.python, "-B", "-c", "from tau2.cli import main; main()", "run"]
        argv += ["--domain", self.domain, "--num-trials", trials, "--max-concurrency", 4]
        argv += ["--agent-llm", "openai/gpt-4.1", "--user-llm", "openai/gpt-4.1"]
        argv += ["--retrieval-config", "bm25_grep"] * (self.domain == "banking_knowledge")
        argv += ["--save-to", trials, "--task-ids", *(task.id for task in self.tasks)]
        env = dict.fromkeys(["OPENAI_API_BASE", "OPENAI_BASE_URL"], self.model.url)
        env |= {"OPENAI_API_KEY": "none", "PATH": os.defpath, "TAU2_DATA_DIR": str(self.folder)}
        env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHON_DOTENV_DISABLED": "1"}
        run(argv, env=env, cwd=self.folder)
        results = self.folder / "simulations" / str(trials) / "results.json"
        played = json.loads(results.read_text())["simulations"]
        self.passed["tau2 run"] = sum(each["reward_info"]["reward"] == 1 for each in played)

    def measure(self, trials):
        """Two runs of each, so that what a trial costs is told from what starting costs."""
        each, whole, prompts = {}, {}, []
        for name, work in [("everyrun", self.ours), ("tau2 run", self.theirs)]:
            self.model.prompts = set()
            one, whole[name] = cpu_of(work, 1), cpu_of(work, trials)
            each[name] = (whole[name] - one) / ((trials - 1) * len(self.tasks))
            prompts.append(self.model.prompts)
            print(
                f"{self.domain}, {name}: {each[name]:.3f} s of CPU a trial, {whole[name]:.1f} s in "
                f"all, {self.passed[name]} of {trials * len(self.tasks)} passed"
            )
        ratios = [cpu["everyrun"] / cpu["tau2 run"] for cpu in (each, whole)]
        same = "the same" if prompts[0] == prompts[1] else "NOT the same"
        print(f"  {ratios[0]:.2f} a trial, {ratios[1]:.2f} in all; the system prompts are {same}")


def run(argv, **options):
    argv = list(map(str, argv))
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("python", type=os.path.abspath)
    parser.add_argument("--domain", action="append", choices=DOMAINS)
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--trials", type=int, default=4)
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for domain in options.domain or DOMAINS:
        with tempfile.TemporaryDirectory() as folder:
            Bench(options, domain, Path(folder)).measure(options.trials)


if __name__ == "__main__":
    main()
