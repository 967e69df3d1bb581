import subprocess
import sys

import pytest
from support.suites import write_suite

SCRIPT = """
import asyncio, contextlib, resource, sys
import everyrun
from everyrun.records import Limits
from everyrun.sandbox import trials_that_fit

async def fill(suite):
    async with suite.environment.started(), contextlib.AsyncExitStack() as stack:
        for _ in range(trials_that_fit()):
            box = await stack.enter_async_context(suite.environment.open(suite.tasks[0], Limits()))
            print((await box.call("pay", {"payer": 1, "payee": 2, "cents": 1})).text)

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))
asyncio.run(fill(everyrun.load_suite(sys.argv[1])))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="There is no such limit.")
def test_the_soft_limit_is_raised_and_as_many_trials_as_are_said_to_fit_do_fit(tmp_path):
    command = [sys.executable, "-c", SCRIPT, write_suite(tmp_path)]
    assert subprocess.check_output(command, text=True).split() == ["paid"] * 32
