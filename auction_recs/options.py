"""The options behind Django's settings and the storefront. See `recommender.options`."""

import logging
import re
from dataclasses import dataclass, field
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from annotated_types import Interval

from recommender.core.data.option_constraints import Constraint, Count, PositiveCount

Timeout = Annotated[float, Interval(gt=0, le=3600)]


def _require_pattern(description: str, pattern: str) -> Constraint:
    return Constraint(description, re.compile(pattern).fullmatch)


def _is_time_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return False
    return True


_HOST = _require_pattern("host names without a scheme or port", r"\*|[\w.-]+|\[[\w:.]+\]")
_ORIGIN = _require_pattern("origins such as https://recs.example.com", r"https?://[^\s/]+")
_BUCKET = _require_pattern("a bucket name or ARN", r"[\w.-]*|arn:\S+")
_ENDPOINT = _require_pattern("an http:// or https:// URL", r"(https?://\S+)?")
_USER = _require_pattern("a user name", r"\S+")
_KEY_PREFIX = _require_pattern("up to 100 letters, digits and any of _.:-", r"[\w.:-]{0,100}")
_TIME_ZONE = Constraint("an IANA time zone such as Europe/Helsinki", _is_time_zone)
_LOG_LEVEL = Constraint(
    "one of DEBUG, INFO, WARNING, ERROR, CRITICAL",
    lambda name: name.upper() in logging.getLevelNamesMapping(),
)


@dataclass(frozen=True)
class DeploymentOptions:
    """A field with `repr=False` may hold credentials, so errors omit its value."""

    home: str = ""  # empty for the default, as for `cache`, `conda_channel` and `secret_key`
    cache: str = ""
    conda_channel: str = field(default="", repr=False)
    service_user: Annotated[str, _USER] = "nobody"
    auto_migrate: bool = True
    secret_key: str = field(default="", repr=False)
    allowed_hosts: tuple[Annotated[str, _HOST], ...] = ()
    trusted_origins: tuple[Annotated[str, _ORIGIN], ...] = ()
    tls_proxy: bool = False
    hsts_seconds: Count = 365 * 24 * 3600
    hsts_subdomains: bool = False
    s3_bucket: Annotated[str, _BUCKET] = ""
    s3_endpoint: Annotated[str, _ENDPOINT] = field(default="", repr=False)
    time_zone: Annotated[str, _TIME_ZONE] = "UTC"
    broker_prefix: Annotated[str, _KEY_PREFIX] = ""  # empty to derive it from the database
    redeliver_seconds: Annotated[int, Interval(ge=1, le=10**6)] = 60
    log_level: Annotated[str, _LOG_LEVEL] = "WARNING"
    debug: bool = False


@dataclass(frozen=True)
class ServerOptions:
    list_queue_seconds: Timeout = 0.5  # a list that has not started by then gets 503
    queue_seconds: Timeout = 30.0  # the same for any other request
    body_timeout_seconds: Timeout = 30.0  # without progress, in a request's or a response's body
    max_concurrent_bodies: PositiveCount = 1000  # that one frontend process is receiving


@dataclass(frozen=True)
class StorefrontOptions:
    currency_sign: str = ""  # the prefix of prices; the demo's is £
