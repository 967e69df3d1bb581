"""A folder in which everyrun can be disturbed, and an agent that keeps a diary outside the store.

Every process that a command starts has its working directory in that folder, which is how those
that are left over are found.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from support.suites import FILES, Output, cli, write_suite

PROGRAMS = Path(__file__).parents[1] / "tools" / "mcp_servers" / "programs"

AGENT = """
    import json, os, pathlib, sys, time
    BENCH = pathlib.Path(__file__).parent.parent

    def play(trial_id, messages, call):
        number, cents = int(trial_id.split("-")[0]), int(messages[-1]["content"].split()[2])
        with (BENCH / "diary").open("a") as diary:
            diary.write(f"pay-{cents} {number} {trial_id}\\n")
        while (BENCH / f"hold-{number}").exists():
            time.sleep(0.01)
        if (BENCH / f"fill-{number}").exists():
            with open((BENCH / f"fill-{number}").read_text(), "ab", buffering=0) as filler:
                while filler.write(bytes(2**22)) == 2**22:
                    pass
        for _ in range([1, 1, 0, 1, 2][(number + cents) % 5]):
            call("pay", {"payer": 1, "payee": 2, "cents": cents})
        return trial_id

    def agent(conversation):
        return play(conversation.trial_id, conversation.messages, conversation.call_sync)

    if __name__ == "__main__":
        import sqlite3, subprocess
        def pay(name, given):
            with sqlite3.connect(os.environ["EVERYRUN_DB_PATH"]) as db:
                db.execute("UPDATE wallets SET cents = cents - :cents WHERE id = :payer", given)
                db.execute("UPDATE wallets SET cents = cents + :cents WHERE id = :payee", given)
                db.execute("INSERT INTO payments VALUES (NULL, :payer, :payee, :cents)", given)
        subprocess.Popen(["sleep", "600"])
        told = json.load(sys.stdin)
        print(play(told["trial_id"], told["messages"], pay))
"""

SETUP = """
    echo started >> ../setups
    if [ -e ../hold-setup-$(grep -c . ../setups) ]; then sleep 600; fi
"""

TASKS = "".join(
    f"- id: pay-{cents}\n  request: Pay Ben {cents} cents.\n"
    f"  solution: [pay: {{payer: 1, payee: 2, cents: {cents}}}]\n"
    for cents in (100, 101)
)

_SQLITE = FILES["suite.yaml"].replace("[schema.sql]", "[schema.sql, command: [sh, setup.sh]]")
_SERVER = '[{command: [python, bank.py], env: {BANK_DB: "{db_path}"}, warm: true}]'
SUITES = {
    "sqlite": {"suite_yaml": _SQLITE},
    "mcp": {"suite_yaml": _SQLITE.replace("[tools.py]", _SERVER)},
    "cmd": {"suite_yaml": _SQLITE},
    "postgres": {
        "suite_yaml": _SQLITE.replace("sqlite", "postgres\n          url: ${POSTGRES_URL}"),
        "schema_sql": FILES["schema.sql"].replace("id INTEGER PRIMARY", "id SERIAL PRIMARY"),
        "tools_py": FILES["tools.py"].replace("?", "%s").replace("NULL", "DEFAULT"),
    },
}


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)


def export(*arguments):
    """A run's trials by task and number, none of which may be there twice."""
    done = cli("export", *arguments)
    assert done.status == 0, done.err
    trials = [json.loads(line) for line in done.out.splitlines()]
    by_key = {(trial["task"], trial["trial"]): trial | {"run_info": None} for trial in trials}
    assert len(by_key) == len(trials)
    return by_key


def messages(done):
    """A command's standard error, without the progress that a slow machine gets to see."""
    return [line for line in done.err.splitlines() if not re.match(r"run \w+: \d+/\d+ done", line)]


def verdicts(trials):
    return {key: (t["outcome"], t["failure_kind"], t["problem"]) for key, t in trials.items()}


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.store, self.temp, self.suite = folder / "store", folder / "temp", folder / "suite"
        self.temp.mkdir()
        self.start_up_seconds = 1.0
        """Until the setup command began, when last seen."""
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._started:
            with process:
                process.kill()
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def write(self, kind="sqlite", trials=5, **files):
        """Writes the suite, and returns the command that runs it."""
        own = {"agent_py": AGENT, "setup_sh": SETUP, "tasks_yaml": TASKS}
        write_suite(self.suite, **own | SUITES[kind] | files)
        for name in ("bank.py", "wire.py"):
            shutil.copy(PROGRAMS / name, self.suite)
        file = self.suite / "agent.py"
        agent = f"cmd:{sys.executable} -S {file}" if kind == "cmd" else f"{file}:agent"
        return ["run", self.suite, "--agent", agent, "-n", trials, "--json"]

    def undisturbed(self, command):
        """The verdicts of that command in a store of its own. It leaves the diary empty."""
        store = "--store", self.folder / "undisturbed"
        done = cli(*command, *store)
        assert done.status == 0, done.err
        assert min(done.json["trials"][outcome] for outcome in ("passed", "failed")) > 0
        (self.folder / "diary").unlink()
        return verdicts(export("latest", *store))

    def start(self, *arguments, through=()):
        """`through` is a command that runs ours."""
        # Under a limit on file size, Python would leave its caches cut short.
        env = {"TMPDIR": str(self.temp), "PYTHONDONTWRITEBYTECODE": "1" * bool(through)}
        argv = map(str, [*through, sys.executable, "-m", "everyrun", *arguments])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(list(argv), env=os.environ | env, cwd=self.folder, **pipes)
        self._started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=300)
        return Output(process.returncode, out, err)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def diary(self):
        """For each call of the agent: the trial's task and number, and the attempt's id."""
        return [((task, int(n)), id) for task, n, id in map(str.split, self.lines("diary"))]

    def wait_for_trial(self, number, process):
        def reached():
            assert process.poll() is None, process.stderr.read()
            return any(key[1] == number for key, _ in self.diary())

        wait_until(reached, f"trial {number} begins")

    def processes(self):
        found = []
        for link in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (link / "cwd").readlink().is_relative_to(self.folder):
                    found.append(int(link.name))
        return [pid for pid in found if pid != os.getpid()]
