"""A checkout of tau2-bench: finding it, hashing it, and running our scripts in its interpreter."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from everyrun.environ import original_environment
from everyrun.files import git_commit
from everyrun.records import Fingerprint, InputError

Json = dict[str, Any]

DOMAINS = Path("data", "tau2", "domains")
BANKING = "banking_knowledge"
OFFLINE_RETRIEVALS = (
    "bm25_grep",
    "bm25",
    "grep_only",
    "full_kb",
    "golden_retrieval",
    "no_knowledge",
)
"""Banking's retrievals that need no model and no shell. The first is our default."""
PYTHON_FIX = "Give --python the interpreter in which this checkout's packages are installed."

_SCRIPT = Path(__file__).parent / "scripts" / "main.py"
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH")
_NOT_READ = ("tasks_voice.json", "tasks_full.json", "tasks_small.json", "audio_difficulty.json")
_DESCRIBE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Settings:
    """Which tasks of a checkout are played, and how."""

    root: str
    domains: Sequence[str]
    solo: bool = False
    retrieval: str = OFFLINE_RETRIEVALS[0]
    split: str = "base"
    tasks: Sequence[Json] | None = None
    """In place of the checkout's own."""


def find_root(path: Path) -> Path | None:
    """The checkout that this is, or of which it is one domain's data folder."""
    root = path.parents[3] if path.parent.parts[-3:] == DOMAINS.parts else path
    return root if path.is_dir() and (root / "src" / "tau2" / "registry.py").is_file() else None


def script_command(python: str, job: str, settings: Settings, folder: Path) -> list[str]:
    """The command for a job of `scripts/main.py`, whose output or socket is `folder/job`."""
    (file := folder / "settings.json").write_text(json.dumps(asdict(settings)), encoding="utf-8")
    # Not resolved, or it would leave its virtual environment.
    program = os.path.abspath(shutil.which(python) or python)  # noqa: PTH100
    return [program, "-B", str(_SCRIPT), job, str(file), str(folder / job)]


def script_variables(settings: Settings) -> dict[str, str]:
    """The script's whole environment. It has few of the user's variables, and so no key."""
    ours = original_environment()
    inherited = {name: ours[name] for name in _INHERITED if name in ours}
    return inherited | {"TAU2_DATA_DIR": str(Path(settings.root, "data")), "PYTHONUTF8": "1"}


def describe(python: str, settings: Settings) -> Json:
    """What `scripts.domains.describe` returns. Raises InputError if it cannot run."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                script_command(python, "describe", settings, Path(folder)),
                env=script_variables(settings),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_DESCRIBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", "it hangs")
            raise InputError(f"{python} cannot be run: {cause}. {PYTHON_FIX}") from None
        if done.returncode or not (output := Path(folder, "describe")).exists():
            cause = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"{python} cannot import it: {cause}. {PYTHON_FIX}", settings.root)
        described: Json = json.loads(output.read_bytes())
        return described


def fingerprint_of(name: str, settings: Settings) -> tuple[Fingerprint, str]:
    """Of its code, data and settings. Also returns a hash of just the start state's files."""
    root = Path(settings.root)
    folders = {DOMAINS / domain.partition("-")[0] for domain in settings.domains}
    data = [path for folder in sorted(folders) for path in sorted((root / folder).rglob("*"))]
    hashes = {
        "src/": _hash_files(sorted((root / "src" / "tau2").rglob("*.py"))),
        "data/": _hash_files([*data, *sorted((root / DOMAINS.parent).glob("user_simulator/*"))]),
        "settings": digest(asdict(settings) | {"root": None}),
    }
    start = _hash_files([path for path in data if path.stem.endswith("db")])
    return Fingerprint(name, digest(hashes), hashes, git_commit(root)), start


def _hash_files(paths: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for path in paths:
        if path.is_file() and path.name not in _NOT_READ:
            whole.update(path.read_bytes())
    return whole.hexdigest()


def digest(value: Any) -> str:
    """A hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
