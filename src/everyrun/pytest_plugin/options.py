"""The `--everyrun-*` options. Each is an argument of `everyrun.run`, and has an ini setting too."""

import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from everyrun.options import OPTIONS

_OPTIONS = {keyword: option for keyword, option in OPTIONS.items() if option.pytest}
_NAMES = "|".join(keyword.replace("_", "-") for keyword in _OPTIONS)
_COMMAND_FLAG = re.compile(rf"(?<![\w-])--({_NAMES})(?![\w-])")


class PluginSettings(NamedTuple):
    """What the command line and the ini file ask the plugin to test."""

    arguments: dict[str, Any]
    """For `everyrun.run`."""
    folder: Path
    """What the agent's paths are relative to."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("everyrun", "everyrun: each task of a suite.yaml as a test")
    for name, option in _OPTIONS.items():
        text = option.pytest if isinstance(option.pytest, str) else option.help.partition(" [")[0]
        text += f" Default: {option.default}." if option.default else ""
        if option.kind is bool:
            group.addoption(_flag(name), action="store_true", help=text)
            parser.addini(f"everyrun_{name}", text, type="bool")
        else:
            group.addoption(_flag(name), action="append", metavar=option.metavar, help=text)
            parser.addini(f"everyrun_{name}", text)


def read_settings(config: pytest.Config) -> PluginSettings | None:
    """None if neither an agent nor a model is named."""
    flags = {name: value for name in _OPTIONS if (value := _read_flag(config, name))}
    ini = {name: value for name in _OPTIONS if (value := _read_ini(config, name))}
    here = config.invocation_params.dir
    ini_folder = config.inipath.parent if config.inipath else here
    for given, folder in ((flags, here), (ini, ini_folder)):
        if "python" in given and os.path.lexists(folder / given["python"]):
            given["python"] = str(folder / given["python"])

    if flags.keys() & {"agent", "model"}:
        arguments = {name: ini[name] for name in ini.keys() - {"agent", "model"}} | flags
        return PluginSettings(_with_numbers(arguments), here)
    if ini.keys() & {"agent", "model"}:
        return PluginSettings(_with_numbers(ini | flags), ini_folder)
    if flags:
        raise pytest.UsageError(
            f"{_flag(next(iter(flags)))} needs --everyrun-agent or --everyrun-model."
        )
    return None


def in_pytest_terms(message: str) -> str:
    """A message that names flags of `everyrun run`, with the options that stand for them here."""
    return _COMMAND_FLAG.sub(r"--everyrun-\1", message)


def _flag(name: str) -> str:
    return f"--everyrun-{name.replace('_', '-')}"


def _read_flag(config: pytest.Config, name: str) -> Any:
    values = config.getoption(_flag(name))
    if not isinstance(values, list):
        return values
    if len(set(values)) > 1:
        raise pytest.UsageError(
            f"{_flag(name)} takes one value, and was given several. Keep the one that you mean, "
            f"or move a default from addopts to the ini setting everyrun_{name}."
        )
    return values[0]


def _read_ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(f"everyrun_{name}")
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"everyrun_{name}: {error}") from None


def _with_numbers(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in [name for name in arguments if _OPTIONS[name].kind in (int, int | None)]:
        written, most = str(arguments[name]), _OPTIONS[name].most or math.inf
        if not re.fullmatch("[1-9][0-9]{0,17}", written) or int(written) > most:
            raise pytest.UsageError(
                f'{_flag(name)} must be a whole number from 1 to {most}, and is "{written}".'
            )
        arguments[name] = int(written)
    return arguments
