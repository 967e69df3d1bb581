"""The Python that a suite or an agent names: it is the one loaded, and an edit to it is noticed."""

import sys

import pytest
from support.suites import write_suite

import everyrun

CODE = """
def verdict():
    return {verdict}

async def app(scope, receive, send): ...
def reset(folder): ...
def snapshot(db): ...
def agent(conversation): ...
"""
TASK = "- {id: t, request: Go., expect: {changes: any, %s}}"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop_code"]:
        del sys.modules[name]


def write_package(folder, *, verdict=True, init=True):
    (folder / "shop_code").mkdir(parents=True)
    (folder / "shop_code/rules.py").write_text(CODE.format(verdict=verdict))
    if init:
        (folder / "shop_code/__init__.py").touch()


@pytest.mark.parametrize("init", [True, False], ids=["package", "namespace"])
def test_two_suites_with_a_package_of_one_name_are_each_graded_by_their_own(tmp_path, init):
    for name, verdict in (("lenient", True), ("strict", False)):
        write_package(tmp_path / name, verdict=verdict, init=init)
        write_suite(
            tmp_path / name,
            suite_yaml="tasks: tasks.yaml",
            tasks_yaml=TASK % "check: 'checks.py:verdict'",
            checks_py="from shop_code.rules import verdict",
        )
    result = everyrun.run([tmp_path / "lenient", tmp_path / "strict"], agent="noop", trials=1)

    outcomes = {trial.suite: trial.outcome for trial in result.trials()}
    assert outcomes == {"lenient": "passed", "strict": "failed"}


@pytest.mark.parametrize(
    ("keys", "expect"),
    [
        ("", "check: 'shop_code.rules:verdict'"),
        ("services: {pay: 'shop_code.rules:app'}", "says: x"),
        (
            "backend: {type: python, reset: 'shop_code.rules:reset', "
            "snapshot: 'shop_code.rules:snapshot'}",
            "says: x",
        ),
    ],
    ids=["check", "service", "backend"],
)
def test_code_that_is_named_as_a_module_is_in_the_fingerprint(tmp_path, keys, expect):
    write_package(tmp_path)
    write_suite(tmp_path, suite_yaml=f"tasks: tasks.yaml\n{keys}", tasks_yaml=TASK % expect)

    assert "shop_code/rules.py" in everyrun.load_suite(tmp_path).fingerprint.files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "isolate"),
    [("cmd:python -m shop_code.rules", False), ("shop_code.rules:agent", True)],
)
def test_an_agent_that_is_named_as_a_module_has_a_fingerprint(
    tmp_path, monkeypatch, agent, isolate
):
    write_package(write_suite(tmp_path))
    monkeypatch.chdir(tmp_path)
    result = everyrun.run(".", agent=agent, isolate=isolate, python=sys.executable, trials=1)

    assert list(result.run.agent_code.files) == ["shop_code/rules.py"]
