"""Imports tau2-bench so that it can call no model and read no `.env`, and then does one job.

    main.py describe SETTINGS OUTPUT    writes the domains' tools, prompts and tasks to a file
    main.py serve SETTINGS SOCKET       gives each connection a process with a fresh environment

SETTINGS is a JSON file of `checkout.Settings`.
"""

import json
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

_OURS = ("everyrun", "everyrun.processes", "everyrun.datasets", "everyrun.datasets.tau2")
_REPLACED = ("litellm", "litellm.caching", "litellm.caching.caching", "litellm.main")
"""Its only model client, which would download a price list when it is imported."""


def _package(name: str, folder: Path) -> None:
    """Make a package's modules importable, without running its `__init__.py`."""
    sys.modules[name] = package = ModuleType(name)
    package.__path__ = [str(folder)]


def main(job: str, settings_file: str, target: str) -> None:
    settings = json.loads(Path(settings_file).read_text(encoding="utf-8"))
    for name in _OURS:
        _package(name, Path(__file__).parents[4].joinpath(*name.split(".")))
    _package("tau2", Path(settings["root"], "src", "tau2"))
    no_model = MagicMock(**{"completion.side_effect": RuntimeError("it may call no model")})
    sys.modules.update(dict.fromkeys(_REPLACED, no_model), dotenv=MagicMock())

    from everyrun.datasets.tau2.scripts import domains, server

    if job == "describe":
        Path(target).write_text(json.dumps(domains.describe(settings)), encoding="utf-8")
    else:
        server.serve(settings, target)


if __name__ == "__main__":
    del sys.path[0]
    main(*sys.argv[1:4])
