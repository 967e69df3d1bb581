import os
import signal

import pytest
from support.postgres import new_role, postgres_server

from everyrun.records import is_secret_name
from everyrun.records.secrets import forget_secrets


@pytest.fixture(autouse=True)
def own_store_and_no_keys(tmp_path_factory, monkeypatch):
    """With no key and no base URL in the environment, no test can reach a real provider."""
    monkeypatch.setenv("EVERYRUN_STORE", str(tmp_path_factory.mktemp("store") / "store"))
    for name in list(os.environ):
        if is_secret_name(name) or name.endswith("_BASE_URL"):
            monkeypatch.delenv(name)
    forget_secrets()


@pytest.fixture(autouse=True)
def plain_output(monkeypatch):
    """pytest's own workers are handed a COLUMNS, which would move the line breaks."""
    for name in ("COLUMNS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def short_watch(monkeypatch):
    """Or each run of an agent behind a URL would wait for late writes."""
    monkeypatch.setattr("everyrun.agents.remote._WATCH_SECONDS", 0)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server():
    with postgres_server() as url:
        yield url


@pytest.fixture
def role(server, monkeypatch):
    with new_role(server) as made:
        monkeypatch.setenv("POSTGRES_URL", made.url)
        yield made


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="Run the random tests at full length.")
    parser.addoption("--pin", action="store_true", help="Add what is new to the public surface.")
    parser.addoption("--seed", type=int, default=0, help="For the chances in tests/resilience.")
