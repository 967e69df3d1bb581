"""Keeps the credentials that this process has seen out of everything that is stored or printed.

How widely a credential is masked depends on how surely it can be told from other text:

- One that is no word, such as `Xk29fj3L`, is masked wherever it occurs.
- A plain word or number is masked as a whole word, by a process that has loaded a suite. Only such
  a process runs code that could have read it.
- A stock password such as `postgres`, a very short one, and a word of the suite's own data are
  masked where they are used as a password: after a name such as `--password`, or in a URL.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from everyrun.credentials.finding import (
    CREDENTIAL_NAME,
    Span,
    credentials_in,
    is_credential,
    marked_spans,
    may_mark_a_url,
)
from everyrun.environ import original_environment, snapshot

MASK = "[redacted]"

_NO_WORD = re.compile(
    r"(?s).{16,}|(?=.*[A-Za-z])(?:(?=.*\d).{6,}|(?=.*(?:[^\w -]|[a-z][A-Z].*[A-Z])).{8,})"
)
_TOO_SHORT = re.compile(r".{0,2}|\d{3}|\D{3}|\W+")
_STOCK = re.compile(
    r"(?i)postgres(ql)?|mysql|redis|sqlite|ollama|lm-studio|openai|python|docker|local(host)?"
    r"|pass(word|wd|ed)?|secret|token|admin|root|user|guest|agent|test(ing)?|demo|example|default"
    r"|dummy|fake|empty|any(thing)?|unused|(not|no)[-_ ]\w+|required|optional|enabled|disabled"
    r"|basic|bearer|oauth|login|plain|strict|base|done|error|failed|judge|tool"
    r"|0+|1234(5|56|567|5678)?"
)
_AS_A_PASSWORD = re.compile(
    rf"""(?i)(?:(?:--[\w-]*{CREDENTIAL_NAME} |{CREDENTIAL_NAME}[\\"'\]]* ?[:=] ?|password is )"""
    r"""[\\"'{]*(?:bearer |basic )?|(?:-u|-user|auth)[ =]["']?[^\s:]+:)\Z"""
)
# A word may follow an escape, such as \n or %20, that ends in a letter or a digit.
_WORD_START = r"(?:(?<![^\W_])(?<!\d[.,])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<= -p))"
_WORD_END = r"(?![^\W_]|[.,]\d)"
_CUT = re.compile(r" ?(?:…|\.\.\.) ?")
_SHORTEST_PIECE = 6
_MARKERS = ("assword=", "wd=", "WD=", "ASSWORD=", "uthorization")


def is_distinctive(value: str) -> bool:
    """Whether text that holds this value can be taken to be quoting it."""
    return bool(_NO_WORD.fullmatch(value)) and not _STOCK.fullmatch(value)


def whole_word(word: str) -> re.Pattern[str]:
    return re.compile(f"{_WORD_START}{re.escape(word)}{_WORD_END}")


def spellings(value: str) -> set[str]:
    """The value as it is written in JSON, a `repr`, a URL, a shell, one line and a blob."""
    found = {value, " ".join(value.split())}
    with suppress(UnicodeError):
        found |= {quote(value, safe=""), quote(value), quote_plus(value)}
        found |= {value.encode().hex()} if is_distinctive(value) else set()
    found |= {shlex.quote(f" {value}")[2:-1], repr(value)[1:-1], repr(f'"{value}')[2:-1]}
    for _ in range(2):
        found |= {
            json.dumps(v, ensure_ascii=escape)[1:-1] for v in found for escape in (False, True)
        }
    return found


class Secrets:
    """Credentials, each with the name of its setting, and where a text holds them."""

    def __init__(
        self, sources: Mapping[str, str], suites: Mapping[str, Callable[[], Iterable[str]]]
    ) -> None:
        self.sources, self.suites = sources, suites
        self.spelt = {each: value for value in sources for each in spellings(value)}
        self._distinctive = [each for each, value in self.spelt.items() if is_distinctive(value)]
        self._plain = {
            each: whole_word(each) for each in self.spelt.keys() - set(self._distinctive)
        }
        heads = {each[:_SHORTEST_PIECE] for each in self._distinctive}
        tails = {each[-_SHORTEST_PIECE:] for each in self._distinctive}
        self._hints = (*_MARKERS, *self._plain, *heads | tails)

    def may_be_in(self, text: str) -> bool:
        """A quick test, which is never wrongly False, also of a record's JSON."""
        return any(hint in text for hint in self._hints) or may_mark_a_url(text)

    def spans(self, text: str, *, in_error: bool = False, words: bool = True) -> Iterator[Span]:
        """In any order. The suite's own words are no excuse `in_error`, where code is speaking."""
        if not self.may_be_in(text):
            return
        yield from marked_spans(text, in_error=in_error)
        yield from occurrences(text, self._distinctive)
        for each, pattern in self._plain.items():
            if each in text:
                word = self.spelt[each]
                anywhere = words and word in self._words and (in_error or word not in self._data)
                for match in pattern.finditer(text):
                    if anywhere or _AS_A_PASSWORD.search(
                        text, max(match.start() - 80, 0), match.start()
                    ):
                        yield match.span()

    @cached_property
    def by_checksum(self) -> dict[str, str | None]:
        """Every spelling of these, and of the passwords in the suites' own URLs. None for a tie."""
        texts = (text for read in self.suites.values() for text in read())
        marked = {each for t in texts for a, b in marked_spans(t) for each in spellings(t[a:b])}
        values: dict[str, str | None] = {}
        for value in marked | self.spelt.keys():
            values[checksum(value)] = None if checksum(value) in values else value
        return values

    @cached_property
    def _words(self) -> set[str]:
        plain = {self.spelt[each] for each in self._plain} if self.suites else set()
        return {
            word for word in plain if not (_TOO_SHORT.fullmatch(word) or _STOCK.fullmatch(word))
        }

    @cached_property
    def _data(self) -> set[str]:
        """The words that a suite's tasks, policy or rows use, other than as a password."""
        return {
            word
            for read in self.suites.values()
            for text in read()
            for word in self._words
            if word in text and whole_word(word).search(masked(text, self.spans(text, words=False)))
        }


_known = Secrets({}, {})
_environment: dict[str, str] = {}
_snapshot: object = None


def known_secrets() -> Secrets:
    """All that this process has seen, the environment as it is now included. None is forgotten."""
    global _environment, _snapshot
    if (latest := snapshot()) != _snapshot:
        now = original_environment()
        remember_secrets({n: value for n, value in now.items() if _environment.get(n) != value})
        _environment, _snapshot = now, latest
    return _known


def remember_secrets(settings: Any, source: str = "") -> None:
    """From now on, mask the credentials in these settings: a mapping, a command or a text."""
    global _known
    found = {value: name for value, name in credentials_in(settings, source) if MASK not in value}
    if found.keys() - _known.sources.keys():
        _known = Secrets({**found, **_known.sources}, _known.suites)


def remember_suite(name: str, read_data: Callable[[], Iterable[str]]) -> None:
    """From now on, mask plain words too, except those in the texts that `read_data` gives."""
    global _known
    _known = Secrets(known_secrets().sources, {**_known.suites, name: read_data})


def forget_secrets() -> None:
    """For tests: start again as a new process would."""
    global _known, _environment, _snapshot
    _known, _environment, _snapshot = Secrets({}, {}), {}, None


def redact(text: str, more: Sequence[str] = (), *, words: bool = True) -> str:
    """The text without the known credentials, those in `more`, or any that it marks as one.

    Rereading the environment costs more than this does, so that is left to `known_secrets`. Without
    `words`, JSON stays valid JSON.
    """
    secrets = _known if _environment else known_secrets()
    if not more and not secrets.may_be_in(text):
        return text
    return masked(text, [*secrets.spans(text, words=words), *occurrences(text, more)])


def occurrences(text: str, values: Iterable[str]) -> Iterator[Span]:
    """Of each value, and of what is left of one where the text was cut short."""
    cuts = [cut.span() for cut in _CUT.finditer(text)] if "…" in text or "..." in text else []
    for value in filter(None, values):
        start = text.find(value)
        while start >= 0:
            # One that starts inside an escape takes the whole escape with it.
            escape = re.search(r"\\+(?:u[0-9a-f]{0,3})?\Z", text[max(start - 20, 0) : start])
            yield start - len(escape[0] if escape else ""), start + len(value)
            start = text.find(value, start + len(value))
        head, tail = value[:_SHORTEST_PIECE], value[-_SHORTEST_PIECE:]
        for before, after in cuts:
            start = text.rfind(head, max(before - len(value), 0), before)
            if start >= 0 and value.startswith(text[start:before]):
                yield start, before
            end = text.find(tail, after, after + len(value)) + len(tail)
            if end >= after + len(tail) and value.endswith(text[after:end]):
                yield after, end


def merged(found: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap or touch as one."""
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def masked(text: str, spans: Iterable[Span], mask: str = MASK) -> str:
    kept, done = [], 0
    for start, end in merged(spans):
        kept.append(text[done:start])
        done = end
    return mask.join([*kept, text[done:]])


def checksum(value: str) -> str:
    """16 bits: enough to recognise a credential that is given again, and too few to hold one."""
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:4]


def mask_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A request's fields, without the values that are credentials."""
    return {
        name: mask_fields(value)
        if isinstance(value, dict)
        else MASK
        if isinstance(value, str) and is_credential(name, value)
        else value
        for name, value in fields.items()
    }
