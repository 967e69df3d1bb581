import pytest
from support.own_agents import Bank


@pytest.fixture
def bank(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERYRUN_BACKOFF_SECONDS", "0")
    monkeypatch.chdir(tmp_path)
    return Bank(tmp_path / "bank", monkeypatch)
