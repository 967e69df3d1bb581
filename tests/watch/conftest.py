import json
import textwrap

import pytest
from support.scripted import IMPATIENT


@pytest.fixture(autouse=True)
def impatient_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVERYRUN_BACKOFF_SECONDS", IMPATIENT["EVERYRUN_BACKOFF_SECONDS"])


@pytest.fixture
def write(tmp_path):
    """Writes text, or a list of rows as JSON Lines, and returns the path."""

    def write_file(name, content):
        if not isinstance(content, str):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content).lstrip("\n"), encoding="utf-8")
        return path

    return write_file
