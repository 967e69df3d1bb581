"""The user's files, packed for a worker that shares no disk with the run."""

import io
import os
import re
import subprocess
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from everyrun.records import Fingerprint, Refused, RunOptions
from everyrun.suites import Suite

MAX_BYTES = 256 * 2**20
_INSTALLED = ("__pycache__", "node_modules")


@dataclass(frozen=True, slots=True)
class RunSetup:
    """What a worker needs in order to load the run's suites and agent, and to check its copies."""

    options: RunOptions
    directory: str
    fingerprints: list[Fingerprint]
    """Of the suites and the agent, as the run read them."""
    base_urls: dict[str, str | None]
    solution_writes: dict[str, list[str] | None]
    """By task, the tables that its solution changed when the run played it, if it has."""
    archive: bytes | None = None
    """The files, as a zip, for a worker that may be on another machine."""
    copied: dict[str, str | None] = field(default_factory=dict)
    """By suite, a digest of the data that its `copy_of` found."""
    members: dict[tuple[str, str], str] = field(default_factory=dict)
    """By suite and task, the digest of each member of a family."""


def pack_files(suites: Sequence[Suite], agent: Fingerprint | None, directory: Path) -> bytes:
    """A zip of what workers need, by absolute path. Raises Refused if that cannot be sent."""
    packed = io.BytesIO()
    try:
        paths = sorted(_needed(suites, agent, directory))
        _verify_size(paths)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for path in paths:
                archive.write(path)
    except OSError as error:
        raise Refused(f"--cluster: {error.filename} cannot be sent: {error.strerror}.") from None
    except UnicodeEncodeError as error:
        raise Refused(f"--cluster: the name {'/' + error.object!a} is not UTF-8.") from None
    return packed.getvalue()


def unpack_files(setup: RunSetup, root: Path) -> RunSetup:
    """The setup with its paths moved: /home/ada/suite is now under `root` as home/ada/suite."""
    assert setup.archive is not None
    with zipfile.ZipFile(io.BytesIO(setup.archive)) as archive:
        for entry in archive.infolist():
            Path(archive.extract(entry, root)).chmod(entry.external_attr >> 16 & 0o700 | 0o600)
        paths = [f"/{name}" for name in archive.namelist()]
    agent = setup.options.agent and _moved_in(setup.options.agent, paths, root)

    def moved(path: str) -> str:
        return f"{root}{path}" if path.startswith("/") else path  # Or else a bundled name.

    Path(moved(setup.directory)).mkdir(parents=True, exist_ok=True)
    options = replace(setup.options, suites=tuple(map(moved, setup.options.suites)), agent=agent)
    return replace(setup, options=options, directory=moved(setup.directory), archive=None)


def _moved_in(agent: str, paths: Sequence[str], root: Path) -> str:
    named = "|".join(re.escape(path) for path in paths if path in agent)
    starts_a_word = r"""(?<![^ :='"])"""
    return re.sub(f"{starts_a_word}(?={named})", lambda _: str(root), agent) if named else agent


def _needed(suites: Sequence[Suite], agent: Fingerprint | None, directory: Path) -> set[Path]:
    """The suites' folders, the agent's, and whatever either is known to read from elsewhere."""
    named: set[Path] = set()
    folders: set[Path] = set()
    if agent:
        code = {Path(os.path.normpath(directory / name)) for name in agent.files}
        installed = {p for p in code if p.parent.name == "bin" and not p.is_relative_to(directory)}
        named = code - installed
        # A command such as `npm start` names no file, and finds them all where it is run.
        folders = {path.parent for path in named} or {directory}
    for suite in suites:
        if suite.folder:
            folders.add(suite.folder)
            named |= {suite.folder / name for name in suite.fingerprint.files}
    found = {path for folder in folders for path in _own_files(folder)}
    paths = {path for path in named if path.is_file()} | found
    return {Path(os.path.normpath(path)) for path in paths}


def _verify_size(paths: Sequence[Path]) -> None:
    sizes = {path: path.stat().st_size for path in paths}
    if sum(sizes.values()) > MAX_BYTES:
        raise Refused(
            f"--cluster: the suite's and the agent's folders hold over {MAX_BYTES >> 20} MB, and "
            f"the largest file is {max(sizes, key=lambda path: sizes[path])}. Move what workers do "
            "not need, or have git ignore it."
        )


def _own_files(folder: Path) -> list[Path]:
    """Not hidden files, which hold keys, nor installed packages, nor what git ignores.

    An ignored folder, such as one for logs, arrives empty.
    """
    files = list(_walk(folder))
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
        listed = subprocess.run(
            [*command, "--directory"], cwd=folder, capture_output=True, check=True, timeout=60
        )
        ignored = {folder / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name}
        if folder not in ignored:
            ignored_files = {path for path in ignored if path.is_file()}
            return [p for p in files if p not in ignored_files and ignored.isdisjoint(p.parents)]
    return files


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Folders too, as an empty one may be written to. A link is followed unless it leads back."""
    above = (*above, folder.resolve())
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name in _INSTALLED:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            leads_back = any(each.is_relative_to(path.resolve()) for each in above)
            yield from [] if leads_back else [path, *_walk(path, above)]
