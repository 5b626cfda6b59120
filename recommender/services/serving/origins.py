"""Web origins, normalized to the form in which browsers send the Origin header."""

import re
from collections.abc import Iterable

from recommender.files.errors import DataError, quote_value

SAME_ORIGIN = "self"  # stands for the host that the request was sent to
_MAX_ORIGIN_COUNT = 100
_DEFAULT_PORTS = {"http": 80, "https": 443}
_MAX_PORT = 65535
_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,39}\])(?::([0-9]{1,5}))?/?")


def normalize_origins(origins: Iterable[str]) -> list[str]:
    """Return the distinct `origins`, normalized and sorted, or raise DataError."""
    normalized = sorted(set(map(_normalize_origin, origins)))
    if not 0 < len(normalized) <= _MAX_ORIGIN_COUNT:
        raise DataError(
            f"A publishable key needs 1 to {_MAX_ORIGIN_COUNT} origins, got {len(normalized)}."
        )
    return normalized


def _normalize_origin(origin: str) -> str:
    """Lower-case `origin`, and drop a default port and a trailing slash.

    >>> _normalize_origin("HTTPS://Shop.example:443/")
    'https://shop.example'
    """
    if origin == SAME_ORIGIN:
        return origin
    match = _ORIGIN.fullmatch(origin.lower())
    if not match or int(match[3] or 0) > _MAX_PORT:
        raise DataError(
            "An origin is a scheme, an ASCII host and an optional port, such as "
            f"https://shop.example, with no path or wildcard; got {quote_value(origin)}."
        )
    scheme, host, port = match.groups()
    has_default_port = port is None or int(port) == _DEFAULT_PORTS[scheme]
    return f"{scheme}://{host}" if has_default_port else f"{scheme}://{host}:{int(port)}"
