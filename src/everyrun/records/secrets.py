"""Keeps keys out of everything that is stored or printed."""

import re
from collections.abc import Mapping

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"API_?KEY|ACCESS_KEY|SECRET|PASSWORD|(^|_)TOKEN$", re.IGNORECASE)
# Placeholders such as "ollama" or "postgres" are ordinary words too, and must survive in rows.
_SECRET_VALUE = re.compile(r"(?=.*[A-Za-z])(?:(?=.*[\d-])[\w.~+/=-]{8,}|[\w.~+/=-]{20,})")
_URL_PASSWORD = re.compile(r"(://[^\s/:@\"\\]*:)[^\s/@\"\\]+(?=@)")
_URL_KEY = re.compile(r"(?i)([?&](?:api[-_]?key|key|access_token|password)=)[\w.~+%-]{8,}")


def is_secret_name(name: str) -> bool:
    """Whether an environment variable of this name usually holds a credential."""
    return _SECRET_NAME.search(name) is not None


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The credentials in an environment, longest first."""
    found = {
        value.strip()
        for name, value in environment.items()
        if is_secret_name(name) and _SECRET_VALUE.fullmatch(value.strip())
    }
    return tuple(sorted(found, key=len, reverse=True))


def redact(text: str, secrets: tuple[str, ...]) -> str:
    """The text without those secrets, or the password or key of any URL. JSON stays valid JSON."""
    for secret in secrets:
        text = text.replace(secret, MASK)
    if "://" not in text:
        return text
    return _URL_KEY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))
