import compileall
import gc
import itertools
import os
import signal
import sys
from pathlib import Path

import pytest
from support.postgres import new_role, postgres_server
from support.tiers import require_slow_tier

import everyrun
from everyrun.credentials import is_secret_name
from everyrun.credentials.masking import forget_secrets
from everyrun.engine.options import uses_workers

_store_numbers = itertools.count()


def pytest_configure(config):
    """Makes the many Python processes that tests start cheaper."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin as NumPy loads.
    if sys.dont_write_bytecode and not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(everyrun.__file__).parent, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the rewritten test modules for the next run, and spares them garbage collection."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", False)
        gc.disable()
        try:
            return (yield)
        finally:
            gc.freeze()
            gc.enable()


@pytest.fixture(autouse=True)
def own_folder_and_store(tmp_path_factory, monkeypatch):
    """A run searches its working directory, so the checkout's size and `.env` would count."""
    # Not `mktemp`, which lists every folder made so far.
    folder = tmp_path_factory.getbasetemp() / "own" / str(next(_store_numbers))
    (folder / "cwd").mkdir(parents=True)
    monkeypatch.chdir(folder / "cwd")
    monkeypatch.setenv("EVERYRUN_STORE", str(folder / "store"))


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    """With no key and no base URL in the environment, no test can reach a real provider."""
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


@pytest.fixture(autouse=True)
def no_workers_in_a_quick_test(monkeypatch):
    """`--processes` starts a Dask cluster too."""

    def guarded(options):
        if used := uses_workers(options):
            require_slow_tier("Dask workers")
        return used

    monkeypatch.setattr("everyrun.engine.runner.uses_workers", guarded)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres_url():
    """An administrator's URL."""
    with postgres_server() as url:
        yield url


@pytest.fixture
def role(postgres_url, monkeypatch):
    with new_role(postgres_url) as made:
        monkeypatch.setenv("POSTGRES_URL", made.url)
        yield made


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="Run the random tests at full length.")
    parser.addoption("--pin", action="store_true", help="Add what is new to the public surface.")
    parser.addoption("--seed", type=int, default=0, help="For the chances in tests/resilience.")
