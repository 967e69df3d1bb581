"""Finds and hashes the files and variables that a run depends on, so that a change is noticed.

Prompts, settings and data are found in the text of users' code, which may be in any language.
"""

import ast
import hashlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape, iglob
from itertools import islice, pairwise
from pathlib import Path

from everyrun.credentials import is_secret_name, redact
from everyrun.credentials.finding import is_credential
from everyrun.environ import original_environment
from everyrun.records import Fingerprint

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".php", ".jar")

_OURS = Path(__file__).resolve().parent.parent
_MOST_FILES = 500
"""For one folder or pattern."""
_MOST_SEARCHED_BYTES = 2**20
_MOST_HASHED_BYTES = 64 * 2**20
_SEARCHED = (*SCRIPT_SUFFIXES, ".yaml", ".yml", ".toml", ".json", ".j2", ".jinja", ".jinja2")
_NEVER_INPUTS = re.compile(
    r"(^|/)(__pycache__|node_modules|site-packages|\.git|\.everyrun|\.?venv)(/|$)"
    r"|\.(log|pid|lock|pyc)$|-(wal|shm|journal)$"
)
_QUOTED = re.compile(r"""(?=["'`]([^"'`\n]{1,200})["'`])""")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{0,200}\.[A-Za-z]\w{0,9}\b")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%s|\$\w+")
_FILE_PATTERN = re.compile(r"[\w.*-]+\.\w+")
"""It needs a suffix, since most strings with a placeholder are no file's name."""
_VARIABLE = re.compile(
    r"(?:(?i:env(?:iron)?)\W{1,3}(?:(?:get|fetch)\W{1,3})?|\$\{?)([A-Z][A-Z\d_]+)\b"
)
_SYSTEM_VARIABLE = re.compile(
    r"PATH|HOME|PWD|USER|TMPDIR|DATABASE_URL|PG\w+|EVERYRUN_\w+|PYTEST_\w+"
)
_SETTING = re.compile(r"(^|_)(MODEL|PROMPTS?|POLICY|INSTRUCTIONS|TEMPERATURE|EFFORT)(_|$)")


def stable_hash(value: object, length: int = 64) -> str:
    """So many hex digits of the SHA-256 of a value's repr. They are stored, so never change it."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]


def fingerprint(name: str, root: Path, paths: Iterable[Path], *, git: bool = True) -> Fingerprint:
    """Hash the files, and the Python files that they import from beside them or from `root`."""
    root = root.resolve()
    pending = [path.resolve() for path in paths]
    hashes: dict[str, str] = {}
    while pending:
        path = pending.pop()
        label = Path(os.path.relpath(path, root)).as_posix()
        if label not in hashes and path.is_file():
            with path.open("rb") as file:
                hashes[label] = hashlib.file_digest(file, "sha256").hexdigest()
            pending += _local_imports(path, root)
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


def _local_imports(path: Path, *roots: Path) -> Iterator[Path]:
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


def source_files(reference: str, folder: Path) -> list[Path]:
    """The paths, existing or not, that `file.py:name` or `package.module:name` may be in."""
    source = reference.rpartition(":")[0]
    return [folder / source] if source.endswith(".py") else _module_files(source, folder)


def files_named_by(argv: Iterable[str], folder: Path) -> list[Path]:
    """The arguments of a command that are files beside the suite, such as its script."""
    relative = (part for part in argv if not Path(part).is_absolute())
    return [folder / part for part in relative if os.path.isfile(folder / part)]  # noqa: PTH113


def modules_run_by(argv: Sequence[str], folder: Path) -> list[Path]:
    """The possible paths of a command's `-m package.module`, or of uvicorn's `server:app`."""
    modules = [name for flag, name in pairwise(argv) if flag == "-m"]
    modules += [part.partition(":")[0] for part in argv if ":" in part]
    return [path for module in modules for path in _module_files(module, folder)]


def _module_files(module: str, folder: Path) -> list[Path]:
    parts = module.split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    path = folder.joinpath(*parts)
    return [path.with_suffix(".py"), path / "__init__.py", path / "__main__.py"]


def find_inputs(code: Iterable[Path], command: str, folders: Sequence[Path]) -> dict[str, str]:
    """A hash for each file, pattern of files and `$VARIABLE` that the code or the command names.

    Files must be in one of the `folders`, and are named relative to the first.
    """
    folders, environment = [each.resolve() for each in folders], original_environment()
    pending, read = [path.resolve() for path in code], set[Path]()
    named = {str(path) for path in (each / ".env" for each in folders) if path.is_file()}
    variables = {name for name in environment if re.search("(^|_)MODEL$", name)}
    searches = [(" ".join(f'"{word}"' for word in re.split(r"[\s=]+", command)), folders)]
    while pending or searches:
        if pending and (path := pending.pop()) not in read and not path.is_relative_to(_OURS):
            read.add(path)
            homes = [each for each in path.parents if _is_within(each, folders)]
            # Its own stem too, for a file that it finds by changing the suffix.
            searches.append((f'{_text(path)}\n"{path.stem}"', [*homes, *folders]))
            pending += filter(Path.is_file, _local_imports(path, *folders, folders[0] / "src"))
        while searches:
            text, homes = searches.pop()
            variables |= (own := set(_VARIABLE.findall(text)))
            text += "".join(f' "{environment[name]}"' for name in own & environment.keys())
            for found in _named_in(text, list(dict.fromkeys(homes))):
                if _is_within(Path(found), folders) and not _NEVER_INPUTS.search(found):
                    named.add(found)
                    pending += [Path(found)] * ("*" not in found and found.endswith(_SEARCHED))
    named |= {file for pattern in named if "*" in pattern for file in _matches(pattern)}
    named |= {str(path) for path in read if _is_within(path, folders)}
    names = [Path(os.path.relpath(each, folders[0])).as_posix() for each in named]
    names += [f"${v}" for v in variables if not (_is_key(v) or _SYSTEM_VARIABLE.fullmatch(v))]
    return {name: _hash(name, folders[0], environment) for name in sorted(names)}


def changed_inputs(inputs: Mapping[str, str], folder: Path) -> list[str]:
    environment = original_environment()
    return [
        name for name, old in inputs.items() if _hash(name, folder.resolve(), environment) != old
    ]


def is_setting(variable: str) -> bool:
    """Whether a variable's name says that it chooses a model or what the model is told."""
    return _SETTING.search(variable.removeprefix("$")) is not None


def _named_in(text: str, homes: Sequence[Path]) -> Iterator[str]:
    """Files, and for a folder or a name with a part left open, a pattern."""
    # A placeholder can hold quotes, and what looks like one can be a mapping that holds a name.
    strings = _QUOTED.findall(f"{text}\n{_PLACEHOLDER.sub('*', text)}")
    quoted = {_PLACEHOLDER.sub("*", each) for each in strings}
    listings = [(home, {name.partition(".")[0] for name in _listing(home)}) for home in homes]
    for written in quoted | set(_FILE_NAME.findall(text)):
        name = re.sub(r"\*+", "*", written).removeprefix("*/").removeprefix("./")
        if not re.search(r"\w", name) or "\0" in name:
            continue
        first = name.lstrip("/").partition("/")[0]
        if name.startswith("/") and _is_within(Path(name), homes):
            yield from _at(os.path.normpath(name), whole=written in quoted)
        for home, stems in listings:
            is_pattern = "*" in first and _FILE_PATTERN.fullmatch(name)
            if first.partition(".")[0] in stems or first == ".." or is_pattern:
                yield from _at(os.path.normpath(home / name.lstrip("/")), whole=written in quoted)


def _at(path: str, *, whole: bool) -> list[str]:
    """A `whole` string can also be a folder, or a file without its suffix, as in `require`."""
    if "*" in path:
        return [path] if _matches(path) else []
    with suppress(OSError):  # Most text is no path, and some is too long to be one.
        if Path(path).is_file():
            return [path] if Path(path).stat().st_size else []  # An empty one is only a flag.
        if whole:
            return [f"{path}/**"] if Path(path).is_dir() else _matches(f"{path}.*")
    return []


def _matches(pattern: str) -> list[str]:
    found = iglob("*".join(map(escape, pattern.split("*"))), recursive=True)  # noqa: PTH207
    files = (each for each in islice(found, 10 * _MOST_FILES) if not _NEVER_INPUTS.search(each))
    return sorted(each for each in files if Path(each).is_file())[:_MOST_FILES]


def _listing(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return []


def _is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.stat().st_size <= _MOST_SEARCHED_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _is_key(variable: str) -> bool:
    """A short password could be guessed from its hash, so it has none."""
    return is_secret_name(variable) or is_credential(variable, "word")


def _hash(name: str, folder: Path, environment: Mapping[str, str]) -> str:
    """Keys are left out, since a new key changes nothing that is measured."""
    path = Path(os.path.normpath(folder / name))
    if name.startswith("$"):
        content = repr(name[1:] in environment and redact(environment[name[1:]], words=False))
    elif "*" in name:
        content = repr([os.path.relpath(each, folder) for each in _matches(str(path))])
    elif path.name.startswith(".env") or path.suffix == ".env":
        lines = (line.strip() for line in _text(path).splitlines() if "://" not in line)
        settings = (line for line in lines if "=" in line and not line.startswith("#"))
        content = repr([line for line in settings if not _is_key(line.split("=")[0].strip())])
    else:
        return _hash_file(path)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _hash_file(path: Path) -> str:
    try:
        if (status := path.stat()).st_size > _MOST_HASHED_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""
