"""Reads the test cases in one file. A Python file is parsed, and never imported."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyrun.datasets.thinkingbox.forms import (
    CaseForm,
    YamlCasesForm,
    as_form,
    parse_yaml,
    read_form,
)
from everyrun.files import read_text
from everyrun.records import InputError

_YAML_TEST_FUNCTION = "__tb_test_fn"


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
class Case:
    uid: str
    form: CaseForm
    code: Code
    line: int = 1

    @property
    def where(self) -> str:
        return f"{self.code.path}:{self.line}"


class PythonFile:
    """A test's YAML is only read when the test is asked for, since that is most of the work."""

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

    def case(self, name: str) -> Case:
        node, defaults = self._tests[name]
        settings = _overlay(defaults, self._settings(node.body[0]))
        form = as_form(CaseForm, settings, self._path, node.lineno, f'test "{name}"')
        lines = list(self._helpers)
        lines[_span(node)] = self._lines[_span(node)]
        code = Code(self._path, "\n".join(lines).rstrip(), name, _may_ask_judge(node))
        return Case(f"{self._path.name}:{name}", form, code, node.lineno)

    def _settings(self, node: Any) -> dict[str, Any]:
        text = textwrap.dedent(node.value.value[1:])
        settings = parse_yaml(text, self._path, node.lineno) or {}
        if not isinstance(settings, dict):
            where = f"{self._path}:{node.lineno}"
            raise InputError('a string that starts with "!" must hold `key: value` lines.', where)
        return settings


class YamlFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        cases = read_form(YamlCasesForm, path).test_cases
        self._forms = {form.uid.rpartition(":")[2]: form for form in cases}
        if len(self._forms) < len(cases):
            raise InputError("two of its tests have the same `uid`.", str(path))
        self.names = list(self._forms)

    def case(self, name: str) -> Case:
        form = self._forms[name]
        tree = _parse(form.test_code, self._path)
        asks = any(_may_ask_judge(n) for n in ast.walk(tree) if isinstance(n, ast.FunctionDef))
        code = Code(self._path, form.test_code, _YAML_TEST_FUNCTION, asks)
        return Case(f"{self._path.name}:{name}", form, code)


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


def _overlay(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A key replaces the default whole, but tags add up."""
    if isinstance(defaults.get("tags"), list) and isinstance(own.get("tags"), list):
        own = own | {"tags": defaults["tags"] + own["tags"]}
    return defaults | own


def _span(node: ast.FunctionDef) -> slice:
    first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
    return slice(first - 1, node.end_lineno)


def _may_ask_judge(node: ast.FunctionDef) -> bool:
    """Every test takes `judge`, and few use it. A fixture can get hold of it too."""
    takes_fixture = any(name not in ("x", "judge") for name in _parameters(node))
    return takes_fixture or any(isinstance(n, ast.Name) and n.id == "judge" for n in ast.walk(node))


def _parameters(node: ast.FunctionDef) -> Iterator[str]:
    return (parameter.arg for parameter in (*node.args.args, *node.args.kwonlyargs))
