"""The responses to errors that no view has handled, in the console's or the storefront's frame."""

import sys
from http import HTTPStatus

from django.contrib.admin.exceptions import DisallowedModelAdminLookup
from django.core.exceptions import (
    BadRequest,
    DisallowedHost,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
)
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views import defaults

from auction_recs.middleware import Handler
from auction_recs.storefront.context import describe_outage, render_notice, render_outage_notice
from recommender.admin.error_pages import is_console_request, render_error_page
from recommender.admin.permissions import describe_denial
from recommender.services.registry.store_errors import StoreUnavailableError

# The messages of other exceptions may quote internal values, so they go only to the log.
_CAUSE_BY_EXCEPTION: dict[type[Exception], str] = {
    DisallowedHost: "The request's host name is not in AUCTION_RECS_ALLOWED_HOSTS.",
    DisallowedModelAdminLookup: "This list cannot be filtered by a parameter of the address.",
    RequestDataTooBig: "The form is too large.",
    TooManyFieldsSent: "The form has too many fields.",
    TooManyFilesSent: "The form has too many files.",
}


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = _CAUSE_BY_EXCEPTION.get(type(exception), "The request is malformed.")
    if isinstance(exception, BadRequest):
        cause = str(exception)
    return _render_error(request, HTTPStatus.BAD_REQUEST, cause)


def handle_permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _render_error(request, HTTPStatus.FORBIDDEN, str(exception) or describe_denial(request))


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    cause = (
        "The form was refused, and nothing was changed. It may date from before a login: go back, "
        f"reload it and send it again. The CSRF check said: {reason}"
    )
    return _render_error(request, HTTPStatus.FORBIDDEN, cause)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if not is_console_request(request):
        return defaults.page_not_found(request, exception)
    has_message = exception.args and isinstance(exception.args[0], str)
    cause = str(exception) if has_message else "No page of the console has this address."
    return render_error_page(request, HTTPStatus.NOT_FOUND, cause)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Unlike `process_exception`, this also sees the errors of middleware, such as sessions."""
    error = sys.exception()
    if isinstance(error, InterfaceError | OperationalError | StoreUnavailableError):
        if not is_console_request(request):
            return render_outage_notice(error)
        response = render_error_page(
            request,
            HTTPStatus.SERVICE_UNAVAILABLE,
            describe_outage(error),
            can_query=isinstance(error, StoreUnavailableError),
        )
        response["Retry-After"] = 1
        return response
    if not is_console_request(request):
        return defaults.server_error(request)
    cause = f"The server failed with {type(error).__name__}. Its log has the traceback."
    return render_error_page(request, HTTPStatus.INTERNAL_SERVER_ERROR, cause)


def create_method_error_renderer(get_response: Handler) -> Handler:
    """Give the console's 405 responses a page. A login can redirect to a POST-only view."""

    def render_method_error(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED or not is_console_request(request):
            return response
        cause = (
            f"This address takes {response['Allow']}, not {request.method}, so nothing was done. "
            "If you pressed a button before logging in, press it again."
        )
        page = render_error_page(request, HTTPStatus.METHOD_NOT_ALLOWED, cause)
        page["Allow"] = response["Allow"]
        return page

    return render_method_error


def _render_error(request: HttpRequest, status: HTTPStatus, cause: str) -> HttpResponse:
    if is_console_request(request):
        return render_error_page(request, status, cause)
    return render_notice(status, status.phrase.capitalize(), cause)
