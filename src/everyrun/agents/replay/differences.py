"""Compares what a replay gets with what was recorded, apart from ids and times that are made anew.

Each such value is paired with the recorded one, so that later calls can be given the new value.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from itertools import zip_longest
from os.path import commonprefix
from typing import Any

from everyrun.credentials import MASK, redact
from everyrun.records import Change, Ignored, Row, Trial, freeze, show_row

_TIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?(?!\w)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ADDRESS = r"127\.0\.0\.1:\d+(?:/[\w-]{16,})?"
_TOKEN = re.compile(rf"{_TIME}|{_ADDRESS}|{_CLOCK}|\d+\.\d+|\w[\w-]*|\W")
_HEX = re.compile(r"[0-9a-fA-F]{8,}")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])(?=\w*\d[A-Za-z])[A-Za-z0-9]{12,}")
_NAMES_AN_ID = re.compile(r"(?:^|_)(?:id|pk|number)s?$|[a-z]I[dD]s?$")
_SIGNED = {"thinking", "signature", "encrypted_content", "reasoning_details", "extra_content"}
"""A provider refuses these if they are altered."""
_SHORT_ID = 4
"""An id of up to this many characters may as well be an amount."""
_SLACK = timedelta(minutes=2)
_OLDEST_TEMPLATE = timedelta(hours=6)
_MOST_ALIGNED = 20_000
_SHOWN = 60
_MISSING: Any = object()


class Differences:
    """Finds the differences between one recorded trial and its replay."""

    def __init__(self, recorded: Trial, ignored: Ignored) -> None:
        self._ignored = ignored
        self._began = datetime.now(UTC)
        self._recorded_at = _as_time(recorded.started_at or "")
        self._lasted = timedelta(seconds=recorded.seconds or 0)
        self._new: dict[str, str] = {}
        """By the recorded value."""
        self._generated: set[str] = set()

    def note(self, changes: Iterable[Change]) -> None:
        """Learn the replay's own ids: the keys of its new rows, and what it wrote unobserved."""
        for change in changes:
            own = change.key if change.before is None and len(change.key) == 1 else {}
            for name in change.changed_columns if change.after else ():
                cell = str((change.after or {})[name])
                is_free = self._ignored.column(change.table, name) and len(cell) > _SHORT_ID
                if name in own or (is_free and (not cell.isdecimal() or _NAMES_AN_ID.search(name))):
                    self._generated.add(cell)

    def carried(self, value: Any, name: str = "") -> Any:
        """A copy of a recorded JSON value, with the replay's ids and times in place of its own."""
        if not self._new or name in _SIGNED:
            return value
        if isinstance(value, dict):
            return {self.carried(key): self.carried(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.carried(item, name) for item in value]
        if type(value) not in (str, int):
            return value
        if name == "arguments" and isinstance(decoded := _decoded(value), dict):
            new = self.carried(decoded)
            return value if new == decoded else json.dumps(new, ensure_ascii=False)
        if _NAMES_AN_ID.search(name) and str(value) in self._new:
            text = self._new[str(value)]
        else:
            text = _TOKEN.sub(lambda found: self._long_id(found[0]), str(value))
        return int(text) if isinstance(value, int) and text.lstrip("-").isdecimal() else text

    def between(self, recorded: Any, now: Any) -> list[str]:
        """How two JSON values or texts differ, each place in a line."""
        return list(self._walk(recorded, now, ""))

    def in_rows(self, recorded: Sequence[Change], now: Sequence[Change]) -> str | None:
        """The first difference between what two lists of changes add up to."""
        self.note(now)
        then, written = self._net_rows(recorded), self._net_rows(now)
        for table, added in sorted(then.keys() | written.keys(), key=lambda key: not key[1]):
            old, new = then.get((table, added), []), written.get((table, added), [])
            verb = "written" if added else "changed or deleted"
            for row in list(old):
                if same := next((each for each in new if each == row), None):
                    old.remove(row)
                    new.remove(same)
            for row in old:
                twin = min(new, key=lambda each: _unequal(self.carried(row), each), default=None)
                if twin is None:
                    return f"{table}: ({show_row(row)}) was {verb}, and now is not"
                if found := list(self._walk(row, twin, table)):
                    return found[0]
                new.remove(twin)
            if new:
                return f"{table}: ({show_row(new[0])}) is {verb} now, and was not"
        return None

    def _net_rows(self, changes: Sequence[Change]) -> dict[tuple[str, bool], list[Row]]:
        """By table, the rows that are there only afterwards (True), and only before (False)."""
        counts: Counter[Any] = Counter()
        rows = {}
        for change in self._ignored.compared(changes):
            for row, sign in ((change.before, -1), (change.after, 1)):
                if row is not None:
                    kept = self._ignored.strip(change.table, row)
                    rows[key := (change.table, freeze(kept))] = kept
                    counts[key] += sign
        net: dict[tuple[str, bool], list[Row]] = {}
        for key, count in counts.items():
            net.setdefault((key[0], count > 0), []).extend([rows[key]] * abs(count))
        return net

    def _long_id(self, token: str) -> str:
        return self._new.get(token, token) if len(token) > _SHORT_ID else token

    def _walk(self, old: Any, new: Any, path: str) -> Iterator[str]:
        """To its end, also after a difference, since a later value may be a new id."""
        if old == new:
            return
        if isinstance(old, str) and isinstance(new, str):
            decoded = _decoded(old), _decoded(new)
            if all(isinstance(each, dict | list) for each in decoded):
                old, new = decoded
        if isinstance(old, dict) and isinstance(new, dict):
            gone, added = [k for k in old if k not in new], [k for k in new if k not in old]
            renamed = {a: b for a, b in zip(gone, added, strict=False) if self._is_same(a, b, "id")}
            for key in [*old, *(key for key in added if key not in renamed.values())]:
                pair = old.get(key, _MISSING), new.get(renamed.get(key, key), _MISSING)
                yield from self._walk(*pair, f"{path}.{key}" if path else key)
        elif isinstance(old, list) and isinstance(new, list):
            for index, pair in enumerate(zip_longest(old, new, fillvalue=_MISSING)):
                yield from self._walk(*pair, f"{path}[{index}]")
        elif isinstance(old, str) and isinstance(new, str):
            if shown := self._in_texts(old, redact(new) if MASK in old else new, path):
                yield _described(path, *shown)
        elif not (_is_number(old) and _is_number(new) and self._is_same(str(old), str(new), path)):
            yield _described(path, old, new)

    def _in_texts(self, old: str, new: str, path: str) -> tuple[str, str] | None:
        """The two from just before their first difference, if there is one."""
        a, b = _TOKEN.findall(old), _TOKEN.findall(new)
        pairs = enumerate(zip_longest(a, b, fillvalue=""))
        first = next((n for n, (x, y) in pairs if not self._is_same(x, y, path)), None)
        if first is None or old == MASK:
            return None
        if max(len(a), len(b)) - first < _MOST_ALIGNED:
            words = [[t for t in each[first:] if t[0].isalnum()] for each in (a, b)]
            shapes = [["0" if re.search(r"\d", t) else t for t in each] for each in words]
            for i, j, size in SequenceMatcher(None, shapes[0], shapes[1]).get_matching_blocks():
                for x, y in zip(words[0][i : i + size], words[1][j : j + size], strict=True):
                    self._is_same(x, y, path)
        start = max(first - 8, 0)
        return "…" * bool(start) + "".join(a[start:]), "…" * bool(start) + "".join(b[start:])

    def _is_same(self, old: str, new: str, path: str) -> bool:
        """Whether two words are equal, or are one id or time as each trial made it."""
        if old == new or self._new.get(old) == new:
            return True
        if self._is_the_present(old, new):
            if len(old) >= len("2026-01-01 10:00:00") or re.fullmatch(r"\d{10,}", old):
                self._new.setdefault(old, new)
            return True
        if not old or old in self._new or new in self._new.values():
            return False
        is_own = new in self._generated and old.isdecimal() == new.isdecimal()
        if is_own and len(new) <= _SHORT_ID:  # In a text with no fields, it can only be guessed.
            is_own = not path or bool(_NAMES_AN_ID.search(re.sub(r".*\.|\[\d+\]", "", path)))
        is_address = re.fullmatch(_ADDRESS, old) and re.fullmatch(_ADDRESS, new)
        if is_own or is_address or _are_random(old, new):
            self._new[old] = new
            return True
        return False

    def _is_the_present(self, old: str, new: str) -> bool:
        """Whether each is a reading of its own trial's clock, or lies as far from one."""
        now, then = datetime.now(UTC), self._recorded_at
        before, after = _as_time(old), _as_time(new)
        if before is None or after is None:
            if re.fullmatch(_CLOCK, old) and re.fullmatch(_CLOCK, new):
                minutes = {self._began, now - timedelta(minutes=1), now}
                return new.zfill(5)[:5] in _spellings(minutes, "%H:%M %I:%M")
            names = "%A %a %B %b %d %-d %Y"
            return bool(then) and all(
                word in _spellings([day], names) - _spellings([other], names)
                for word, day, other in ((old, then, now), (new, now, then))
                if day and other
            )
        if len(new) == len("2026-01-01") and "-" in new:
            days = (now.date() - then.date()).days if then else None
            return (after - before).days == days or new in _spellings([now], "%F")
        readings = after, after.replace(tzinfo=None).astimezone()  # It may be in local time.
        is_recent = any(-_SLACK < now - each < _OLDEST_TEMPLATE for each in readings)
        if is_recent and re.search(r"[1-9]", re.sub(r"^.{17}(?=\d\d\b)", "", new)[:9]):
            return True
        slack = _SLACK + self._lasted + (now - self._began)
        return then is not None and abs((after - before) - (self._began - then)) <= slack


def _spellings(moments: Iterable[datetime], formats: str) -> set[str]:
    """In UTC and in local time."""
    return {
        word for m in moments for at in (m, m.astimezone()) for word in f"{at:{formats}}".split()
    }


def _as_time(text: str) -> datetime | None:
    """An ISO 8601 time, which is in UTC if it has no offset, or seconds or ms since 1970."""
    with suppress(ValueError):
        if re.fullmatch(r"[12]\d{9}(\.\d+|\d{3})?", text):
            return datetime.fromtimestamp(int(text[:10]), UTC)
        if re.fullmatch(_TIME, text) and "1970" < text < "3000":
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None


def _are_random(old: str, new: str) -> bool:
    """Whether both look generated, as a UUID or `re_3f9a1c2b` does, and in the same way."""
    if len(old) != len(new) or len(new) > 256:
        return False
    shared = len(re.sub(r"[A-Za-z0-9]*$", "", commonprefix([old, new])))  # noqa: RUF071
    rests = old[shared:], new[shared:]
    runs = [_HEX.findall(rest) for rest in rests]
    is_hex = all(runs) and not all(run.isdecimal() for each in runs for run in each)
    return is_hex or any(_RANDOM.search(rest) for rest in rests)


def _decoded(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return json.loads(value)
    return value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _unequal(old: Row, new: Row) -> int:
    return sum(old.get(name) != cell for name, cell in new.items())


def _described(path: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        text = "nothing" if value is _MISSING else redact(json.dumps(value, ensure_ascii=False))
        return f"{text[:_SHOWN]}…" if text[_SHOWN + 1 :] else text

    return f"{path}{': ' * bool(path)}was {shown(old)}, now {shown(new)}"
