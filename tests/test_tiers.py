"""The rules of support/tiers.py, tried on a small project of their own."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.tiers import not_installed

TESTS = """
import pytest
from support.tiers import require_slow_tier

@pytest.fixture(scope="session")
def browser(): ...

@pytest.fixture
def page(browser): ...

def test_quick(): ...

def test_by_fixture(page): ...

@pytest.mark.slow
def test_by_marker():
    require_slow_tier("a server")

def test_starts_a_server():
    require_slow_tier("a server")

def test_asks_late(request):
    request.getfixturevalue("page")
"""


@pytest.mark.parametrize(
    ("selection", "passed_by_name"),
    [
        ("slow", {"test_by_fixture": True, "test_by_marker": True}),
        ("not slow", {"test_quick": True, "test_starts_a_server": False, "test_asks_late": False}),
    ],
)
def test_a_test_is_slow_by_fixture_or_marker_and_a_quick_one_gets_no_server(
    tmp_path, selection, passed_by_name
):
    (tmp_path / "test_it.py").write_text(TESTS)
    options = ["-p", "support.tiers", "-o", "markers=slow", "-m", selection, "--junitxml=out.xml"]
    env = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    argv = [sys.executable, "-m", "pytest", *options]
    subprocess.run(argv, cwd=tmp_path, env=os.environ | env, capture_output=True, check=False)

    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert {case.get("name"): len(case) == 0 for case in cases} == passed_by_name


@pytest.mark.parametrize(("ci", "outcome"), [("true", "Failed"), ("", "Skipped")])
def test_what_is_not_installed_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no server") as raised:
        not_installed("There is no server.")
    assert raised.typename == outcome
