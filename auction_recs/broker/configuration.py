"""Translates BROKER_URL into kombu's URL and transport options. It does not load Django."""

import os
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

_KOMBU_SCHEMES = {
    "redis": "redis",
    "rediss": "rediss",
    "valkey": "redis",
    "valkeys": "rediss",
    "sentinel": "sentinel",
    "sentinels": "sentinel",
    "redis+socket": "redis+socket",
    "valkey+socket": "redis+socket",
}
_TLS_SCHEMES = {"rediss", "valkeys", "sentinels"}
# kombu's default for rediss:// is to verify nothing.
_TLS_DEFAULTS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_TLS_FILE_PARAMETERS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_SENTINEL_PARAMETERS = ("master_name", "sentinel_username", "sentinel_password")
_PARAMETERS = ("password", *_TLS_DEFAULTS, *_TLS_FILE_PARAMETERS)
_PARAMETER_CHOICES = {
    "ssl_cert_reqs": ("required", "optional", "none"),
    "ssl_check_hostname": ("true", "false"),
}
_SOCKET_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5}


class BrokerUrlError(ValueError):
    """The message never quotes the URL, which may hold a password."""


class BrokerConfiguration(NamedTuple):
    url: str
    transport_options: dict[str, Any]


def parse_broker_url(url: str) -> BrokerConfiguration:
    """Parse one URL, or several that are separated by ";". Raise BrokerUrlError if invalid."""
    addresses = [urlsplit(address) for address in split_broker_url(url)]
    for address in addresses:
        if address.scheme not in _KOMBU_SCHEMES:
            raise BrokerUrlError(f"BROKER_URL's scheme must be one of {', '.join(_KOMBU_SCHEMES)}")
    if any(_KOMBU_SCHEMES[address.scheme] == "sentinel" for address in addresses):
        return _configure_sentinels(addresses)
    urls = (_format_url(address, _parse_parameters(address, _PARAMETERS)) for address in addresses)
    return BrokerConfiguration(";".join(urls), dict(_SOCKET_TIMEOUTS))


def split_broker_url(url: str) -> list[str]:
    """Return the failover addresses in `url`. Any other ";" is part of a password."""
    addresses = url.split(";")
    return addresses if all("://" in address for address in addresses) else [url]


def _configure_sentinels(addresses: list[SplitResult]) -> BrokerConfiguration:
    """The credentials, database and parameters of any address apply to all of them."""
    if len({address.scheme for address in addresses}) > 1:
        raise BrokerUrlError("BROKER_URL's addresses must all have the same scheme")
    credentials = max((address.netloc.rpartition("@")[0] for address in addresses), key=len)
    merged = addresses[0]._replace(
        path=max((address.path for address in addresses), key=len),
        query="&".join(address.query for address in addresses),
    )
    parameters = _parse_parameters(merged, (*_PARAMETERS, *_SENTINEL_PARAMETERS))
    master_name, username, password = (parameters.pop(name, None) for name in _SENTINEL_PARAMETERS)
    if not master_name:
        raise BrokerUrlError("BROKER_URL needs ?master_name=NAME with a sentinel address")
    sentinel_options: dict[str, Any] = {"username": username, "password": password}
    if merged.scheme in _TLS_SCHEMES:
        sentinel_options |= {name: value for name, value in parameters.items() if "ssl_" in name}
        sentinel_options["ssl_check_hostname"] = parameters["ssl_check_hostname"] == "true"
        sentinel_options["ssl"] = True
    hosts = (address.netloc.rpartition("@")[2] for address in addresses)
    netlocs = (f"{credentials}@{host}" if credentials else host for host in hosts)
    return BrokerConfiguration(
        ";".join(_format_url(merged._replace(netloc=netloc), parameters) for netloc in netlocs),
        {
            **_SOCKET_TIMEOUTS,
            "master_name": master_name,
            "sentinel_kwargs": _SOCKET_TIMEOUTS | sentinel_options,
        },
    )


def _parse_parameters(address: SplitResult, allowed_names: tuple[str, ...]) -> dict[str, str]:
    """Return the validated query parameters of `address`, with the TLS defaults if it uses TLS."""
    parameters = dict(parse_qsl(address.query))
    if address.path not in {"", "/"} and address.hostname and not address.path[1:].isdecimal():
        raise BrokerUrlError("BROKER_URL's path must be a database number, such as /0")
    if address.scheme.endswith("+socket"):
        allowed_names = ("password", "virtual_host")  # the latter is the database number
    if not parameters.keys() <= set(allowed_names):
        raise BrokerUrlError(f"BROKER_URL's parameters must be among {', '.join(allowed_names)}")
    if address.scheme not in _TLS_SCHEMES:
        if any(name.startswith("ssl_") for name in parameters):
            schemes = ", ".join(sorted(_TLS_SCHEMES))
            raise BrokerUrlError(f"BROKER_URL's ssl_ parameters need one of the schemes {schemes}")
        return parameters
    parameters = _TLS_DEFAULTS | parameters
    for name, choices in _PARAMETER_CHOICES.items():
        parameters[name] = parameters[name].lower().removeprefix("cert_")  # as in CERT_REQUIRED
        if parameters[name] not in choices:
            raise BrokerUrlError(f"BROKER_URL's {name} must be one of {', '.join(choices)}")
    for name in _TLS_FILE_PARAMETERS:
        if name in parameters and not os.access(parameters[name], os.R_OK):
            raise BrokerUrlError(f"BROKER_URL's {name} must be the path of a readable file")
    return parameters


def _format_url(address: SplitResult, parameters: dict[str, str]) -> str:
    netloc = address.netloc.replace(";", "%3B")  # kombu would split the URL there
    if password := parameters.get("password"):  # kombu reads it only from before the host
        netloc = f"{address.username or ''}:{quote(password, safe='')}@{netloc.rpartition('@')[2]}"
        parameters = {name: value for name, value in parameters.items() if name != "password"}
    query = f"?{urlencode(parameters)}" if parameters else ""
    return f"{_KOMBU_SCHEMES[address.scheme]}://{netloc}{address.path}{query}"
