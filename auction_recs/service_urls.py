"""Rejects a malformed DATABASE_URL or BROKER_URL without printing it.

An unescaped delimiter makes a parser read part of the password as the port or the path, which
its errors and the connection errors then print.
"""

import os
import re
from urllib.parse import urlsplit

import environ

from auction_recs.broker.configuration import BrokerUrlError, parse_broker_url, split_broker_url

_SCHEME = re.compile(r"[A-Za-z][\w+.-]*://")
_QUERY_VALUE = re.compile(r"([?&]\w+=)[^&]*")


def find_service_url_errors() -> list[str]:
    """Return one message for each of the two variables that is set and malformed."""
    validators = {"DATABASE_URL": _is_valid_database_url, "BROKER_URL": _is_valid_broker_url}
    errors = [
        f"{name} must have the form scheme://user:password@host:port/name, with any /, ? or # "
        "in the password percent-encoded (%2F, %3F, %23)"
        for name, is_valid in validators.items()
        if (url := os.environ.get(name)) and not (_SCHEME.match(url) and is_valid(url))
    ]
    if not errors and (broker_url := os.environ.get("BROKER_URL")):
        try:
            parse_broker_url(broker_url)
        except BrokerUrlError as error:
            return [str(error)]
    return errors


def _is_valid_database_url(url: str) -> bool:
    try:
        config = environ.Env.db_url_config(url)
    except ValueError:
        return False
    if not config.get("USER") and "@" in config.get("NAME", ""):
        return False
    return not _has_at_sign_after_host(url, host_terminators="/?")  # this parser allows "#"


def _is_valid_broker_url(url: str) -> bool:
    if len(failover_urls := split_broker_url(url)) > 1:
        return all(map(_is_valid_broker_url, failover_urls))
    try:
        _ = urlsplit(url).port
    except ValueError:
        return False
    return not _has_at_sign_after_host(url, host_terminators="/?#")


def _has_at_sign_after_host(url: str, *, host_terminators: str) -> bool:
    """Return whether the "@" that ends the password seems to come after the parsed host.

    An "@" is valid in the value of a query parameter, and in the socket path of a URL with no host.
    """
    authority, *remainder = re.split(f"(?=[{host_terminators}])", url.partition("://")[2])
    has_host = bool(authority.rpartition("@")[2])
    return has_host and "@" in _QUERY_VALUE.sub(r"\1", "".join(remainder))
