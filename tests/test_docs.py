"""The docs' links lead somewhere, and their examples work.

A `console` block in a guide is run here, and must print what it shows. Output that cannot be
repeated, such as today's date, goes in a `text` block.
"""

import ast
import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml
from support.suites import cli
from typer.main import get_command

from everyrun.cli import app
from everyrun.models.cost import find_price

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(DOCS.rglob("*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\b[^\n]*\n(.*?)^```", read(page), re.S | re.M)


def code(page):
    """The page's blocks and spans of code, a line each."""
    spans = re.findall(r"```[^\n]*\n(.*?)```|`([^`]+)`", read(page), re.S)
    return "\n".join(block or span for block, span in spans)


def links(page):
    """Each local link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    prose = re.sub(r"```.*?```", "", read(page), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_command_line_reference_is_current():
    reference = runpy.run_path(str(DOCS / "generate_cli.py"))["reference"]

    assert read(DOCS / "reference/cli.md") == reference(), "Run `make docs`."


@each(PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}

    assert {page.resolve() for page in DOCS.rglob("*.md")} <= listed


def test_every_command_that_is_shown_exists_with_its_flags():
    commands, checked = get_command(app).commands, 0
    for page in PAGES:
        for name, rest in re.findall(r"^[$ ]*everyrun ([a-z]+)( [^`#\n|;]*)?", code(page), re.M):
            flags = {flag for param in commands[name].params for flag in param.opts} | {"--help"}
            assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= flags, (page.name, name, rest)
            checked += 1

    assert checked > 50


@pytest.mark.parametrize(
    ("language", "parse"), [("python", ast.parse), ("yaml", yaml.safe_load), ("json", json.loads)]
)
def test_every_example_parses(language, parse):
    parsed = [parse(block) for page in PAGES for block in blocks(page, language)]

    assert len(parsed) > 3


@pytest.mark.slow
@each([page for page in sorted(DOCS.glob("guides/*.md")) if blocks(page, "console")])
def test_a_guides_commands_print_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ everyrun (.*)\n((?:[^$].*\n)*)", block, re.M):
            printed = " ".join(cli(*shlex.split(command)).out.split())
            for passage in shown.split("…"):
                assert " ".join(passage.split()) in printed, command


def test_the_readmes_model_has_a_price_so_that_its_cost_cap_works():
    ((provider, name),) = re.findall(r"--model (\w+)/(\S+)", read(ROOT / "README.md"))

    assert find_price(name, provider) is not None


def test_the_python_example_runs(capsys):
    (example,) = blocks(DOCS / "guides/work-with-runs.md", "python")
    exec(example, {})

    assert "lost-parcel 4" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", blocks(DOCS / "guides/write-a-suite.md", "yaml"), ids=lambda task: task.split()[2]
)
def test_the_example_tasks_pass_check_in_the_starter_suite(tmp_path, task):
    cli("init", tmp_path)
    (tmp_path / "tasks.yaml").write_text(task)

    checked = cli("check", tmp_path, "--json")

    assert checked.status == 0
    assert checked.json["reference_passed"] >= 1


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"`(\w[\w/]*(?:/|\.py))`", read(DOCS / "architecture.md"))
    missing = [
        path
        for path in paths
        if not any((folder / path).exists() for folder in (ROOT, ROOT / "src/everyrun"))
    ]

    assert (len(paths) > 20, missing) == (True, [])
