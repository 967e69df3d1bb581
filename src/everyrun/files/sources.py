"""Where a user's code is, going by how a suite or a command names it. Some paths may not exist."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".php", ".jar")


def source_files(reference: str, folder: Path) -> list[Path]:
    """Those that `file.py:name` or `package.module:name` may be in."""
    source = reference.rpartition(":")[0]
    return [folder / source] if source.endswith(".py") else _module_files(source, folder)


def modules_run_by(argv: Sequence[str], folder: Path) -> list[Path]:
    """Those of a command's `-m package.module`, or of an argument like uvicorn's `server:app`."""
    modules = [name for flag, name in pairwise(argv) if flag == "-m"]
    modules += [part.partition(":")[0] for part in argv if ":" in part]
    return [path for module in modules for path in _module_files(module, folder)]


def _module_files(module: str, folder: Path) -> list[Path]:
    parts = module.split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    path = folder.joinpath(*parts)
    return [path.with_suffix(".py"), path / "__init__.py", path / "__main__.py"]
