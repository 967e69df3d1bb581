"""`everyrun.run` is one sync call, wherever it is made."""

import asyncio
import subprocess
import sys

import pytest
from support.suites import PAY_BEN, write_suite

import everyrun

SCRIPT = """
import everyrun

def agent(conversation):
    conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": 2500})
    return "I paid 25."

print(everyrun.run(".", agent=agent, trials=3).pass_hat_k[3].value)
"""


async def agent(conversation):
    await conversation.call(*PAY_BEN)
    return "I paid 25."


def test_from_a_test(tmp_path):
    assert everyrun.run(write_suite(tmp_path), agent=agent, trials=3).pass_hat_k[3].value == 1


async def test_from_a_running_event_loop_as_in_a_notebook(tmp_path):
    loop, suite = asyncio.get_running_loop(), write_suite(tmp_path)
    for _ in range(2):
        assert everyrun.run(suite, agent=agent, trials=3).pass_hat_k[3].value == 1
    assert asyncio.get_event_loop() is loop


@pytest.mark.slow
def test_from_a_script_with_no_main_guard(tmp_path):
    write_suite(tmp_path, script_py=SCRIPT)
    argv = [sys.executable, "-W", "error", "script.py"]
    finished = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "1.0\n", "")
