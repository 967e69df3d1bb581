"""The `--everyrun-*` options. Each is an argument of `everyrun.run`, and has an ini setting too."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import pytest

_OPTIONS = {
    "agent": ("AGENT", "file.py:function, cmd:COMMAND, a URL, reference, noop or flaky."),
    "model": ("MODEL", "PROVIDER/NAME[@BASE_URL], as the agent."),
    "trials": ("N", "Trials of each task, all of which must pass. Default: 20."),
    "jobs": ("N", "Trials at once. Default: 16."),
    "user_model": ("MODEL", "Plays the user; or `script`."),
    "judge_model": ("MODEL", "Answers `judge` questions."),
    "python": ("PATH", "The interpreter for your own agent or servers."),
}
_ISOLATE = "Give each trial's Python agent, solution and tools a process."
_COMMAND_FLAG = re.compile(r"(?<![\w-])--(agent|(?:user-|judge-)?model|python|isolate)(?![\w-])")


class Settings(NamedTuple):
    arguments: dict[str, Any]
    """For `everyrun.run`."""
    folder: Path
    """What the agent's paths are relative to."""


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("everyrun", "everyrun: each task of a suite.yaml as a test")
    for name, (metavar, text) in _OPTIONS.items():
        group.addoption(_flag(name), metavar=metavar, help=text)
        parser.addini(f"everyrun_{name}", text)
    group.addoption(_flag("isolate"), action="store_true", help=_ISOLATE)
    parser.addini("everyrun_isolate", _ISOLATE, type="bool")


def read_settings(config: pytest.Config) -> Settings | None:
    """None if neither an agent nor a model is named."""
    names = [*_OPTIONS, "isolate"]
    flags = {name: value for name in names if (value := config.getoption(_flag(name)))}
    ini = {name: value for name in names if (value := _read_ini(config, name))}
    here = config.invocation_params.dir
    ini_folder = config.inipath.parent if config.inipath else here
    for given, folder in ((flags, here), (ini, ini_folder)):
        if "python" in given and os.path.lexists(folder / given["python"]):
            given["python"] = str(folder / given["python"])

    if flags.keys() & {"agent", "model"}:
        arguments = {name: ini[name] for name in ini.keys() - {"agent", "model"}} | flags
        return Settings(_with_numbers(arguments), here)
    if ini.keys() & {"agent", "model"}:
        return Settings(_with_numbers(ini | flags), ini_folder)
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


def _read_ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(f"everyrun_{name}")
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"everyrun_{name}: {error}") from None


def _with_numbers(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in arguments.keys() & {"trials", "jobs"}:
        written = str(arguments[name])
        if not re.fullmatch("[1-9][0-9]{0,3}|10000", written):
            raise pytest.UsageError(
                f'{_flag(name)} must be a whole number from 1 to 10000, and is "{written}".'
            )
        arguments[name] = int(written)
    return arguments
