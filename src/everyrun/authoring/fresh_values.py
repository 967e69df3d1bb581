"""Tells the values that are new in every trial, such as times and random ids, from decisions.

Varying is not enough: a wrong amount varies too, and must never be left out of an expectation. So a
number is fresh only as a reading of the clock, and so is a status or any other short choice.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from everyrun.records import Change, Task, Trial, calls_in
from everyrun.records.json_paths import decoded, leaves

_SLACK = timedelta(seconds=5)
_UNITS = (1, 10**3, 10**6, 10**9)
"""An epoch counts seconds, milliseconds, microseconds or nanoseconds."""
_ZONES = [timedelta(minutes=15 * quarter) for quarter in range(-48, 57)]
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
)
_TOKEN = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{6,}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}-?[0-9a-f]{4}-?[47][0-9a-f]{3}-?[0-9a-f]{4}-?[0-9a-f]{12}")
_FIGURE = re.compile(r"\d+")


class FreshValues:
    """What is fresh in the trials of one task."""

    def __init__(self, task: Task, trials: Sequence[Trial]) -> None:
        self._task, self._count = task, len(trials)
        self._written: dict[tuple[str, str], dict[int, list[str]]] = defaultdict(dict)
        """By column and trial, the texts that were written there."""
        self._known: dict[int, str] = {}
        """By trial, what the agent had been told or had read when it first wrote."""
        self._passed = {trial.number: _arguments(trial) for trial in trials}
        for trial in trials:
            self._known[trial.number] = _known_before_writing(task, trial)
            for change in trial.changes:
                for column in change.changed_columns:
                    texts = self._written[change.table, column].setdefault(trial.number, [])
                    cell = decoded((change.after or {}).get(column))
                    texts += (leaf for _, leaf in leaves(cell) if isinstance(leaf, str))

    def reason(self, trial: Trial, change: Change, column: str, value: Any) -> str | None:
        """Why this value, or this part of the column's JSON, cannot be expected again."""
        if self._is_clock(trial, value):
            return "it holds the time of the trial"
        if not isinstance(value, str) or value in str((change.before or {}).get(column)):
            return None
        written = self._written[change.table, column]
        if _TOKEN.fullmatch(value) and self._is_generated(trial, value, written):
            return "it holds an id that is new in each trial"
        return "each trial words it differently" if self._is_free_text(value, written) else None

    def pattern(self, trial: Trial, change: Change, column: str, text: str) -> str | None:
        """A regular expression for text with a time or a new id in it, whose rest must stay."""
        written, parts, done = self._written[change.table, column], [], 0
        for found in re.finditer(f"({_TIME.pattern})|{_TOKEN.pattern}", text):
            if found[1] and self._is_clock(trial, found[0]):
                parts += [re.escape(text[done : found.start()]), r"\d{4}-[\d:.TZ +-]+"]
            elif not found[1] and self._is_generated(trial, found[0], written):
                parts += [re.escape(text[done : found.start()]), r"[\w-]+"]
            else:
                continue
            done = found.end()
        return "".join([*parts, re.escape(text[done:])]) if parts else None

    def was_chosen(self, trial: Trial, value: Any) -> bool:
        """Whether the agent passed the value to a tool, or the user asked for it."""
        asked = " ".join(step.text for step in trial.steps if step.role == "user")
        whole = rf"(?<![\w.]){re.escape(str(value))}(?!\w|\.\d)"
        return re.search(whole, f"{self._passed[trial.number]} {asked}") is not None

    def _is_clock(self, trial: Trial, value: Any) -> bool:
        if trial.started_at is None or isinstance(value, bool):
            return False
        first = datetime.fromisoformat(trial.started_at) - _SLACK
        last = first + timedelta(seconds=trial.seconds or 0) + 2 * _SLACK
        if isinstance(value, int | float):
            return any(first.timestamp() <= value / unit <= last.timestamp() for unit in _UNITS)
        if not isinstance(value, str) or not _TIME.fullmatch(value):
            return False
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            if value[10:]:
                is_round = not (moment.second or moment.microsecond) and moment.minute % 5 == 0
                zones = [timedelta()] if moment.tzinfo or is_round else _ZONES
                moment = moment.replace(tzinfo=moment.tzinfo or UTC)
                is_near = any(first <= moment - zone <= last for zone in zones)
                return is_near and not (is_round and self.was_chosen(trial, value[:10]))
            return self._is_today(trial, moment.date(), first, last)
        return False

    def _is_today(self, trial: Trial, day: date, first: datetime, last: datetime) -> bool:
        """A date counts only if nothing in the task names it."""
        days = {each.date() for end in (first, last) for each in (end, end.astimezone())}
        is_given = self._task.now is not None and self._task.now.date() == day
        return day in days and not is_given and not self.was_chosen(trial, day)

    def _is_generated(self, trial: Trial, word: str, written: dict[int, list[str]]) -> bool:
        """No other trial wrote it, and it came from nowhere that the agent could have picked it."""
        others = [texts for number, texts in written.items() if number != trial.number]
        if word in self._known[trial.number] or any(word in t for own in others for t in own):
            return False
        if _TIME.match(word):
            return False
        if _UUID.search(word):
            return trial.calls_observed or bool(others)
        is_enough = len(others) >= (1 if trial.calls_observed and len(word) > 11 else 2)
        return is_enough and not self.was_chosen(trial, word)

    def _is_free_text(self, value: str, written: dict[int, list[str]]) -> bool:
        """Most trials wrote a sentence of their own there, all with the same figures in it."""
        versions = {number: " ".join(texts) for number, texts in written.items()}
        distinct = set(versions.values())
        return (
            len(value.split()) > 2
            and len(distinct) > max(2, len(versions) / 2)
            and len({tuple(sorted(_FIGURE.findall(text))) for text in distinct}) == 1
            and not any(value in known for known in self._known.values())
            and not any(text in self._known[number] for number, text in versions.items())
        )


def _arguments(trial: Trial) -> str:
    calls = calls_in(trial.steps)
    return " ".join(json.dumps(call.arguments, ensure_ascii=False) for call in calls)


def _known_before_writing(task: Task, trial: Trial) -> str:
    known = [repr((task.given, task.context, task.user))]
    known += [repr(change.before) for change in trial.changes]
    for step in trial.steps:
        if step.changes:
            break
        known.append(step.text if step.role != "assistant" else "")
    return "\n".join([*known, *(step.text for step in trial.steps if step.role == "user")])
