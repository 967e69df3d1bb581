import re
import runpy
from pathlib import Path

import pytest
from support.suites import cli
from typer.main import get_command

from everyrun.cli import app
from everyrun.models.cost import find_price

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code(page):
    """The page's blocks and spans of code, a line each."""
    spans = re.findall(r"```[^\n]*\n(.*?)```|`([^`]+)`", page.read_text(), re.S | re.M)
    return "\n".join(block or span for block, span in spans)


def test_the_command_line_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/generate_cli.py"))["reference"]

    assert (ROOT / "docs/reference/cli.md").read_text() == reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        assert anchor in ["", *anchors], f"{file}#{anchor}"


def test_every_command_that_is_shown_exists_with_its_flags():
    commands, checked = get_command(app).commands, 0
    for page in PAGES:
        for name, rest in re.findall(r"^[$ ]*everyrun ([a-z]+)( [^`#\n|;]*)?", code(page), re.M):
            flags = {flag for each in commands[name].params for flag in each.opts} | {"--help"}
            assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= flags, (page.name, name, rest)
            checked += 1

    assert checked > 50


def test_the_readmes_model_has_a_price_so_that_its_cost_cap_works():
    ((provider, name),) = re.findall(r"--model (\w+)/(\S+)", (ROOT / "README.md").read_text())

    assert find_price(name, provider) is not None


def test_the_python_example_runs(capsys):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL
    )
    exec(example, {})

    assert "lost-parcel 4" in capsys.readouterr().out


def test_the_readmes_task_passes_check_in_the_starter_suite(tmp_path):
    (task,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    cli("init", tmp_path)
    (tmp_path / "tasks.yaml").write_text(task)

    checked = cli("check", tmp_path, "--json")

    assert (checked.status, checked.json["reference_passed"]) == (0, 1)
