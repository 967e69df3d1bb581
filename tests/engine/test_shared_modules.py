"""Trials and suites do not see each other through Python's modules."""

import os
import sys

import pytest
from support.suites import cli, write_suite

import everyrun

TOOLS = """
from everyrun import tool
{top}

@tool
def charge(db):
    {line}
    db.execute("UPDATE wallets SET cents = cents - ? WHERE id = 1", (fee,))
"""
SUITE = "backend: {setup: [schema.sql]}\ntools: tools.py\ntasks: tasks.yaml\n"
TASK = """
- id: fee
  request: Go.
  solution: [charge: {}]
  expect: {changes: [{update: wallets, where: {id: 1}, set: {cents: %d}}]}
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(folder, line, top="", fee=1, keys="", **files):
    tools = TOOLS.format(top=top, line=line)
    files = {"tasks_yaml": TASK % (90000 - fee)} | files
    return write_suite(folder, suite_yaml=SUITE + keys, tools_py=tools, **files)


def outcomes(*suites, agent="reference", **options):
    return {
        trial.outcome for trial in everyrun.run(suites, agent=agent, trials=2, **options).trials()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("SEEN = []", "SEEN.append(1); fee = len(SEEN)"),
        ("fee = 0", "global fee; fee += 1"),
        ("import itertools; IDS = itertools.count(1)", "fee = next(IDS)"),
        ("class Till:\n    total = 0", "Till.total += 1; fee = Till.total"),
        ("IDS = (n for n in range(1, 99))", "fee = next(IDS)"),
        ("import collections; C = collections.UserDict()", "C[len(C)] = 0; fee = len(C)"),
        ("import tally", "fee = tally.add()"),
        ("", "from tally import add; fee = add()"),
    ],
)
def test_tools_that_keep_state_get_a_process_for_each_trial(tmp_path, top, line):
    tally = "def add(seen=[]):\n    seen.append(1)\n    return len(seen)"
    result = everyrun.run(write(tmp_path, line, top, tally_py=tally), agent="reference", trials=2)

    assert [trial.outcome for trial in result.trials()] == ["passed"] * 2
    assert "the tools keep state in" in result.run.warnings[0]


@pytest.mark.slow
def test_a_cache_that_an_earlier_run_filled_is_not_trusted(tmp_path):
    top = "import functools, os\npid = functools.cache(lambda: os.getpid())"
    write(tmp_path, f"fee = int(pid() != {os.getpid()})", top)
    assert outcomes(tmp_path) == outcomes(tmp_path) == {"passed"}
    assert cli("check", tmp_path, "--no-mutants").status == 0


def test_state_that_no_solution_shows_stops_the_run(tmp_path):
    task = (TASK % 89999).replace("  solution: [charge: {}]\n", "")
    write(tmp_path, "SEEN.append(1); fee = len(SEEN)", "SEEN = [1]", tasks_yaml=task)
    with pytest.raises(everyrun.EveryrunError, match=r"tools\.py:SEEN.*isolate: true"):
        outcomes(tmp_path, agent=lambda conversation: conversation.call_sync("charge"))


def test_tools_that_only_read_their_globals_stay_in_this_process(tmp_path):
    write(tmp_path, "fee = FEES[os.getpid()]", f"import os; FEES = {{{os.getpid()}: 1}}")
    assert outcomes(tmp_path) == {"passed"}


@pytest.mark.parametrize(
    "line",
    [
        "import rates; fee = rates.FEE",
        "from rates import FEE as fee",
        "fee = import_module('rates').FEE",
        "from shop.fees import get; fee = get()",
    ],
)
def test_an_import_inside_a_function_finds_its_own_suites_module(tmp_path, line):
    for fee in (1, 2):
        folder = tmp_path / f"s{fee}"
        write(folder, line, "from importlib import import_module", fee, rates_py=f"FEE = {fee}")
        (folder / "shop").mkdir()
        (folder / "shop/fees.py").write_text(
            "def get():\n    from .table import FEE\n    return FEE"
        )
        (folder / "shop/table.py").write_text(f"FEE = {fee}")
    assert outcomes(tmp_path / "s1", tmp_path / "s2") == {"passed"}


def test_a_package_with_no_init_file_is_not_hidden_by_another_suites(tmp_path):
    for fee in (1, 2):
        write(tmp_path / f"s{fee}", "from prices.table import FEE as fee", "", fee)
        (tmp_path / f"s{fee}/prices").mkdir()
        (tmp_path / f"s{fee}/prices/table.py").write_text(f"FEE = {fee}")
    (tmp_path / "s1/prices/__init__.py").touch()
    assert outcomes(tmp_path / "s1", tmp_path / "s2") == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize("isolate", [False, True])
def test_the_agents_modules_do_not_replace_the_suites(tmp_path, isolate):
    write(tmp_path / "suite", "import rates; fee = rates.FEE", rates_py="FEE = 1")
    agent = (
        "def agent(c):\n    import rates\n    for _ in range(rates.FEE - 1): c.call_sync('charge')"
    )
    write_suite(tmp_path / "app", rates_py="FEE = 2", agent_py=agent)
    agent = f"{tmp_path}/app/agent.py:agent"
    assert outcomes(tmp_path / "suite", agent=agent, isolate=isolate) == {"passed"}


@pytest.mark.slow
def test_suites_with_different_env_need_processes_of_their_own(tmp_path):
    line = "fee = int(os.environ.get('FEE', 1))"
    plain = write(tmp_path / "plain", line, "import os")
    dear = write(tmp_path / "dear", line, "import os", fee=2, keys="env: {FEE: 2}")
    with pytest.raises(everyrun.InputError, match="other suites of this run would see"):
        outcomes(plain, dear)
    write(dear, line, "import os", fee=2, keys="env: {FEE: 2}\nisolate: true")
    assert outcomes(plain, dear) == {"passed"}
