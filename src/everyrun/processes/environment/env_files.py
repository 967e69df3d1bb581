"""`.env` files: where they are, what they set, and reading them without the user's database."""

import builtins
import io
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_NAME = re.compile(
    r"(\.env(rc|[._-].+)?|.+\.env|\.flaskenv)(?<!example)(?<!sample)(?<!template)(?<!dist)"
)
_LINE = re.compile(r"^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*([^\r\n]*)", re.MULTILINE)
_VALUE = re.compile(r"""(["'`])(.*?)\1|(.*?)(?:\s+#|\s*$)""")
_SKIPPED_FOLDERS = re.compile(
    r"node_modules|site-packages|__pycache__|\.(git|tox|everyrun|.*cache)"
)
_MAX_FOLDERS = 1000
_PREFERS_THE_FILE = re.compile(
    rb"dotenv_values|Dotenv\.overload|(?:dotenv|\.config|read_env)\([^\n]*over(?:ride|write)\s*[=:]"
    rb"\s*[Tt]rue|(?:^|[\s;&\"'])(?:source|\.|cat)\s+\S*\.env\b"
    rb"|\.env[\"'](?=(?s:.{0,400}?)environ(?:\[[^\]]*\]\s*=[^=]|\.update))"
)

_open = io.open
_masks: list[Collection[str]] = []


def find_env_files(folders: Iterable[Path]) -> list[Path]:
    """Those in the folders, in the folders above them, and in the nearest of those inside."""
    places: dict[Path, None] = {}
    for folder in map(Path.resolve, folders):
        inside = [folder]
        for each in itertools.islice(inside, _MAX_FOLDERS):
            if not os.path.exists(each / "pyvenv.cfg"):  # noqa: PTH110
                inside += _folders_in(each)
        places |= dict.fromkeys([*inside[:_MAX_FOLDERS], *folder.parents])
    found = (path for place in places for path in _env_files_in(place))
    return list(filter(os.path.isfile, found))


def read_env_file(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each variable's name, value, and file and line. A file that cannot be read sets nothing."""
    with suppress(OSError):
        text = _text(path)
        for line in _LINE.finditer(text):
            value = _VALUE.match(line[2])
            number = text.count("\n", 0, line.start()) + 1
            yield line[1], (value[2] or value[3] or "") if value else "", f"{path}:{number}"


def find_env_override(argv: Iterable[str], folder: Path) -> tuple[str, str] | None:
    """Where a command, or a program in its folder, lets a `.env` win over the environment.

    Returns that place and the code found there.
    """
    command = "the command", os.fsencode(" ".join(argv))
    for place, source in itertools.chain([command], _sources(folder)):
        if found := _PREFERS_THE_FILE.search(source):
            return place, os.fsdecode(found[0]).strip()
    return None


@contextmanager
def masking_env_files(names: Collection[str]) -> Iterator[None]:
    """Python code that opens a `.env` reads the environment's values for these variables.

    `load_dotenv(override=True)` and `dotenv_values()` would otherwise find the user's own.
    """
    if names:
        _masks.append(names)
        builtins.open = io.open = _masked_open
    try:
        yield
    finally:
        if names:
            _masks.remove(names)
            if not _masks:
                builtins.open = io.open = _open


def _masked_open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    opened = _open(file, mode, *arguments, **options)
    name = Path(os.fsdecode(file)).name if isinstance(file, str | bytes | os.PathLike) else ""
    if mode.strip("tb") != "r" or not _NAME.fullmatch(name):
        return opened

    def mask(line: re.Match[str]) -> str:
        if not any(line[1] in names for names in _masks):
            return line[0]
        return f"{line[1]}={os.environ[line[1]]}" if line[1] in os.environ else ""

    with opened:
        content = opened.read()
    if isinstance(content, bytes):
        return io.BytesIO(os.fsencode(_LINE.sub(mask, os.fsdecode(content))))
    return io.StringIO(_LINE.sub(mask, content.removeprefix("\ufeff")))


def _sources(folder: Path, depth: int = 3) -> Iterator[tuple[str, bytes]]:
    """The user's own programs in and under a folder."""
    for path in sorted(folder.glob("[!.]*")):
        with suppress(OSError):
            if path.suffix in (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh"):
                yield str(path), path.read_bytes()
            elif depth and path.name != "node_modules" and not (path / "pyvenv.cfg").exists():
                yield from _sources(path, depth - 1)


def _text(path: Path) -> str:
    with _open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def _folders_in(folder: Path) -> list[Path]:
    names = next(os.walk(folder), ("", [], []))[1]
    return [folder / name for name in sorted(names) if not _SKIPPED_FOLDERS.fullmatch(name)]


def _env_files_in(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each entry of /tmp is slow)
    except OSError:
        return []
    return [folder / name for name in sorted(filter(_NAME.fullmatch, names))]
