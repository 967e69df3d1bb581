"""Hashes of the files that a run depends on, so that a later change to them is noticed."""

import ast
import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from everyrun.records import Fingerprint


def fingerprint(name: str, root: Path, paths: Iterable[Path], *, git: bool = True) -> Fingerprint:
    """Covers the files, and the Python files that they import from beside them or from `root`."""
    root = root.resolve()
    pending = [path.resolve() for path in paths]
    hashes: dict[str, str] = {}
    while pending:
        path = pending.pop()
        label = Path(os.path.relpath(path, root)).as_posix()
        if label not in hashes and path.is_file():
            with path.open("rb") as file:
                hashes[label] = hashlib.file_digest(file, "sha256").hexdigest()
            pending += local_imports(path, root)
    files = dict(sorted(hashes.items()))
    whole = hashlib.sha256(repr(list(files.items())).encode()).hexdigest()
    return Fingerprint(name, whole, files, git_commit(root) if git else None)


def changed_files(before: Fingerprint, after: Fingerprint) -> list[str]:
    """Each difference in words: "tools.py changed"."""
    old, new = before.files, after.files
    return [
        f"{name} {'is new' if name not in old else 'is gone' if name not in new else 'changed'}"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]


def git_commit(folder: Path) -> str | None:
    try:
        result = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return result.stdout.strip() if result.returncode == 0 else None


def local_imports(path: Path, *roots: Path) -> Iterator[Path]:
    """Where the modules that a Python file imports would be, beside it or under the roots."""
    try:
        tree = ast.parse(path.read_bytes() if path.suffix == ".py" else "")
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        homes = path.parents[level - 1 : level] if level else (path.parent, *roots)
        for alias in node.names:
            parts = f"{package}.{alias.name}".strip(".").split(".")
            for home in homes:
                for length in range(1, len(parts) + 1):
                    module = home.joinpath(*parts[:length])
                    yield from (module.with_name(f"{module.name}.py"), module / "__init__.py")
