"""Stores a trial's model requests without what they repeat, so size grows with the conversation.

Each message, tool and other value is written once, as `{"new": VALUE}`, and numbered in that order.
Where it comes again, its number stands for it; in a list, `[START, STOP]` stands for a run of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from everyrun.records import Trial
from everyrun.store.codec import encode


def packed(trial: Trial) -> Trial:
    """The trial as it is stored."""
    by_content: dict[str, int] = {}
    by_object: dict[int, int] = {}  # Most repeats are the same object, which need not be encoded.

    def pack(value: Any) -> Any:
        known = len(by_content)
        if (number := by_object.get(id(value))) is None:
            number = by_object[id(value)] = by_content.setdefault(encode(value), known)
        return number if number < known else {"new": value}

    def pack_list(items: list[Any]) -> list[Any]:
        pieces: list[Any] = []
        for piece in map(pack, items):
            if not isinstance(piece, int):
                pieces.append(piece)
            elif pieces and isinstance(pieces[-1], list) and pieces[-1][1] == piece:
                pieces[-1][1] += 1
            else:
                pieces.append([piece, piece + 1])
        return pieces

    return _converted(trial, lambda v: pack_list(v) if isinstance(v, list) else pack(v))


def unpacked(trial: Trial) -> Trial:
    """A stored trial with whole requests, which share the objects that they repeat."""
    values: list[Any] = []

    def unpack(piece: Any) -> Any:
        if isinstance(piece, int):
            return values[piece]
        values.append(piece["new"])
        return values[-1]

    def unpack_list(pieces: list[Any]) -> list[Any]:
        runs = (values[p[0] : p[1]] if isinstance(p, list) else [unpack(p)] for p in pieces)
        return [item for run in runs for item in run]

    return _converted(trial, lambda v: unpack_list(v) if isinstance(v, list) else unpack(v))


def _converted(trial: Trial, convert: Callable[[Any], Any]) -> Trial:
    """With each field of each request converted, its earlier attempts' first."""
    if not trial.model_calls and not trial.attempts:
        return trial
    attempts = [_converted(attempt, convert) for attempt in trial.attempts]
    calls = [
        replace(call, request={name: convert(value) for name, value in call.request.items()})
        for call in trial.model_calls
    ]
    return replace(trial, attempts=attempts, model_calls=calls)
