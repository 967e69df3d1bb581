"""What can be said of a URL without connecting to it."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit


def is_http(url: str) -> bool:
    """Whether it is an http:// or https:// URL with a host and a valid port."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@lru_cache(maxsize=256)  # Pricing asks after every model call.
def is_loopback(url: str) -> bool:
    """Whether its host is this machine."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
