"""Lets API requests and probes bypass the checks that only browsers need."""

from collections.abc import Callable
from functools import lru_cache

from django.http import HttpRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

Handler = Callable[[HttpRequest], HttpResponseBase]
API_PREFIX = "/api/v1/"
PROBE_PATHS = {"/healthz", "/readyz", "/metrics"}
_resolve_cached = lru_cache(maxsize=64)(resolve)


def create_probe_host_override(get_response: Handler) -> Handler:
    """Load balancers and Prometheus address a node by its IP, which ALLOWED_HOSTS cannot list.

    A probe's Host header is discarded rather than trusted, so nothing can reflect it.
    """

    def override_host(request: HttpRequest) -> HttpResponseBase:
        if request.path_info in PROBE_PATHS:
            request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return override_host


def create_api_dispatcher(get_response: Handler) -> Handler:
    """Call API views directly: they use keys, and need no session, CSRF token or messages."""

    def dispatch_request(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(API_PREFIX):
            return get_response(request)
        match = _resolve_cached(request.path_info)
        request.resolver_match = match
        response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return dispatch_request
