"""The results database: one SQLite file, shared safely between processes."""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout

from everyrun.credentials import MASK
from everyrun.files import is_disk_full
from everyrun.records import (
    InputError,
    Run,
    StopRun,
    ToolSpec,
    Trial,
    TrialKey,
    Verdict,
    add_by_role,
)
from everyrun.store.codec import decode, whole_characters
from everyrun.store.masking import encode_redacted, redacted_original
from everyrun.store.migrations import connect, open_migrated
from everyrun.store.model_calls import packed, unpacked

T = TypeVar("T")

_KEY = "run = ? AND suite = ? AND task = ? AND variant = ? AND number = ?"
_ANALYSIS = "SELECT record FROM analyses WHERE key = ?"
_START_AFRESH = "Move it away, or choose another with --store."
_VERDICT_FIELDS = [field.name for field in fields(Verdict)]


def store_folder(given: str | Path | None = None) -> Path:
    """The folder that was given, or else $EVERYRUN_STORE, or else .everyrun."""
    return Path(given or os.environ.get("EVERYRUN_STORE") or ".everyrun")


def claimed_runs(folder: Path) -> set[str]:
    """The ids of the store's runs that some process is playing now."""
    claimed = set()
    for path in (folder / "locks").glob("*"):
        with suppress(OSError):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                claimed.add(path.name)
    return claimed


class Store:
    """Runs, their trials and cached analyses. Whatever is written has its credentials masked.

    A write that fails raises StopRun, and a store that cannot be read raises InputError.
    """

    def __init__(self, folder: str | Path | None = None, *, create: bool = True) -> None:
        self.folder = store_folder(folder)
        self.path = self.folder / "results.db"
        self._absolute = self.path.absolute()  # Users' code may change the working directory.
        self._lock = threading.RLock()
        if not create and not self.path.exists():
            raise InputError(f"there are no runs in {self.folder} yet. Try `everyrun demo`.")
        try:
            if not self.folder.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")
            self._db = open_migrated(self.path)
        except (OSError, sqlite3.Error) as error:
            if is_disk_full(error):
                raise self._unwritable(error) from None
            cause = getattr(error, "strerror", error)
            raise InputError(
                f"the store cannot be opened: {cause}. {_START_AFRESH}", str(self.path)
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def add_run(
        self, run: Run, trials: Iterable[Trial] = (), originals: Mapping[TrialKey, bytes] = {}
    ) -> None:
        """Give the run its id, and save it with those trials, whole or not at all."""
        run.created_at = run.created_at or datetime.now(UTC).isoformat(timespec="seconds")
        with self._writing():
            run.id = secrets.token_hex(4)
            self._db.execute(
                "INSERT INTO runs (id, origin, record) VALUES (?, ?, ?)",
                (run.id, run.origin, encode_redacted(run)),
            )
            for trial in trials:
                self._insert(run, trial, originals.get(trial.key))

    def remove_empty_run(self, run: Run) -> None:
        with self._writing():
            self._db.execute(
                "DELETE FROM runs WHERE id = :id "
                "AND NOT EXISTS (SELECT 1 FROM trials WHERE run = :id)",
                {"id": run.id},
            )

    def update_run(self, run: Run) -> None:
        with self._writing():
            self._update(run)

    def save(self, run: Run, trial: Trial, *, graded_again: bool = False) -> None:
        """Commit one trial. An errored attempt that it replaces goes into its `attempts`.

        That attempt's cost stays with the run. A graded trial is never replaced, as that would
        give the agent a second try. With `graded_again`, this is that same attempt.
        """
        with self._writing():
            for number, record in self._db.execute(
                "SELECT id, record FROM trials JOIN transcripts ON trial = id "
                f"WHERE {_KEY} AND outcome = 'errored'",
                _bound(run.id, *trial.key),
            ).fetchall():
                self._db.execute("DELETE FROM trials WHERE id = ?", (number,))
                if not graded_again:
                    trial.follow(earlier := unpacked(self._decode(Trial, record)))
                    run.discarded_usage = add_by_role([run.discarded_usage, earlier.usage])
                    self._update(run)
            self._insert(run, replace(trial, masks=trial.masks or {}), None)

    def runs(self) -> list[Run]:
        """Newest first, without the forks of a proof, which are found only by their ids."""
        found = self._read("SELECT record FROM runs WHERE origin != 'proof' ORDER BY seq DESC")
        return [self._decode(Run, record) for (record,) in found]

    def find(self, reference: str) -> Run:
        """`latest`, or the run with that id, the newest with that label, or an id's prefix."""
        if reference == "latest":
            found = self._read(
                "SELECT id, record FROM runs WHERE origin NOT IN ('watch', 'judges', 'proof') "
                "ORDER BY seq DESC LIMIT 1"
            )
        else:
            # An empty reference is an unset variable in a script, and must not find the only run.
            found = self._read(
                "SELECT id, record FROM runs WHERE substr(id, 1, ?) = ?",
                max(len(reference), 1),
                reference,
            )
            for run in () if reference in dict(found) else self.runs():
                if run.label == reference:
                    return run
        if len(found) > 1:
            ids = ", ".join(name for name, _ in found[:8])
            raise InputError(f'"{reference}" could be any of these runs: {ids}. Type more of it.')
        if not found:
            raise InputError(
                f'there is no run "{reference}" in {self.folder}. See `everyrun list`.'
            )
        return self._decode(Run, found[0][1])

    def matrix_of(self, run: Run) -> list[Run]:
        """The runs that one command made together with this one, and itself, in their order."""
        if not run.matrix or run.origin != "run":
            return [run]
        return [r for r in reversed(self.runs()) if (r.matrix, r.origin) == (run.matrix, "run")]

    def verdicts(self, run: Run) -> Iterator[Verdict]:
        """As they stood when the first was read, one in memory at a time."""
        return self._stream(Verdict, "SELECT verdict FROM trials WHERE run = ?", [[run.id]])

    def trials(
        self, run: Run, suite: str | None = None, task: str | None = None
    ) -> Iterator[Trial]:
        """In the order of the plan, one in memory at a time."""
        stored = self._stream(
            Trial,
            "SELECT record FROM trials JOIN transcripts ON trial = id "
            "WHERE run = ? AND suite = ? AND task = ? AND variant = ? ORDER BY number",
            [
                [run.id, planned.suite, planned.task, planned.variant]
                for planned in run.plan
                if suite in (None, planned.suite) and task in (None, planned.task)
            ],
        )
        return (unpacked(trial) for trial in stored)

    def original(self, run: Run, key: TrialKey) -> bytes | None:
        """The record that an imported trial was read from."""
        found = self._read(
            f"SELECT original FROM trials JOIN transcripts ON trial = id WHERE {_KEY}", run.id, *key
        )
        return bytes(found[0][0]) if found and found[0][0] else None

    def tools(self, key: str) -> list[ToolSpec] | None:
        """The tools that a trial had under this key when it was saved."""
        found = self.analysis(f"tools:{key}")
        return None if found is None else self._decode(list[ToolSpec], found)

    def analysis(self, key: str) -> str | None:
        found = self._read(_ANALYSIS, key)
        return str(found[0][0]) if found else None

    def save_analysis(self, key: str, record: Any) -> None:
        with self._writing():
            self._db.execute("REPLACE INTO analyses VALUES (?, ?)", (key, encode_redacted(record)))

    @contextmanager
    def claim(self, run: Run) -> Iterator[None]:
        """The sole right to play a run's trials. A process that dies gives it up."""
        # It waits a moment, since `claimed_runs` takes each lock to see whether it is free.
        lock = FileLock(self.folder / "locks" / run.id, timeout=0.3, thread_local=False)
        try:
            held = lock.acquire()
        except Timeout:
            raise InputError(f"run {run.id} is being played by another process.") from None
        except OSError as error:
            raise self._unwritable(error) from None
        with held:
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.DatabaseError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: Exception) -> StopRun:
        cause = getattr(error, "strerror", error)
        advice = " Make room on its disk. What it holds is safe." * is_disk_full(error)
        return StopRun(f"{self.path} cannot be written: {cause}.{advice}")

    def _read(self, sql: str, *values: Any) -> list[Any]:
        """All rows at once: an open cursor would fail our next write once another process wrote."""
        try:
            with self._lock:
                return self._db.execute(sql, _bound(*values)).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None

    def _stream(self, kind: type[T], sql: str, bindings: list[list[str]]) -> Iterator[T]:
        """On a connection of its own, so that the caller can write between records."""
        try:
            with closing(connect(self._absolute)) as db:
                for values in bindings:
                    for (record,) in db.execute(sql, _bound(*values)):
                        yield self._decode(kind, record)
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None

    def _decode(self, kind: type[T], text: str) -> T:
        try:
            return decode(kind, text)
        except ValueError as error:
            raise self._damaged("a record cannot be read") from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"the store is damaged: {cause}. {_START_AFRESH}", str(self.path))

    def _update(self, run: Run) -> None:
        self._db.execute("UPDATE runs SET record = ? WHERE id = ?", (encode_redacted(run), run.id))

    def _insert(self, run: Run, trial: Trial, original: bytes | None) -> None:
        for key, tools in trial.tools.items():
            if not self._db.execute(_ANALYSIS, (f"tools:{key}",)).fetchone():
                values = f"tools:{key}", encode_redacted(tools)
                self._db.execute("INSERT INTO analyses VALUES (?, ?)", values)
        record = encode_redacted(packed(replace(trial, tools={}) if trial.tools else trial))
        # From the masked record, which may have shown that a value in `problem` is a password.
        shown = decode(Verdict, record) if MASK in record else trial
        verdict = {name: getattr(shown, name) for name in _VERDICT_FIELDS}
        original = original and redacted_original(original)
        added = self._db.execute(
            "INSERT OR IGNORE INTO trials (run, suite, task, variant, number, outcome, verdict) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            _bound(run.id, *trial.key, trial.outcome, encode_redacted(verdict)),
        )
        if not added.rowcount:
            raise StopRun(f'Trial {trial.number} of "{trial.task}" is already in run {run.id}.')
        self._db.execute(
            "INSERT INTO transcripts VALUES (?, ?, ?)", (added.lastrowid, record, original)
        )


def _bound(*values: Any) -> list[Any]:
    return [whole_characters(value) if isinstance(value, str) else value for value in values]
