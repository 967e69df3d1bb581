"""Runs a ThinkingBox dataset's Python tests in the dataset's interpreter, each in a new process.

A connection to the socket is one test. It sends a line of JSON with the test and the trial, then a
line for each server's effects. It is sent questions for the judge, if any, and then the result.
"""

import gc
import inspect
import io
import json
import os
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


class _Test(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self._request = request = json.loads(self.rfile.readline())
        effects = {name: json.loads(self.rfile.readline()) for name in request["servers"]}
        api = sys.modules["thinkingbox"]
        x = api.TestContext(effects=effects, **request["trial"])
        signal.setitimer(signal.ITIMER_REAL, request["seconds"])  # Its default action is to kill.
        with redirect_stdout(io.StringIO()) as printed:
            result = _run(request, {"x": x, "judge": api.Judge(self._ask)})
        self._send(result | {"prints": printed.getvalue()[-_LONGEST_TEXT:], "metadata": x.metadata})

    def _ask(self, material: str, question: str) -> bool:
        if not self._request["judge"]:
            raise _JudgeNeeded
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        self._send({"ask": [material, str(question)]})
        answer: bool = json.loads(self.rfile.readline())
        signal.setitimer(signal.ITIMER_REAL, left)
        return answer

    def _send(self, message: Json) -> None:
        self.wfile.write(json.dumps(message, default=repr, skipkeys=True).encode() + b"\n")


def _run(request: Json, offered: Json) -> Json:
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
    max_children = 100_000
    request_queue_size = 1024


def main(address: str, *packages: str) -> None:
    """Once it listens, it prints those of the packages that this interpreter lacks."""
    api = runpy.run_path(str(Path(__file__).with_name("common.py")))
    for suffix in _MODULES:
        module = sys.modules[f"thinkingbox{suffix}"] = ModuleType(f"thinkingbox{suffix}")
        vars(module).update({name: api[name] for name in api if name[0].isupper()}, __path__=[])
        parent, _, name = module.__name__.rpartition(".")
        if parent:
            setattr(sys.modules[parent], name, module)
    with _Server(address, _Test) as server:
        print(json.dumps([name for name in packages if not find_spec(name)]), flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nobody reads the pipe any more.
        gc.freeze()  # Or each child's collector would touch, and so copy, every shared page.
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
