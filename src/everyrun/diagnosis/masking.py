"""Finds what must not reach a judge: the user's patterns, and anything shaped like a key."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from everyrun.diagnosis.patterns import fold, spans
from everyrun.records import secrets_in

MASK = "[masked]"

Span = tuple[int, int]

# These run on folded text, and each opens with a literal, which `re` finds quickly. Where one has a
# group, only the group is masked.
_VALUE = r"""\\?["']? ?[:=] ?\\?["']?((?=[^\s"',;&\\]{0,200}\d|[^\s"',;&\\]{16})[^\s"',;&\\]{8,})"""
_KEYS = (
    r"sk[-_](?<![a-z0-9]sk.)[\w-]{16,}",
    r"gsk_\w{20,}",
    r"gh[pousr]_\w{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{16,}",
    r"hf_[a-z0-9]{30,}",
    r"xai-[a-z0-9]{30,}",
    r"xox[a-z]-[\w-]{10,}",
    r"akia[a-z0-9]{16}\b",
    r"aiza[\w-]{30,}",
    r"eyj(?<![\w-]eyj)[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"-----begin [a-z ]*private key[a-z ]*-----(?s:.*?)(?:-----end [a-z ]*-----|\Z)",
    r"bearer ((?=[\w.~+/=-]{0,200}\d|[\w.~+/=-]{20})[\w.~+/=-]{8,})",
    r"""authorization\W{1,6}basic ([\w+/=]{8,})""",
    r"""://[^\s/:@"]{0,100}:([^\s/@"]{1,200})@""",
    r"""passw(?:or)?d\\?["']? ?[:=] ?\\?["']?([^\s"',;&\\]{4,})""",
    rf"key(?:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=secret.key)|(?<=private.key)|(?<=[?&]key)){_VALUE}",
    rf"secret{_VALUE}",
    rf"token{_VALUE}",
)


class Masker:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = patterns
        own = (re.escape(fold(secret)) for secret in secrets_in(os.environ))
        self._keys = [re.compile(key) for key in (*_KEYS, *own)]

    def find(self, text: str) -> list[Span]:
        """In order, and not overlapping."""
        folded = fold(text)
        keys = (m.span(m.lastindex or 0) for key in self._keys for m in key.finditer(folded))
        return list(merged([*keys, *spans(self._patterns, text)]))

    def apply(self, text: str) -> str:
        for start, end in reversed(self.find(text)):
            text = f"{text[:start]}{MASK}{text[end:]}"
        return text


def merged(found: Iterable[Span]) -> Iterator[Span]:
    last: Span | None = None
    for start, end in sorted(found):
        if last and start <= last[1]:
            last = last[0], max(end, last[1])
            continue
        if last:
            yield last
        last = start, end
    if last:
        yield last
