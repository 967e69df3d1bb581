"""Keeps keys out of everything that is stored or printed."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"API_?KEY|ACCESS_KEY|SECRET|PASSWORD|(^|_)TOKEN$", re.IGNORECASE)
# AZURE_OPENAI_KEY holds a credential and CACHE_KEY does not, so only a long value counts.
_LIKELY_NAME = re.compile(r"_KEY$|_TOKEN_", re.IGNORECASE)
_ABOUT_A_SECRET = re.compile(r"_(DIR|FILE|HEADER|NAME|PATH)$", re.IGNORECASE)
_SECRET_VALUE = re.compile(r'(?=.*[A-Za-z])(?:(?=.*[^A-Za-z_])[^\s"\\]{8,}|[^\s"\\]{20,})')
# Like "ollama" and "postgres", "not-needed" is ordinary words too, and must survive in rows.
_PLACEHOLDER = re.compile(r"(?!sk-|.*(?:key|pass|secret|token))[a-z-]{1,15}")
_URL_PASSWORD = re.compile(r"(://[^\s/:@\"\\]*:)(?!\d+[?#,;)])([^\s/@\"\\]+)(?=@)")
_URL_KEY = re.compile(r"(?i)([?&](?:api[-_]?key|key|access_token|password)=)[\w.~+%-]{8,}")


def is_secret_name(name: str) -> bool:
    """Whether an environment variable of this name usually holds a credential."""
    return _SECRET_NAME.search(name) is not None


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The credentials in an environment, longest first."""
    found = set()
    for name, value in environment.items():
        likely = _LIKELY_NAME.search(name) and len(value) >= 20
        if (likely or is_secret_name(name)) and not _ABOUT_A_SECRET.search(name):
            found.add(value.strip())
        found.update(password for _, password in _URL_PASSWORD.findall(value))
    secrets = (v for v in found if _SECRET_VALUE.fullmatch(v) and not _PLACEHOLDER.fullmatch(v))
    return tuple(sorted(secrets, key=len, reverse=True))


def redact(text: str, secrets: tuple[str, ...], *, urls: bool = True) -> str:
    """The text without those secrets, or the password or key of any URL. JSON stays valid JSON."""
    for secret in secrets:
        if secret in text:
            # A match that starts inside an escape takes the whole escape with it.
            text = re.sub(rf"(?:(?<!\\)\\+(?:u[0-9a-f]{{0,3}})?)?{re.escape(secret)}", MASK, text)
    if not urls or "://" not in text:
        return text
    return _URL_KEY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def mask_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A request's fields, without the values of those whose names say that they hold a key."""
    masked = {n: mask_fields(v) if isinstance(v, dict) else v for n, v in fields.items()}
    for name in masked:
        if is_secret_name(name.replace("-", "_")) or name.lower() == "authorization":
            masked[name] = MASK
    return masked
