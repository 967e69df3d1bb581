import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_line_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/generate_cli.py"))["reference"]

    assert (ROOT / "docs/cli.md").read_text() == reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_python_example_runs(capsys):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL
    )
    exec(example, {})

    assert "lost-parcel 4" in capsys.readouterr().out
