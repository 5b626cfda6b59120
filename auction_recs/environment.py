"""Validates every AUCTION_RECS_* variable when a process starts."""

import os
import re
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from typing import Any

import auction_recs.options
import evaluation.options
import recommender.core.alternatives.options
import recommender.core.data.parameters
import recommender.options
from auction_recs.service_urls import find_service_url_errors
from recommender.option_parsing import PREFIX, OptionError, read_options

_OPTION_MODULES = (
    auction_recs.options,
    evaluation.options,
    recommender.core.alternatives.options,
    recommender.core.data.parameters,
    recommender.options,
)
OPTION_CLASSES: list[Any] = [
    member
    for module in _OPTION_MODULES
    for member in vars(module).values()
    if is_dataclass(member) and member.__module__ == module.__name__
]
VARIABLE_NAMES = [
    PREFIX + field.name.upper()
    for options_class in OPTION_CLASSES
    for field in fields(options_class)
]

_UNPREFIXED_NAMES = ("DATABASE_URL", "BROKER_URL")
_APPROXIMATE_PREFIX = re.compile(r"AUCTIONS?_?RECS?_", re.IGNORECASE)
# The NAME=value pairs that Kubernetes injects for a service named auction-recs or auction-recs-*.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)=.*"
    r"|\w+_PORT=(tcp|udp|sctp)://.*"
)


def validate_environment() -> None:
    """Raise OptionError, with one line that names each unknown variable and invalid value."""
    errors = [
        _describe_unknown_name(name)
        for name, value in sorted(os.environ.items())
        if _APPROXIMATE_PREFIX.match(name)
        and name not in VARIABLE_NAMES
        and not _SERVICE_LINK.fullmatch(f"{name}={value}")
    ]
    for options_class in OPTION_CLASSES:
        try:
            read_options(options_class)
        except OptionError as error:
            errors.append(str(error))
    errors += find_service_url_errors()
    if errors:
        raise OptionError("; ".join(errors))


def _describe_unknown_name(name: str) -> str:
    # Compared without the prefix, which would make all names similar.
    by_suffix = {
        known.removeprefix(PREFIX): known for known in (*VARIABLE_NAMES, *_UNPREFIXED_NAMES)
    }
    suffix = _APPROXIMATE_PREFIX.sub("", name, count=1).upper()
    if matches := get_close_matches(suffix, by_suffix, n=1):
        return f"{name} is not a setting (did you mean {by_suffix[matches[0]]}?)"
    return f"{name} is not a setting (see docs/settings.md)"
