import json
import os
import pty
import select
import signal
import time
from contextlib import contextmanager
from subprocess import DEVNULL

import pytest
from support.suites import FILES, spawn, write_suite

import everyrun

pytestmark = pytest.mark.slow

AGENT = """
    {kind} agent(conversation):
        cents = 25
        breakpoint()
        conversation.call_sync("pay", dict(payer=1, payee=2, cents=cents * 100))
        return "I paid 25.00."
"""
TASKS = """
    - id: pay-ben
      request: Pay Ben 25.00 from wallet 1.
      expect: {changes: any, says: ["25"]}
"""
both_ways = pytest.mark.parametrize("flags", [[], ["--isolate"]], ids=["here", "isolated"])


def command(folder, kind="def"):
    tools = FILES["tools.py"].replace('return "paid"', 'import pdb; pdb.set_trace(); return "paid"')
    write_suite(folder, agent_py=AGENT.format(kind=kind), tools_py=tools, tasks_yaml=TASKS)
    return ["run", folder, "--agent", f"{folder}/agent.py:agent", "-j", 1, "--json"]


class Screen:
    def __init__(self, terminal, process):
        self.terminal, self.process = terminal, process

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.terminal], [], [], 60)[0], seen
            seen += os.read(self.terminal, 4096)
        return seen.decode(errors="replace")

    def type(self, line, until="(Pdb) "):
        os.write(self.terminal, f"{line}\n".encode())
        return self.until(until)

    def summary(self):
        while select.select([self.terminal, self.process.stdout], [], [], 60)[0] == [self.terminal]:
            os.read(self.terminal, 4096)
        return json.loads(self.process.communicate(timeout=60)[0])


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with spawn(*arguments, stdin=theirs, stderr=theirs, env=env) as process:
        try:
            yield Screen(ours, process)
        finally:
            process.kill()
            os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("kind", "flags"), [("def", []), ("async def", []), ("def", ["--isolate"])]
)
def test_the_prompt_works_in_an_agent_and_a_tool_and_no_limit_runs_out(tmp_path, kind, flags):
    limits = "--trial-timeout", 1, "--tool-timeout", 1
    with on_a_terminal(*command(tmp_path, kind), "-n", 1, *limits, *flags) as screen:
        assert "agent.py(" in screen.until("(Pdb) ")
        time.sleep(1.2)
        assert screen.type("p cents + 1") == "p cents + 1\r\n26\r\n(Pdb) "  # And no progress bar.
        assert "Pay Ben" in screen.type("p conversation.messages")
        assert "tools.py(" in screen.type("next")
        time.sleep(1.2)
        assert "87500" in screen.type("p list(db.execute('SELECT * FROM wallets').fetchone())")
        assert "I paid" in screen.type("continue")
        screen.type("continue", until="\n")

        assert screen.summary()["trials"]["passed"] == 1


@both_ways
def test_quit_lets_the_run_finish_without_failing_a_trial(tmp_path, flags):
    with on_a_terminal(*command(tmp_path), "-n", 2, *flags) as screen:
        screen.until("(Pdb) ")
        screen.type("quit", until="\n")

        assert screen.summary()["trials"]["passed"] == 2


@both_ways
def test_ctrl_c_at_the_prompt_stops_the_run_and_fails_nothing(tmp_path, flags):
    with on_a_terminal(*command(tmp_path), "-n", 2, *flags) as screen:
        screen.until("(Pdb) ")
        assert "tools.py(" in screen.type("continue")
        screen.process.send_signal(signal.SIGINT)

        assert screen.summary()["trials"]["failed"] == 0
        assert screen.process.returncode == 3


def test_a_process_that_dies_at_the_prompt_gives_the_terminal_to_the_next_trial(tmp_path):
    with on_a_terminal(*command(tmp_path), "-n", 2, "--isolate") as screen:
        screen.until("(Pdb) ")
        assert "agent.py(" in screen.type("import os; os._exit(1)")
        screen.type("quit", until="\n")

        assert screen.summary()["trials"]["passed"] == 1


def test_with_no_input_the_run_goes_on_and_says_so(tmp_path):
    out, err = spawn(*command(tmp_path), "-n", 2, stdin=DEVNULL).communicate(timeout=60)

    assert json.loads(out)["trials"]["passed"] == 2
    assert "warning: The debugger's input ended" in err


@pytest.mark.parametrize("isolate", [False, True])
def test_with_more_in_flight_a_breakpoint_is_skipped_with_advice(tmp_path, isolate):
    result = everyrun.run(tmp_path, agent=command(tmp_path)[3], trials=2, isolate=isolate)

    assert [trial.outcome for trial in result.trials()] == ["passed"] * 2
    agent, tool = result.run.warnings
    assert "breakpoint at agent.py:3 was skipped" in agent
    assert "-j 1" in agent
    assert "breakpoint at tools.py:" in tool
