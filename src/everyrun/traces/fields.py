"""Reads the fields that most trace formats have: required ones, verdicts and times."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from everyrun.messages.values import Unreadable, as_name, as_number, describe_value, non_empty, pick
from everyrun.records import Outcome

_VERDICTS = ("correctness", "correct", "passed", "pass", "success", "reward", "accuracy")
_LABELS = {
    **dict.fromkeys(("correct", "pass", "passed", "success", "successful", "true", "yes"), True),
    **dict.fromkeys(("incorrect", "wrong", "fail", "failed", "failure", "false", "no"), False),
    **dict.fromkeys(("partial", "partially correct", "not correct"), False),
}


def required_list(record: Any, key: str) -> list[Any]:
    """The list under `key`. Raises Unreadable if there is none."""
    found = pick(record, key)
    if not isinstance(found, list):
        raise Unreadable(f'"{key}" should be a list, but is {describe_value(found)}')
    return found


def required_name(record: Any, key: str) -> str:
    """The id under `key`. Raises Unreadable if there is none."""
    if not (name := as_name(pick(record, key))):
        raise Unreadable(f'"{key}" should be an id, but is {describe_value(pick(record, key))}')
    return name


def first_name(values: Iterable[Any]) -> str | None:
    """The first of these that is an id or a name."""
    return next(filter(None, map(as_name, values)), None)


def outcome_of(reward: Any) -> Outcome:
    """The outcome for a reward. Only 1 passes, within tau-bench's tolerance of 1e-6."""
    if isinstance(reward, bool):
        return "passed" if reward else "failed"
    if reward is None:
        return "unscored"
    if (number := as_number(reward)) is None:
        raise Unreadable(
            f"the verdict should be a number, true or false, but is {describe_value(reward)}"
        )
    if number > 1 + 1e-6:
        return "unscored"  # On some other scale, whose full marks are not known.
    return "passed" if number >= 1 - 1e-6 else "failed"


def verdict_among(scores: Iterable[tuple[str, Any]]) -> Outcome:
    """The outcome by the score that is named like a verdict. A toxicity of 0 is no failure.

    It is "unscored" for a label that is no known word, and for scores of one name that disagree.
    """
    outcomes: defaultdict[str, set[Outcome]] = defaultdict(set)
    for name, value in scores:
        if isinstance(value, str):
            value = _LABELS.get(value.strip().lower().replace("_", " "), as_number(value))
        if isinstance(value, bool) or as_number(value) is not None:
            outcomes[name.lower()].add(outcome_of(value))
    given = next((outcomes[name] for name in _VERDICTS if name in outcomes), set())
    return given.pop() if len(given) == 1 else "unscored"


def session_facts(session: Any, start: Any) -> dict[str, Any]:
    """The metadata that puts one conversation's trials together, and in order.

    `start_time` is in seconds since 1970, since `Trial.started_at` drops their fractions.
    """
    return non_empty(session=as_name(session), start_time=as_time(start))


def as_time(value: Any) -> float | None:
    """Seconds since 1970, from ISO 8601, a [seconds, nanoseconds] pair or a number in any unit."""
    if isinstance(value, list) and len(value) == 2:
        return (as_count(value[0]) or 0) + (as_count(value[1]) or 0) / 1e9
    if (number := as_number(value)) is not None:
        scale = next((scale for scale in (1, 1e3, 1e6, 1e9) if 0 <= number / scale < 1e11), None)
        return number / scale if scale else None
    try:
        moment = datetime.fromisoformat(as_name(value))
    except ValueError:
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds if 0 <= seconds < 1e11 else None


def timestamp(value: Any) -> str | None:
    """A time in any form that `as_time` reads, as ISO 8601 in UTC."""
    seconds = as_time(value)
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else None


def as_count(value: Any) -> int | None:
    number = as_number(value)
    return (
        int(number) if number is not None and number.is_integer() and 0 <= number < 1e12 else None
    )
