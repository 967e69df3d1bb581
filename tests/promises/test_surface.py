"""A program written against a release keeps working: nothing in surface.yaml may ever go.

To pin what you have added: `pytest tests/promises --pin`. That never removes anything.
"""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import pytest
import yaml
from support.scripted import ScriptedServer, calls
from support.suites import MORE_TASKS, PAY_BEN, cli, write_suite
from typer.main import get_command

import everyrun
from everyrun import diagnosis, plugins, records, stats
from everyrun.cli import app
from everyrun.watch.config import WatchForm

PINNED = Path(__file__).with_name("surface.yaml")
PACKAGE = Path(everyrun.__file__).parent

RETURNED = [
    *(records.Step, records.ToolCall, records.Change, records.Check, records.Diff),
    *(records.Mark, records.Usage, stats.Figure),
    *(diagnosis.Diagnoses, diagnosis.Diagnosis, diagnosis.Suspect, diagnosis.Cause),
    *(diagnosis.Failure, diagnosis.Proof, diagnosis.ProofPoint, diagnosis.PassCount),
    *(diagnosis.Move, records.ModelCall, records.UserCall),
]
"""What the public functions hand back, though users need not import it."""

CONSTRUCTED = {
    *("Change", "Check", "ExtraFigure", "ImportedTrial", "Step", "Suite", "SuiteFormat", "Table"),
    *("Task", "ToolCall", "TraceFormat", "UserBrief"),
}
"""The classes of `everyrun.plugins` whose constructors plug-ins call."""

OPEN_KEYS = {
    *("pass_at_k", "pass_hat_k", "by_variant", "by_suite", "failure_kinds", "endings", "marks"),
    *("errors", "before", "after", "key", "row", "expected", "actual", "arguments", "items"),
    *("files", "by_category", "parameters", "extra_body", "metadata", "by_family", "by_persona"),
}
"""Objects whose keys are data, such as k or a column's name."""


def parameters(function):
    """A positional parameter is pinned with its place, and any with its default."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{'' if each.kind is each.KEYWORD_ONLY else f'{place}.'}{each.name}{default}"


def python_surface():
    yield "python everyrun", everyrun.__all__
    for thing in [*(getattr(everyrun, name) for name in everyrun.__all__), *RETURNED]:
        name = f"python {thing.__name__}"
        if inspect.isfunction(thing):
            yield name, parameters(thing)
        elif issubclass(thing, Exception):
            yield name, [base.__name__ for base in thing.__mro__[1:-2]]
        else:
            fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
            names = {*dir(thing), *inspect.get_annotations(thing), *(each.name for each in fields)}
            names = {"name", "tasks"} & names if thing is everyrun.Suite else names
            yield name, (public := [each for each in names if not each.startswith("_")])
            for method in filter(lambda each: inspect.isfunction(getattr(thing, each, 0)), public):
                yield f"{name}.{method}", parameters(getattr(thing, method))
    yield "python InfrastructureError()", parameters(everyrun.InfrastructureError.__init__)


def plugin_surface():
    """What a plug-in calls, constructs and overrides. Of the two largest classes, only a part."""
    yield "python everyrun.plugins", plugins.__all__
    only = {"Environment": {"backend", "tools"}, "BackendContext": {"files"}}
    for name in plugins.__all__:
        thing, label = getattr(plugins, name), f"plugins {name}"
        if name in only:
            yield label, only[name] & {field.name for field in dataclasses.fields(thing)}
        elif inspect.isfunction(thing) or name in CONSTRUCTED:
            yield label, parameters(thing)
        elif name in ("Evidence", "TaskSummary", "TraceRecord"):
            yield label, [field.name for field in dataclasses.fields(thing)]
        if name in ("Backend", "BackendConfig", "BackendContext", "Database", "Grader"):
            own = {*vars(thing), *inspect.get_annotations(thing)} - {"document", "variables"}
            public = [each for each in own if not each.startswith(("_", "model_"))]
            yield f"{label} members", public
            for method in filter(lambda each: inspect.isfunction(vars(thing).get(each)), public):
                yield f"{label}.{method}", parameters(getattr(thing, method))


def command_surface(pytest_options):
    for name, command in get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        flags = [flag for each in command.params if each not in arguments for flag in each.opts]
        yield f"command {name}", [*flags, *(f"argument {n + 1}" for n in range(len(arguments)))]
    ours = [name for name in vars(pytest_options) if name.startswith("everyrun")]
    yield "command pytest", [f"--{name.replace('_', '-')}" for name in ours]


def file_surface():
    paths = [*PACKAGE.rglob("*.schema.json"), *PACKAGE.glob("suites/schemas/*.json")]
    schemas = {path.name: json.loads(path.read_text()) for path in paths}
    for name, schema in (schemas | {"watch.schema.json": WatchForm.model_json_schema()}).items():
        forms = [schema, *schema.get("$defs", {}).values()]
        yield f"file {name}", [key for form in forms for key in form.get("properties", ())]


def keys(value, path="", listed=False):
    is_open = path.rpartition(".")[2] in OPEN_KEYS and not listed
    if isinstance(value, list):
        yield from (key for item in value for key in keys(item, path, listed=True))
    elif isinstance(value, dict) and {"value", "low", "high", "n"} <= value.keys():
        yield f"{path}.FIGURE"
    elif isinstance(value, dict) and not path.endswith("start_data"):  # Hashes, by column.
        for name, item in value.items():
            inner = f"{path}.{'ANY' if is_open else name}".lstrip(".")
            yield from list(keys(item, inner)) or [inner.removesuffix(".ANY")]


def json_surface(folder):
    suite = write_suite(folder / "bank", tasks_yaml=MORE_TASKS)
    item = {"id": "sum", "category": "maths", "kind": "numeric", "prompt": "1+1?", "answer": "2"}
    (folder / "items.jsonl").write_text(json.dumps(item))
    (folder / "pairs.csv").write_text("id,prompt,response_a,response_b,human\n1,Hi?,Hello,No,A\n")

    def respond(body):
        return calls(PAY_BEN) if "tools" in body and len(body["messages"]) == 2 else "A"

    with ScriptedServer(respond) as server:
        run = "run", suite, "--model", server.model, "--user-model", "script", "-n", 2
        (folder / "watch.yaml").write_text(
            f"models: [{server.model}]\ntracks: {{capability: items.jsonl, judge: pairs.csv}}"
        )
        for name, arguments in {
            "run": (*run, "--fault", "error", "--require", "pass@1>=0"),
            "run --dry-run": (*run, "--dry-run"),
            "show TASK TRIAL": ("show", "latest", "pay-ben", 0),
            "check": ("check", suite),
            "diagnose": ("diagnose", "latest"),
            "compare": ("compare", "latest", "latest"),
            "judges": ("judges", folder / "pairs.csv", "--model", server.model),
            "watch": ("watch", folder / "watch.yaml"),
        }.items():
            yield f"json {name}", keys(cli(*arguments, "--json").json)
    summary, listed = cli("show", "latest", "--json").json, cli("list", "--json").json
    assert summary in listed["runs"]
    task, trial = (cli("show", "latest", "pay-ben", *n, "--json").json for n in ((), (0,)))
    assert task["trials"][0].items() <= trial.items()
    yield "json show TASK", task
    lines = cli("export", "latest", "--format", "jsonl").out.splitlines()
    yield "json export", keys([json.loads(line) for line in lines])
    yield "csv export", cli("export", "latest", "--format", "csv").out.split()[0].split(",")
    yield "json FIGURE", everyrun.load_run().to_json()["pass_at_k"]["1"]


def loop_surface(folder):
    """The keys that only harm, families, the gateway, replays, forks, proofs and drafts fill."""
    old = shutil.copytree(Path(__file__).with_name("format_1_forks"), folder / "old")
    trial = "monday", "pay:2", 0, "--suite", old / "suite"
    scripted = "run", old / "suite", "--agent", "reference", "-n", 1

    def printed(*arguments, only=()):
        document = cli(*arguments, "--store", old, "--json").json
        return {key: document[key] for key in only or document}

    grouped = "harm", "by_family", "by_wording", "by_persona"
    yield "json run with families", keys(printed("show", "gateway", only=grouped))
    yield "json model call", printed("show", "gateway", "pay:2", 0)["model_calls"][0]
    proofs = [each["proof"] for each in printed("diagnose", "monday")["diagnoses"]]
    yield "json proof", keys([proof for proof in proofs if proof])
    yield "json replay", keys(printed("replay", *trial, "--keep-db", only=("replay", "database")))
    fork = "fork", *trial, "--step", 3, "-n", 1, "--agent", "reference"
    yield "json fork", keys(printed(*fork, only=["parent"]))
    yield "json draft", keys(printed("draft", *trial, "-o", folder / "drafts.yaml"))
    yield "json run --against", printed(*scripted, "--against", "monday", only=["comparison"])
    yield "json accept", keys(printed("accept", "latest", "--yes"))
    yield "json matrix", printed(*scripted, "--agent", "noop")


@pytest.fixture(scope="module")
def pinned():
    return {name: set(names) for name, names in yaml.safe_load(PINNED.read_text()).items()}


def only_in(these, those):
    differences = {name: these[name] - those.get(name, set()) for name in these}
    return {name: sorted(names) for name, names in differences.items() if names}


def test_the_public_surface_is_as_pinned(pinned, tmp_path, request):
    commands = command_surface(request.config.option)
    parts = python_surface(), plugin_surface(), commands, file_surface(), json_surface(tmp_path)
    parts += (loop_surface(tmp_path),)
    present = {name: set(names) for part in parts for name, names in part}

    assert only_in(pinned, present) == {}, "Users' programs depend on these."
    if request.config.getoption("--pin"):
        listed = {name: sorted(names) for name, names in present.items()}
        PINNED.write_text(yaml.safe_dump(listed, default_flow_style=None, width=110))
    else:
        assert only_in(present, pinned) == {}, "These are new. If they are to stay, use --pin."
