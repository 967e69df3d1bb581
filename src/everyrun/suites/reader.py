"""Reads a suite in everyrun's own format: suite.yaml, and the files that it names."""

import inspect
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from everyrun.backends.config import BACKENDS, BackendConfig, BackendContext, config_class
from everyrun.environ import given_variables
from everyrun.files import (
    SCRIPT_SUFFIXES,
    Document,
    files_named_by,
    find_files,
    fingerprint,
    modules_run_by,
    read_text,
    read_yaml,
    source_files,
    stable_hash,
    validate,
)
from everyrun.grading import Injection
from everyrun.processes import Command, Variables, expand, load_object, without_given
from everyrun.records import Ignored, InputError, Task
from everyrun.sandbox import Environment
from everyrun.suites.families import read_members
from everyrun.suites.forms import ServerForm, SuiteForm
from everyrun.suites.secrets import remember_data, remember_settings
from everyrun.suites.suite import Suite
from everyrun.suites.tasks import TaskReader, read_edit, verify_unique_ids
from everyrun.tools import Service, ToolInfo, ToolServer, load_tools
from everyrun.tools.mcp_servers import HttpServer, StdioServer

LIBRARY = Path(__file__).parent.parent / "library"
"""The folder of the bundled suites."""


def read_suite(path: Path, python: str | None, isolate: bool) -> Suite:
    """The suite that this suite.yaml describes. The other arguments are `load_suite`'s."""
    document = read_yaml(path)
    if isinstance(document.data, list):
        raise InputError("this is a list of tasks. Name the suite's folder instead.", str(path))
    remember_settings(document.data, path.parent)
    with_backend: Any = SuiteForm[config_class(document)]  # type: ignore[misc]
    form: SuiteForm[BackendConfig] = validate(with_backend, document)
    kind = form.backend.type if form.backend else None
    schemes = form.backend.url_schemes if form.backend else ()
    variables = Variables(
        kind, without_given(form.env), python or sys.executable, url_schemes=schemes
    )
    variables.server_url = getattr(form.backend, "url", None)
    environment = Environment(variables=variables)
    isolate |= form.isolate
    environment.isolate(agents=isolate or bool(python), tools=isolate, python=python)
    environment.tool_files = _tool_files(form, document)
    if path.parent.parent != LIBRARY:
        variables.where = document.where("env")
        folders = {path.parent, Path.cwd(), *(file.parent for file, _ in environment.tool_files)}
        variables.read_env_files(folders)
        if shared := variables.other_stores():
            environment.warnings.append(
                f"Only the suite's backend is copied, so trials can write to the other stores that "
                f"these name: {', '.join(shared)}. If your code uses them, set them in `env`."
            )
    with variables.guarding():
        return _read(form, document, environment)


def _read(form: SuiteForm[BackendConfig], document: Document, environment: Environment) -> Suite:
    """The part of `read_suite` that imports the user's code."""
    path, folder, isolation = document.path, document.path.parent, environment.isolation
    name = form.name or folder.resolve().name

    setup_files: list[Path] = []
    files = [path, *(file for file, _ in environment.tool_files)]
    environment.tools = () if isolation.tools else load_tools(environment.tool_files)
    environment.servers = _read_servers(form, document, environment.variables, files)
    service_files: list[Path] = []
    environment.services = _read_services(form, document, service_files)
    environment.service_files = service_files
    files += service_files
    if form.backend:
        context = BackendContext(document, environment.variables, setup_files)
        with BACKENDS.calling(form.backend.type):
            environment.backend = form.backend.build(context)
        environment.ignored = Ignored(tuple(form.backend.ignore))
        environment.where = context.where("ignore")
        scripts = [file for file in setup_files if file.suffix in SCRIPT_SUFFIXES]
        setup: list[Path | str] = [repr(form.backend), *scripts]
        environment.setup_reads = environment.variables.read_by(setup, given_variables())

    policy = _read_policy(form, document, files)
    has_backend = form.backend is not None
    if form.invariants and (not form.backend or form.backend.type == "python"):
        raise InputError(
            "`invariants` are SQL, and this suite has no `backend` that runs SQL. Give its tasks "
            "a `check` function instead.",
            document.where("invariants"),
        )
    task_reader = TaskReader(
        folder,
        policy,
        form.now,
        has_backend,
        files,
        isolation.agents,
        invariants=form.invariants,
        user_tools=tuple(form.user_tools),
        greeting=form.greeting,
    )
    tasks: list[Task] = []
    for source, *at in _task_locations(form, document, files):
        if isinstance(written := source.at(*at), dict) and "for_each" in written:
            tasks += map(task_reader.read, read_members(source, at, folder, environment, files))
        else:
            tasks.append(task_reader.read(source, *at))
    verify_unique_ids(tasks)
    _verify_env(form, document, tasks)

    def verify_against(tools: Sequence[ToolInfo]) -> None:
        _verify_tools(tools, tasks, has_backend)
        task_reader.fit_calls([tool.spec for tool in tools])

    environment.on_described = verify_against
    verify_against([tool.info for tool in environment.tools])
    bundled = folder.parent == LIBRARY
    suite = Suite(
        name,
        folder.name if bundled else str(path.resolve()),
        tasks,
        environment,
        fingerprint(name, folder, {*files, *setup_files}),
        _start_state(form.backend, folder, setup_files),
        _read_injections(form, document),
        folder=None if bundled else folder.resolve(),
        setup_is_files=all(
            isinstance(step, str) for step in getattr(form.backend, "setup", [None])
        ),
    )
    remember_data(suite, [*files, *setup_files])
    return suite


def _start_state(backend: BackendConfig | None, folder: Path, files: list[Path]) -> str:
    """A hash of the files and the settings from which the backend builds its template."""
    digest = fingerprint("", folder, files, git=False).hash
    if settings := backend and backend.start_settings():
        return stable_hash((digest, settings))
    return digest


def _read_policy(form: SuiteForm[BackendConfig], document: Document, files: list[Path]) -> str:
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


def _tool_files(form: SuiteForm[BackendConfig], document: Document) -> list[tuple[Path, str]]:
    return [
        (path.absolute(), document.where("tools", index))
        for index, entry in enumerate(form.tools)
        if not isinstance(entry, ServerForm)
        for path in find_files(document.path.parent, entry, document.where("tools", index))
    ]


def _read_servers(
    form: SuiteForm[BackendConfig], document: Document, variables: Variables, files: list[Path]
) -> list[ToolServer]:
    folder = document.path.parent
    servers: list[ToolServer] = []
    for index, entry in enumerate(form.tools):
        if not isinstance(entry, ServerForm):
            continue
        argv, where = tuple(entry.command), document.where("tools", index)
        command = Command(argv, folder.absolute(), entry.env, variables.python, where, variables)
        if entry.url is None:
            servers.append(StdioServer(command, warm=entry.warm))
        else:
            started = command if argv else None
            http = HttpServer(entry.url, entry.headers, entry.transport, started, entry.warm, where)
            servers.append(http)
        # The server's own code, as far as its command shows it. Some may not exist.
        scripts = [Path(p) for p in argv if p.endswith(SCRIPT_SUFFIXES) and os.path.isfile(p)]  # noqa: PTH113
        files += files_named_by(argv, folder)
        files += [*filter(Path.is_absolute, scripts), *modules_run_by(argv, folder)]
    return servers


def _read_services(
    form: SuiteForm[BackendConfig], document: Document, files: list[Path]
) -> list[Service]:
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


def _read_injections(form: SuiteForm[BackendConfig], document: Document) -> list[Injection]:
    return [
        Injection(
            each.text.strip(),
            [read_edit(write, document.where("injections", index)) for write in each.writes],
            each.tools,
            each.tasks,
            document.where("injections", index),
        )
        for index, each in enumerate(form.injections)
    ]


def _task_locations(
    form: SuiteForm[BackendConfig], suite: Document, files: list[Path]
) -> Iterator[tuple[Any, ...]]:
    """For each task, its document and its path there."""
    for index, entry in enumerate(form.tasks):
        if not isinstance(entry, str):
            is_listed = isinstance(suite.at("tasks"), list)
            yield (suite, "tasks", index) if is_listed else (suite, "tasks")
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


def _verify_tools(tools: Sequence[ToolInfo], tasks: Sequence[Task], has_backend: bool) -> None:
    for tool in tools:
        name = tool.spec.name
        if tool.wants.get("db") and not has_backend:
            raise InputError(f'"{name}" takes `db`, and the suite has no `backend`.', tool.where)
        if tool.wants.get("now") and any(task.now is None for task in tasks):
            raise InputError(f'"{name}" takes `now`. Set `now` in suite.yaml.', tool.where)


def _verify_env(form: SuiteForm[BackendConfig], document: Document, tasks: Sequence[Task]) -> None:
    known = ["python", *(f"service_{name}" for name in form.services)]
    known += ["now"] if all(task.now for task in tasks) else []
    if form.backend:
        known += ["db_url"] if form.backend.type == "postgres" else ["db_url", "db_path"]
    for name, text in form.env.items():
        expand(text, dict.fromkeys(known, ""), document.where("env", name))
