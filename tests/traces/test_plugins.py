"""A package that is installed apart from everyrun can add a trace format."""

import sys

import pytest
from traces.samples import CHAT

from everyrun.files import entry_points
from everyrun.files.entry_points import PluginError
from everyrun.records import InputError
from everyrun.traces.format import TRACE_FORMATS, installed_formats

MODULE = """
from everyrun.records import Trial
from everyrun.traces import ImportedTrial, TraceFormat

def read(record):
    return ImportedTrial(Trial(suite="", task=record.value["ticket"]))

FORMAT = TraceFormat("tickets", lambda value: "ticket" in value, read)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(module=MODULE, name="tickets"):
        info = tmp_path / "site/acme_logs-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: acme-logs\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[everyrun.traces]\n{name} = acme_logs:FORMAT\n")
        (info.parent / "acme_logs.py").write_text(module)
        monkeypatch.syspath_prepend(info.parent)
        entry_points._entry_points.cache_clear()

    yield install
    sys.modules.pop("acme_logs", None)
    entry_points._entry_points.cache_clear()


def test_a_plugin_is_tried_before_the_built_in_formats(install, read):
    install()
    (trial,) = read({"ticket": "T-7", "messages": CHAT}).trials
    assert (trial.metadata["format"], trial.task) == ("tickets", "T-7")


def test_the_built_in_formats_have_one_order_with_plain_messages_last():
    formats = installed_formats()
    assert len({each.priority for each in formats}) == len(formats)
    assert (formats[0].name, formats[-1].name) == ("everyrun", "OpenAI or Anthropic messages")


@pytest.mark.parametrize(
    ("module", "problem"),
    [("import acme_gone", "No module named 'acme_gone'"), ("FORMAT = 3", "is not a TraceFormat")],
)
def test_a_plugin_that_cannot_be_loaded_is_named(install, read, module, problem):
    install(module)
    with pytest.raises(PluginError, match=f'"tickets", from acme-logs .*{problem}'):
        read(CHAT)


def test_a_plugin_that_raises_is_named(install, read):
    install(MODULE.replace('value["ticket"]', 'value["id"]'))
    with pytest.raises(PluginError, match='format "tickets" failed: KeyError'):
        read({"ticket": "T-7"})


def test_a_name_that_two_packages_register_is_refused(install, read):
    install(name="atif")
    with pytest.raises(PluginError, match=r"from acme-logs .* and everyrun .* registered twice"):
        read(CHAT)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "langfuse"'):
        TRACE_FORMATS.load("langfuze")
