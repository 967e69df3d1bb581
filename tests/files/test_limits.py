"""The limits in the docs are those in the code, and input past one is refused."""

import os
import re
import threading
import tracemalloc
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest
from support.scripted import ScriptedServer
from support.suites import FILES, write_suite

import everyrun
from everyrun.agents.api import MAX_REPLY_BYTES
from everyrun.datasets.thinkingbox.forms import parse_yaml
from everyrun.engine import options
from everyrun.files import read_text, text, yaml_reader
from everyrun.files.text import MIB
from everyrun.grading.answers import Numeric
from everyrun.models import transport
from everyrun.options import OPTIONS
from everyrun.processes.user_code.logs import MAX_LOG_BYTES
from everyrun.records import InputError, cells
from everyrun.sandbox import environment, sandbox
from everyrun.suites import families
from everyrun.tools import loopback
from everyrun.traces import files, importer
from everyrun.traces.formats import export

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"


def mib(size):
    return f"{size / MIB:,g} MiB"


def test_the_table_of_limits_is_current():
    section = PAGE.read_text(encoding="utf-8").split("\n## ")[1]
    assert dict(re.findall(r"^\| (.+?) \| (\d.*?) \|", section, re.MULTILINE)) == {
        "A YAML file": mib(yaml_reader.MAX_YAML_BYTES),
        "Any other text file": mib(text.MAX_FILE_BYTES),
        "A trace file, unpacked": mib(files.MAX_BYTES),
        f"Expansion of gzip, zip or Zstandard, past {mib(files.ALWAYS_UNPACKED)}": (
            f"{files.MAX_EXPANSION} times"
        ),
        "Nesting in YAML, an item or a trace": f"{cells.MAX_DEPTH} levels",
        "What a YAML file's aliases stand for": (
            f"{yaml_reader.MAX_ALIASED_VALUES:,} values, "
            f"{yaml_reader.MAX_ALIASED_CHARACTERS:,} characters"
        ),
        "Bad trace records in a row": f"{importer.MAX_BAD_IN_A_ROW:,}",
        "A tool's result": f"{sandbox.MAX_RESULT_CHARACTERS:,} characters",
        "A trial's [log](logs.md)": f"{MAX_LOG_BYTES:,} bytes",
        "A request to a trial's services or MCP URL": mib(loopback.MAX_BODY_BYTES),
        "A service's response": mib(loopback.MAX_BODY_BYTES),
        "A model's reply, except through LiteLLM": mib(transport.MAX_RESPONSE_BYTES),
        "The reply of a command or URL agent": mib(MAX_REPLY_BYTES),
        "Trials of a task, `-n`": f"{OPTIONS['trials'].most:,}",
        "Members of a family": f"{families.MAX_MEMBERS:,}",
        "The query of a `for_each`": f"{environment.QUERY_SECONDS} s",
        "Trials in a run": f"{options.MAX_PLANNED:,}",
        "Trials that an imported export plans": f"{export.MAX_PLANNED:,}",
    }


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    (tmp_path / "big.csv").touch()
    os.truncate(tmp_path / "big.csv", text.MAX_FILE_BYTES + 1)

    def read():
        with pytest.raises(InputError, match=r"big\.csv: .*over the limit of 512 MiB"):
            read_text(tmp_path / "big.csv")

    assert peak_of(read) < MIB


def test_an_endless_pipe_is_refused_at_the_limit(tmp_path):
    def feed():
        with suppress(BrokenPipeError), (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            while True:
                pipe.write(b"x" * MIB)

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=feed, daemon=True).start()
    with pytest.raises(InputError, match="over the limit of 2 MiB"):
        read_text(tmp_path / "pipe", 2 * MIB)


def test_thinkingbox_yaml_has_the_same_limits():
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    with pytest.raises(InputError, match="aliases expand"):
        parse_yaml(bomb, Path("a.yaml"))
    with pytest.raises(InputError, match=r"a\.yaml:7: .*nested more than"):
        parse_yaml("[" * 500 + "]" * 500, Path("a.yaml"), first_line=7)


def test_a_reply_that_loops_is_graded_in_little_memory():
    reply = "Answer: 4\n" * 5000 + "Answer: 5"
    grader = Numeric(Fraction(5))
    assert grader.check(reply).passed
    assert peak_of(lambda: grader.check(reply)) < 2 * MIB


async def test_a_models_reply_over_the_limit_is_dropped(monkeypatch):
    monkeypatch.setattr(transport, "MAX_RESPONSE_BYTES", 10)
    with ScriptedServer(None, models=["a", "b"]) as server:
        http = transport.HttpClient()
        with pytest.raises(transport.NoResponse, match="over the limit"):
            await http.request("GET", f"{server.url}/models", {}, None, 5)
        await http.close()


def test_a_tools_result_is_cut_at_the_limit_and_says_so(tmp_path):
    tools = FILES["tools.py"].replace('"paid"', f'"x" * {sandbox.MAX_RESULT_CHARACTERS + 7}')
    result = everyrun.run(write_suite(tmp_path, tools_py=tools), agent="reference", trials=1)
    (step,) = [step for step in next(result.trials()).steps if step.role == "tool"]
    assert step.text.partition("\n")[2] == "[7 more characters cut]"
    assert step.text.count("x") == sandbox.MAX_RESULT_CHARACTERS


def test_a_run_with_too_many_trials_is_refused(tmp_path):
    tasks = "".join(f"- {{id: t{n}, request: Hi, expect: {{changes: []}}}}\n" for n in range(101))
    with pytest.raises(InputError, match="1,010,000 trials, and the most is 1,000,000"):
        everyrun.run(write_suite(tmp_path, tasks_yaml=tasks), agent="noop", trials=10_000)
