import json

import pytest

from everyrun.traces import read_traces


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text or a JSON value to a file, and returns its path."""

    def save(content, name="trace.json"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, name="trace.json": read_traces([save(content, name)])


@pytest.fixture
def trial_of(read):
    def trial_of(content):
        imported = read(content)
        assert imported.problems == []
        (trial,) = imported.trials
        return trial

    return trial_of
