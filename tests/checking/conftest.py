import pytest
from support.suites import cli, write_suite


@pytest.fixture
def check(tmp_path):
    """Checks the small bank, with some of its files replaced."""

    def run(*flags, **files):
        return cli("check", write_suite(tmp_path / "bank", **files), *flags)

    return run


@pytest.fixture
def no_wait(monkeypatch):
    """For suites that read no clock."""
    monkeypatch.setattr("everyrun.checking.suites._TICK_SECONDS", 0)
