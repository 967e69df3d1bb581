"""Finds the credentials in settings, such as variables and command lines, and in any text."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

Span = tuple[int, int]

CREDENTIAL_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|secret|token|authorization|cookie"
    r"|(?:api|access|secret|private|auth|master|subscription)[-_]?key"
    r"|(?<![a-z])(?:db|pg|ssh|sql|mysql|redis|smtp)?(?:pass|pwd|pw)|(?<![a-z])auth)"
    r"(?:[-_]?\d+|[-_](?:prod|production|staging|dev|test|ro|rw))?"
)
"""A pattern for the end of a name whose value is a credential, whatever that looks like."""

_CERTAIN_NAME = re.compile(rf"{CREDENTIAL_NAME}$", re.IGNORECASE)
_WITHHELD_NAME = re.compile(r"API_?KEY|ACCESS_KEY|SECRET|PASSWORD|(^|_)TOKEN$", re.IGNORECASE)
# AZURE_OPENAI_KEY holds a credential and CACHE_KEY does not, so the value decides.
_POSSIBLE_NAMES = {
    re.compile(name, re.IGNORECASE): re.compile(rf"(?![/~.])(?:{value})")
    for name, value in {
        r"passw": r".*[^\d\s].*",
        r"secret|(?:api|access)_?key": r"\S{20,}|(?=.*[A-Za-z])(?=.*[^A-Za-z_])\S{8,}",
        r"(?:^|_)(?:key|pat|sig|token_\w+|credentials?|p)$": (
            r"\S{20,}|(?=.*\d)(?=.*[A-Za-z])[^\s._/:-]{8,}"
        ),
    }.items()
}
_ABOUT_A_CREDENTIAL = re.compile(
    r"(?i)_(?:dir|file|header|name|path|url|uri|env|var|field|policy|mode|method|type|backend"
    r"|region|algorithm|hashers?|encryption|command|prompt|timeout|ttl|subject|message)$"
)
# A switch, or a placeholder that is filled in later.
_NO_VALUE = re.compile(
    r"(?i:|true|false|yes|no|on|off|none|null|[01])|\$[A-Z_]+|.*\$\{\w+\}.*|\{[a-z_]+\}"
)
_SCHEME = re.compile(r"(?i)^(?:bearer|basic|token) +")
_PREFIXED_KEY = re.compile(r"\b(?:sk[-_]|gsk_|gh[pousr]_|hf_|xai-|xox[a-z]-|AKIA|AIza)[\w-]{16,}")

_SHELL_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""", re.DOTALL)
_WHOLE_PAIR = re.compile(r"([\w.-]+)(?:=|: )(?!.*[\s;&,][\w-]+ ?=)(.+)", re.DOTALL)
# A name and its value in a connection string, a query, JSON or a list of headers.
_NAME = re.compile(r"""(?<![\w./-])([\w-][\w.-]{0,60})["']? ?(?:=|(?<=["']):|: ) ?""")
_VALUE = re.compile(
    r"""'((?:[^'\\]|\\.)*)'|"([^"]*)"|\{([^{}"]*)\}(?:;|$)"""
    r"""|((?i:bearer |basic )?(?:(?![;&,][\w. -]{1,40}=|[;'"]+(?:\s|$))\S)+)"""
)
_LONGEST_VALUE = 4000
_ANY_KEY = "a1" * 10
# A setting may leave a password's slashes unencoded, have a token as its user, or have no scheme.
_LOGIN = re.compile(
    r"""://[^\s/:@]{0,200}:(?!\d+[/?#,])([^\s"]{1,200}?)@|://(\w{20,200})@"""
    r"|^\w*:(\S+)@(?:tcp|unix)\("
)

_URL_PASSWORD = re.compile(
    r"""://[^\s/:"\\]{0,200}:(?!\d+[?#,;)']|(?:PASSWORD|\*+|\$\{\w+\})@)([^\s/"\\]{1,2000})@"""
)
_URL_KEY = re.compile(
    r"(?i)[?&](?:(?:password|passwd|pwd)=([^\s&\"'\\<>]+)"
    r"|(?:api[-_]?key|access_token|client_secret)=([\w.~+%-]{8,})|key=([\w.~+%-]{20,}))"
)
_URL_SETTING = re.compile(r"(?i)[?&]key=([\w.~+%-]{8,})")
# Looser than those three and `_DSN_PASSWORD`, so that they also hold of a text's JSON.
_URL_USER = re.compile(r"://[^/ ]*@")
_NAMED_VALUE = re.compile(r"(?i)(?:key|token|secret|password|passwd|pwd)=")
_AUTHORIZATION = re.compile(r"(?i)authorization\W{1,8}(?:bearer|basic) ([\w.~+/=-]{8,})")
_DSN = re.compile(r"(?i)\b(?:host|dbname|server|data source)=")
_DSN_PASSWORD = re.compile(r"""(?i)\b(?:password|pwd)=(?:'([^'"\n]+)'|([^\s;&'"\\]+))""")


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name is withheld from the commands that a suite starts."""
    return _WITHHELD_NAME.search(name) is not None


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, flag, header or field of this name and value holds a credential."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name)
    if _NO_VALUE.fullmatch(value) or _ABOUT_A_CREDENTIAL.search(name):
        return False
    if name == "PWD" and value.startswith("/"):
        return False
    shapes = (shape for pattern, shape in _POSSIBLE_NAMES.items() if pattern.search(name))
    return bool(_CERTAIN_NAME.search(name)) or any(shape.fullmatch(value) for shape in shapes)


def credentials_in(settings: Any, source: str = "") -> Iterator[tuple[str, str]]:
    """Each credential in a mapping, a command or a text, nested at will, and its setting's name."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            if isinstance(value, str | int):
                yield from ((found, str(name)) for found in _named(str(name), str(value)))
            yield from credentials_in(value, str(name))
    elif isinstance(settings, list | tuple):
        if all(isinstance(part, str | int) for part in settings):
            yield from credentials_in(shlex.join(map(str, settings)), source)
        else:
            yield from (found for part in settings for found in credentials_in(part, source))
    elif isinstance(settings, str):
        yield from ((found, source) for found in _in_setting(settings) if found)


def marked_spans(text: str, *, in_error: bool = False) -> Iterator[Span]:
    """What the text itself marks as a credential: in a URL, a connection string or a header.

    A short `?key=` is as likely to be a record's key, so it counts only `in_error`.
    """
    patterns = [_URL_PASSWORD, _URL_KEY, *[_URL_SETTING] * in_error] if "://" in text else []
    if "=" in text and _DSN.search(text):
        patterns.append(_DSN_PASSWORD)
    if "uthorization" in text:
        patterns.append(_AUTHORIZATION)
    return (m.span(m.lastindex or 0) for pattern in patterns for m in pattern.finditer(text))


def may_mark_a_url(text: str) -> bool:
    """Whether the text, or a record's JSON, has a URL and may mark a credential.

    Most URLs, such as a model's address, hold none.
    """
    return "://" in text and bool(
        _URL_USER.search(text) or ("=" in text and _NAMED_VALUE.search(text))
    )


def _named(name: str, value: str) -> Iterator[str]:
    if is_credential(name, value := _SCHEME.sub("", value.strip())):
        yield value
        yield from (line.strip() for line in value.splitlines() if len(line) > 20)
        if name.lower().endswith(("auth", "cookie")):  # user:password, or name=value; name=value
            yield from re.findall(r"[:/=]([^\s;]+)", value)


def _in_setting(text: str) -> Iterator[str]:
    logins = (match.span(match.lastindex or 0) for match in _LOGIN.finditer(text))
    for start, end in (*marked_spans(text, in_error=True), *logins):
        if not _NO_VALUE.fullmatch(text[start:end]):
            yield from (text[start:end], unquote(text[start:end]))
    yield from _PREFIXED_KEY.findall(text)
    for name in _NAME.finditer(text):
        if is_credential(name[1], _ANY_KEY) and (
            match := _VALUE.match(text, name.end(), name.end() + _LONGEST_VALUE)
        ):
            for value in _named(name[1], match[match.lastindex or 0]):
                yield from (value, unquote(value), re.sub(r"\\(.)", r"\1", value))
    for flag, written in pairwise(["", *_SHELL_WORD.findall(text)]):
        with suppress(ValueError):
            word = "".join(shlex.split(written)) if re.search(r"""['"\\]""", written) else written
            found = list(_in_argument(flag, word))
            yield from found
            if any(value not in written for value in found):
                yield written  # Its quotes and backslashes break the value up.
            if word != text and " " in word:  # As in sh -c '...'
                yield from _in_setting(word)


def _in_argument(flag: str, word: str) -> Iterator[str]:
    if flag in ("-u", "--user", "--proxy-user") and ":" in word:
        yield word.partition(":")[2]
    elif re.fullmatch(r"--?[\w-]+", flag) and not word.startswith("--"):
        yield from _named(flag.lstrip("-"), word)
    if pair := _WHOLE_PAIR.fullmatch(word) or re.fullmatch(r"-(p)(\w.+)", word):
        yield from _named(pair[1].lstrip("-"), pair[2])
