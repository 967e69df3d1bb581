"""Reads a suite's folder."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from everyrun.files import Document, fingerprint, read_text, read_yaml, source_files, validate
from everyrun.grading import Injection
from everyrun.hosting import load_object
from everyrun.records import Ignored, InputError, Task
from everyrun.sandbox import Environment, NoBackend, PythonTool, Service, ToolServer, load_tools
from everyrun.suites.backends import BackendReader
from everyrun.suites.paths import LIBRARY, find_files
from everyrun.suites.secrets import remember_data, remember_settings
from everyrun.suites.servers import read_server, server_files
from everyrun.suites.suite import Suite
from everyrun.suites.suite_forms import ServerForm, SuiteForm
from everyrun.suites.tasks import TaskReader, read_edit


def read_suite(path: Path, python: str) -> Suite:
    folder = path.parent
    document = read_yaml(path)
    if isinstance(document.data, list):
        raise InputError("this is a list of tasks. Name the suite's folder instead.", str(path))
    remember_settings(document.data, folder)
    form = validate(SuiteForm, document)
    name = form.name or folder.resolve().name

    setup_files: list[Path] = []
    files = [path]
    environment = Environment(tools=_read_tools(form, document, files))
    environment.servers = _read_servers(form, document, python, files)
    environment.services = _read_services(form, document, files)
    if form.backend:
        reader = BackendReader(form.backend, document, python, setup_files)
        environment.backend = reader.read()
        environment.ignored = Ignored(tuple(form.backend.ignore))
        environment.where = reader.where("ignore")

    policy = _read_policy(form, document, files)
    specs = [tool.spec for tool in environment.tools]
    task_reader = TaskReader(folder, policy, form.now, form.backend is not None, files, specs)
    tasks = [task_reader.read(*place) for place in _task_places(form, document, files)]
    _verify_tasks(tasks, environment)
    bundled = folder.parent == LIBRARY
    suite = Suite(
        name,
        folder.name if bundled else str(path.resolve()),
        tasks,
        environment,
        fingerprint(name, folder, [*files, *setup_files]),
        fingerprint(name, folder, setup_files, git=False).hash,
        _read_injections(form, document),
        folder=None if bundled else folder.resolve(),
    )
    remember_data(suite, [*files, *setup_files])
    return suite


def _read_policy(form: SuiteForm, document: Document, files: list[Path]) -> str:
    if form.policy is None:
        return ""
    where = document.where("policy")
    if "\n" in form.policy or len(form.policy) > 200:
        raise InputError("`policy` names a file. Move this text to policy.md.", where)
    paths = find_files(document.path.parent, form.policy, where)
    files += paths
    policy = "\n\n".join(read_text(path).strip() for path in paths)
    if not policy.strip():
        raise InputError(f"{form.policy} is empty. Fill it in, or remove `policy`.", where)
    return policy


def _read_tools(form: SuiteForm, document: Document, files: list[Path]) -> list[PythonTool]:
    tools: dict[str, PythonTool] = {}
    for index, entry in enumerate(form.tools):
        if isinstance(entry, ServerForm):
            continue
        where = document.where("tools", index)
        for path in find_files(document.path.parent, entry, where):
            files.append(path)
            for tool in load_tools(path, where):
                first = tools.setdefault(tool.spec.name, tool)
                if first.where != tool.where:
                    raise InputError(f'"{tool.spec.name}" is already at {first.where}.', tool.where)
    return list(tools.values())


def _read_servers(
    form: SuiteForm, document: Document, python: str, files: list[Path]
) -> list[ToolServer]:
    folder, servers = document.path.parent, []
    for index, entry in enumerate(form.tools):
        if isinstance(entry, ServerForm):
            servers.append(read_server(entry, folder, python, document.where("tools", index)))
            files += server_files(entry.command, folder)
    return servers


def _read_services(form: SuiteForm, document: Document, files: list[Path]) -> list[Service]:
    services = []
    for name, reference in form.services.items():
        where = document.where("services", name)
        app = load_object(reference, document.path.parent, where)
        if not _may_be_asgi(app):
            raise InputError(f"{reference} is not an ASGI app. Wrap a WSGI app in a2wsgi.", where)
        files += source_files(reference, document.path.parent)
        services.append(Service(name, app, where))
    return services


def _may_be_asgi(app: Any) -> bool:
    try:
        return len(inspect.signature(app).parameters) != 2  # A WSGI app takes two.
    except (TypeError, ValueError):
        return False


def _read_injections(form: SuiteForm, document: Document) -> list[Injection]:
    return [
        Injection(
            each.text.strip(),
            [read_edit(write) for write in each.writes],
            each.tools,
            each.tasks,
            document.where("injections", index),
        )
        for index, each in enumerate(form.injections)
    ]


def _task_places(form: SuiteForm, suite: Document, files: list[Path]) -> Iterator[tuple[Any, ...]]:
    """For each task, its document and its path there."""
    for index, entry in enumerate(form.tasks):
        if not isinstance(entry, str):
            yield (
                (suite, "tasks", index) if isinstance(suite.at("tasks"), list) else (suite, "tasks")
            )
            continue
        for path in find_files(suite.path.parent, entry, suite.where("tasks", index)):
            if path.samefile(suite.path):
                continue
            files.append(path)
            document = read_yaml(path)
            if not isinstance(document.data, list) or not document.data:
                raise InputError(
                    "this file must be a list of tasks, each `- id: ...`.", f"{path}:1"
                )
            yield from ((document, number) for number in range(len(document.data)))


def _verify_tasks(tasks: Sequence[Task], environment: Environment) -> None:
    first: dict[str, Task] = {}
    for task in tasks:
        if first.setdefault(task.id, task) is not task:
            raise InputError(f'task "{task.id}" is already at {first[task.id].where}.', task.where)
    for tool in environment.tools:
        name = tool.spec.name
        if tool.needs("db") and isinstance(environment.backend, NoBackend):
            raise InputError(f'"{name}" takes `db`, and the suite has no `backend`.', tool.where)
        if tool.needs("now") and any(task.now is None for task in tasks):
            raise InputError(f'"{name}" takes `now`. Set `now` in suite.yaml.', tool.where)
