"""The console's error pages. Each has the navigation and names a cause."""

import logging
from http import HTTPStatus

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse

from recommender.admin.navigation import list_all_pages

logger = logging.getLogger(__name__)


def is_console_request(request: HttpRequest) -> bool:
    return request.path.startswith(reverse("admin:index"))


def render_error_page(
    request: HttpRequest, status: HTTPStatus, cause: str, *, can_query: bool = True
) -> HttpResponse:
    """Return the page for `status`. The sidebar needs a session and, with `can_query`, a query.

    Without those, the page lists every screen instead, which reveals no data.
    """
    context = {"title": status.phrase.capitalize(), "cause": cause}
    try:
        if can_query and hasattr(request, "user") and admin.site.has_permission(request):
            context = admin.site.each_context(request) | context
            return render(request, "admin/console/error.html", context, status=status)
    except Exception:
        logger.exception("The error page could not load the sidebar")
    content = render_to_string(
        "admin/console/standalone_error.html", {**context, "pages": list_all_pages()}
    )
    return HttpResponse(content, status=status)
