"""Finds a checkout's files, and reads its test cases. A Python file is parsed, never imported."""

import ast
import hashlib
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from everyrun.datasets.thinkingbox.forms import (
    CaseForm,
    YamlCasesForm,
    as_form,
    load_yaml,
    parse_yaml,
    read_form,
)
from everyrun.files import missing_file, read_text
from everyrun.records import InputError, did_you_mean

_YAML_TEST_FUNCTION = "__tb_test_fn"
_BENCHMARK = "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml"
_DEFAULT_AGENT = "think.yaml"
_SERVER_FILES = (".py", ".json", ".yaml")


@dataclass(frozen=True, slots=True)
class Code:
    """A test function, in the text of its file with the other tests blanked out."""

    path: Path
    source: str
    function: str
    may_ask_judge: bool

    def statement(self, line: int) -> str:
        """The assertion on that line, which may run over several, as one line."""
        for node in ast.walk(ast.parse(self.source)):
            if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
                return ast.unparse(node)[:300]
        return "AssertionError"


@dataclass(frozen=True, slots=True)
class DatasetCase:
    """One test case: its settings, and the code that grades it."""

    uid: str
    form: CaseForm
    code: Code
    line: int = 1

    @property
    def where(self) -> str:
        return f"{self.code.path}:{self.line}"


class PythonFile:
    """The test cases in a Python file. A case's YAML, which is slow, is read when asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = read_text(path)
        self._lines = text.split("\n")
        self._helpers = list(self._lines)
        self._tests: dict[str, tuple[ast.FunctionDef, dict[str, Any]]] = {}
        defaults: dict[str, Any] = {}
        for node in _parse(text, path).body:
            if _has_settings(node):
                defaults = defaults | self._settings(node)
            elif isinstance(node, ast.FunctionDef) and _has_settings(node.body[0]):
                if node.name in self._tests:
                    first = self._tests[node.name][0].lineno
                    where = f"{path}:{node.lineno}"
                    raise InputError(f'"{node.name}" is already on line {first}.', where)
                self._tests[node.name] = node, defaults
                self._helpers[_span(node)] = [""] * len(self._lines[_span(node)])
        self.names = list(self._tests)

    def case(self, name: str) -> DatasetCase:
        node, defaults = self._tests[name]
        settings = defaults | (own := self._settings(node.body[0]))
        if isinstance(defaults.get("tags"), list) and isinstance(own.get("tags"), list):
            settings["tags"] = defaults["tags"] + own["tags"]  # Any other key is replaced whole.
        form = as_form(CaseForm, settings, self._path, node.lineno, f'test "{name}"')
        lines = list(self._helpers)
        lines[_span(node)] = self._lines[_span(node)]
        code = Code(self._path, "\n".join(lines).rstrip(), name, _may_ask_judge(node))
        return DatasetCase(f"{self._path.name}:{name}", form, code, node.lineno)

    def _settings(self, node: Any) -> dict[str, Any]:
        text = textwrap.dedent(node.value.value[1:])
        settings = parse_yaml(text, self._path, node.lineno) or {}
        if not isinstance(settings, dict):
            where = f"{self._path}:{node.lineno}"
            raise InputError('a string that starts with "!" must hold `key: value` lines.', where)
        return settings


class YamlFile:
    """The test cases in a YAML file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        cases = read_form(YamlCasesForm, path).test_cases
        self._forms = {form.uid.rpartition(":")[2]: form for form in cases}
        if len(self._forms) < len(cases):
            raise InputError("two of its tests have the same `uid`.", str(path))
        self.names = list(self._forms)

    def case(self, name: str) -> DatasetCase:
        form = self._forms[name]
        tree = _parse(form.test_code, self._path)
        asks = any(_may_ask_judge(n) for n in ast.walk(tree) if isinstance(n, ast.FunctionDef))
        code = Code(self._path, form.test_code, _YAML_TEST_FUNCTION, asks)
        return DatasetCase(f"{self._path.name}:{name}", form, code)


def open_cases(path: Path) -> PythonFile | YamlFile:
    return PythonFile(path) if path.suffix == ".py" else YamlFile(path)


def _parse(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text, path)
    except SyntaxError as error:
        where = f"{path}:{error.lineno or 1}"
        raise InputError(f"this is not valid Python: {error.msg}.", where) from None


def _has_settings(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Constant(str(text))):
            return text.startswith("!")
    return False


def _span(node: ast.FunctionDef) -> slice:
    first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
    return slice(first - 1, node.end_lineno)


def _may_ask_judge(node: ast.FunctionDef) -> bool:
    """Every test takes `judge`, and few use it. A fixture can get hold of it too."""
    takes_fixture = any(p.arg not in ("x", "judge") for p in node.args.args + node.args.kwonlyargs)
    return takes_fixture or any(isinstance(n, ast.Name) and n.id == "judge" for n in ast.walk(node))


@dataclass(frozen=True, slots=True)
class Checkout:
    """A folder of ThinkingBox data, and where its parts are."""

    root: Path
    dataset: Path
    """The folder with agent/, scenario/ and test_case/."""

    @property
    def tests(self) -> Path:
        return self.dataset / "test_case"

    def servers_file(self) -> Path:
        usual = self.root / "servers" / "servers.yaml"
        places = usual, self.root / "servers.yaml", self.dataset / "servers.yaml"
        return next((path for path in places if path.is_file()), usual)

    def agent_file(self) -> Path:
        """The only agent file, or else the one that the benchmark is run with."""
        agents = list(self.dataset.glob("agent/*.yaml"))
        return agents[0] if len(agents) == 1 else self.dataset / "agent" / _DEFAULT_AGENT

    def scenario_file(self, name: str, where: str) -> Path:
        if not os.path.isfile(path := self.dataset / "scenario" / f"{name}.yaml"):  # noqa: PTH113
            raise missing_file(path, where)
        return path

    def servers_hash(self) -> str:
        """A hash of the servers' code and seed data, where those are in the checkout."""
        digest = hashlib.sha256()
        for folder, folders, names in os.walk(self.root / "servers"):
            folders[:] = sorted(n for n in folders if n[0] != "." and n not in ("tests", "build"))
            for path in (Path(folder, name) for name in sorted(names)):
                if path.suffix in _SERVER_FILES and path.is_file():
                    digest.update(os.fsencode(path.relative_to(self.root)) + path.read_bytes())
        return digest.hexdigest()

    def selection(self, path: Path) -> Path:
        """The test list, test file or folder of tests that the path stands for."""
        if path == self.root and (self.root / _BENCHMARK).is_file():
            return self.root / _BENCHMARK
        if path in (self.root, self.dataset):
            return self.tests
        if path.is_file() or path.is_relative_to(self.tests):
            return path
        if len(lists := list(path.glob("testlist*.yaml"))) == 1:
            return lists[0]
        raise InputError(
            "name this checkout, a test list in it, or a file or folder under test_case/.",
            str(path),
        )

    def cases(self, selection: Path) -> list[DatasetCase]:
        """The cases in a test list, a test file or a folder of them."""
        if not selection.is_relative_to(self.tests):
            return list(self._listed(selection))
        paths = [selection] if selection.is_file() else filter(_holds_tests, selection.rglob("*"))
        files = map(open_cases, sorted(paths))
        return [file.case(name) for file in files for name in file.names]

    def _listed(self, path: Path) -> Iterator[DatasetCase]:
        uids = load_yaml(path)
        if not isinstance(uids, list) or not all(isinstance(u, str) and ":" in u for u in uids):
            raise InputError("a test list has lines such as `- file.py:test_name`.", str(path))
        opened = cache(lambda name: open_cases(self._test_file(name, str(path))))
        for uid in dict.fromkeys(uids):
            file_name, _, name = uid.partition(":")
            if name not in (file := opened(file_name)).names:
                hint = did_you_mean(name, file.names)
                raise InputError(f'{file_name} has no test "{name}".{hint}', str(path))
            yield file.case(name)

    def _test_file(self, name: str, where: str) -> Path:
        """In test_case/, or in the folder there that is named by the longest start of its name."""
        words = Path(name).stem.split("_")
        for folder in ("", *("_".join(words[:count]) for count in range(len(words), 0, -1))):
            if os.path.isfile(self.tests / folder / name):  # noqa: PTH113
                return self.tests / folder / name
        hint = did_you_mean(name, (p.name for p in self.tests.rglob("*") if _holds_tests(p)))
        raise InputError(f'there is no test file "{name}".{hint}', where)


def find_checkout(path: Path) -> Checkout | None:
    """The checkout that this file or folder is, or is inside."""
    for folder in (path, *path.parents):
        for dataset in (folder / "dataset", folder):
            if all((dataset / name).is_dir() for name in ("scenario", "test_case")):
                beside = (dataset.parent / "servers").is_dir() or dataset.name == "dataset"
                return Checkout(dataset.parent if beside else dataset, dataset)
    return None


def _holds_tests(path: Path) -> bool:
    settings = path.name == "conftest.yaml" or path.name.endswith(".meta.yaml")
    return path.suffix in (".py", ".yaml") and not settings and not path.name.startswith(".")
