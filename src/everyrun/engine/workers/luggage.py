"""The user's files, packed for a worker that shares no disk with the run."""

import base64
import io
import os
import subprocess
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from everyrun.engine.workers.messages import Brief
from everyrun.records import Fingerprint, Refused
from everyrun.suites import Suite

MAX_BYTES = 256 * 2**20
_INSTALLED = ("__pycache__", "node_modules")


def pack_files(suites: Sequence[Suite], agent: Fingerprint | None, directory: Path) -> str:
    """The suites' folders, the agent's, and whatever either is known to read from elsewhere."""
    named = {directory / name for name in agent.files} if agent else set()
    folders = {path.parent for path in named}
    for suite in suites:
        if suite.folder:
            folders.add(suite.folder)
            named |= {suite.folder / name for name in suite.fingerprint.files}
    found = {path for folder in folders for path in _own_files(folder)}
    paths = {Path(os.path.normpath(path)) for path in named | found if path.is_file()}
    sizes = {path: path.stat().st_size for path in sorted(paths)}
    if sum(sizes.values()) > MAX_BYTES:
        raise Refused(
            f"--cluster: the suite's and the agent's folders hold over {MAX_BYTES >> 20} MB, and "
            f"the largest file is {max(sizes, key=lambda path: sizes[path])}. Move what workers do "
            "not need, or have git ignore it."
        )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sizes:
            archive.write(path)
    return base64.b64encode(packed.getvalue()).decode()


def unpack_files(brief: Brief, root: Path) -> Brief:
    """The brief with its paths moved: /home/ada/suite is now under `root` as home/ada/suite."""
    assert brief.archive is not None
    agent = brief.options.agent
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(brief.archive))) as archive:
        for entry in archive.infolist():
            Path(archive.extract(entry, root)).chmod(entry.external_attr >> 16 & 0o700 | 0o600)
            if agent and str(root) not in agent:
                agent = _moved_in(agent, f"/{entry.filename}", root)

    def moved(path: str) -> str:
        return f"{root}{path}" if path.startswith("/") else path  # Or else a bundled name.

    Path(moved(brief.directory)).mkdir(parents=True, exist_ok=True)
    options = replace(brief.options, suites=tuple(map(moved, brief.options.suites)), agent=agent)
    return replace(brief, options=options, directory=moved(brief.directory), archive=None)


def _moved_in(agent: str, path: str, root: Path) -> str:
    before, found, after = agent.partition(path)
    starts_a_word = before[-1:] in ("", " ", ":", "'", '"')
    return f"{before}{root}{path}{after}" if found and starts_a_word else agent


def _own_files(folder: Path) -> list[Path]:
    """Not hidden files, which hold keys, nor installed packages, nor what git ignores."""
    files = list(_walk(folder))
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
        listed = subprocess.run(
            [*command, "--directory"], cwd=folder, capture_output=True, check=True, timeout=60
        )
        ignored = {folder / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name}
        if folder not in ignored:
            return [path for path in files if ignored.isdisjoint([path, *path.parents])]
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name in _INSTALLED:
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from _walk(path)
