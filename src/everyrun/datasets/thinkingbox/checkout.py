"""Finds a checkout's files, and the tests that a path inside it stands for."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from everyrun.datasets.thinkingbox.cases import Case, open_cases
from everyrun.datasets.thinkingbox.forms import load_yaml
from everyrun.files import missing_file
from everyrun.records import InputError, did_you_mean

_BENCHMARK = "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml"
_DEFAULT_AGENT = "think.yaml"
_SERVER_FILES = (".py", ".json", ".yaml")


@dataclass(frozen=True, slots=True)
class Checkout:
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
        """The one that the benchmark is run with, or else the only one."""
        agents = list(self.dataset.glob("agent/*.yaml"))
        return agents[0] if len(agents) == 1 else self.dataset / "agent" / _DEFAULT_AGENT

    def scenario_file(self, name: str, where: str) -> Path:
        if not os.path.isfile(path := self.dataset / "scenario" / f"{name}.yaml"):  # noqa: PTH113
            raise missing_file(path, where)
        return path

    def servers_hash(self) -> str:
        """Of the servers' code and seed data, where those are in the checkout."""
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

    def cases(self, selection: Path) -> list[Case]:
        if not selection.is_relative_to(self.tests):
            return list(self._listed(selection))
        paths = [selection] if selection.is_file() else filter(_holds_tests, selection.rglob("*"))
        files = map(open_cases, sorted(paths))
        return [file.case(name) for file in files for name in file.names]

    def _listed(self, path: Path) -> Iterator[Case]:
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
