"""Runs a ThinkingBox dataset's Python tests in the dataset's interpreter, each in a new process.

It speaks everyrun's child protocol. The parent first calls `missing_packages`. After that, each
connection to the socket calls `run_test` once, and is called back with `ask_judge`.
"""

import gc
import inspect
import io
import json
import pkgutil
import runpy
import signal
import socketserver
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

Json = dict[str, Any]

_MODULES = ("", ".common", ".common.chat_types", ".common.judge", ".common.rubrics_judge")
_LONGEST_TEXT = 4000


class _JudgeNeeded(BaseException):
    """Stops a test that is run without a judge. No `except Exception` in the test can hide it."""


class _Test(socketserver.BaseRequestHandler):
    """One test, in a forked process."""

    channel_class: Any

    def handle(self) -> None:
        self._channel = self.channel_class(self.request)
        self._channel.answer_next({"run_test": self._run_test})

    def _run_test(self, request: Json) -> Any:
        effects = {server: json.loads(text) for server, text in request["effects"].items()}
        api = sys.modules["thinkingbox"]
        x = api.TestContext(effects=effects, **request["trial"])
        signal.setitimer(signal.ITIMER_REAL, request["seconds"])  # Its default action is to kill.
        with redirect_stdout(io.StringIO()) as printed:
            result = _run(request, {"x": x, "judge": api.Judge(self._ask)})
        result |= {"prints": printed.getvalue()[-_LONGEST_TEXT:], "metadata": x.metadata}
        return json.loads(json.dumps(result, default=repr, skipkeys=True))

    def _ask(self, material: str, question: str) -> bool:
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            answer: bool | None = self._channel.call("ask_judge", material, str(question))
        finally:
            signal.setitimer(signal.ITIMER_REAL, left)
        if answer is None:
            raise _JudgeNeeded
        return answer


def _run(request: Json, offered: Json) -> Json:
    """The test's outcome. Only an AssertionError is a failure; anything else is a broken test."""
    path = request["path"]
    module = sys.modules["thinkingbox_test"] = ModuleType("thinkingbox_test")
    module.__file__ = path
    try:
        exec(compile(request["source"], path, "exec", dont_inherit=True, optimize=0), vars(module))
        with ExitStack() as stack:
            test = vars(module)[request["function"]]
            returned = _call(test, {}, offered, request["fixtures"], stack)
    except _JudgeNeeded:
        return {"outcome": "judge needed"}
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        failed = isinstance(error, AssertionError)
        message = str(error) if failed else f"{type(error).__name__}: {error}"
        return {
            "outcome": "failed" if failed else "broken",
            "message": message[:_LONGEST_TEXT],
            "line": frames[-1].lineno if frames else None,
        }
    return {"outcome": "passed", "reward": returned if isinstance(returned, int | float) else 1}


def _call(
    function: Callable[..., Any], arguments: Json, offered: Json, fixtures: Json, stack: ExitStack
) -> Any:
    """Call a test or a fixture with what it asks for by name, making each fixture once."""
    wanted = [name for name in inspect.signature(function).parameters if name not in arguments]
    for name in wanted:
        if name in fixtures and name not in offered:
            settings = dict(fixtures[name])
            others = {other: fixtures[other] for other in fixtures if other != name}
            made = _call(
                pkgutil.resolve_name(settings.pop("type")), settings, offered, others, stack
            )
            entered = isinstance(made, AbstractContextManager)
            offered[name] = stack.enter_context(made) if entered else made
    return function(**arguments, **{name: offered[name] for name in wanted if name in offered})


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    """Forks for each connection, with no limit of its own on how many tests run at once."""

    max_children = 100_000
    request_queue_size = 1024


def _missing_packages(names: list[str]) -> list[str]:
    return [name for name in names if not find_spec(name)]


def main(protocol_file: str, address: str) -> None:
    """Make `common.py` importable as `thinkingbox`, and serve tests at the address until killed."""
    protocol = runpy.run_path(protocol_file)
    _Test.channel_class = protocol["BlockingChannel"]
    api = runpy.run_path(str(Path(__file__).with_name("common.py")))
    for suffix in _MODULES:
        module = sys.modules[f"thinkingbox{suffix}"] = ModuleType(f"thinkingbox{suffix}")
        vars(module).update({name: api[name] for name in api if name[0].isupper()}, __path__=[])
        parent, _, name = module.__name__.rpartition(".")
        if parent:
            setattr(sys.modules[parent], name, module)
    with _Server(address, _Test) as server:
        with protocol["parent_socket"]() as parent:
            _Test.channel_class(parent).answer_next({"missing_packages": _missing_packages})
        gc.freeze()  # Or each child's collector would touch, and so copy, every shared page.
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:3])
