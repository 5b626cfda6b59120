"""Renders table cells. All arguments are escaped."""

from datetime import datetime

from django.http import HttpRequest
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator

from recommender.admin.base import has_permissions, reverse_admin_url

_MAX_TEXT_LENGTH = 70


def truncate_text(text: str) -> str:
    return Truncator(text).chars(_MAX_TEXT_LENGTH)


def render_badge(status: str) -> str:
    """The stylesheet selects the colour by `status`."""
    return format_html('<span class="c-badge" data-tone="{0}">{0}</span>', status)


def render_state(status: str, *, timestamp: datetime | None = None, note: str = "") -> str:
    template = '<div>{} {}<div class="c-note">{}</div></div>'
    return format_html(template, render_badge(status), render_timestamp(timestamp) or "", note)


def render_polled(element_id: str, content: str, *, is_busy: bool) -> str:
    """Wrap `content` in an element that polling.js updates in place while `is_busy`."""
    template = '<div id="{}" data-busy>{}</div>' if is_busy else '<div id="{}">{}</div>'
    return format_html(template, element_id, content)


def render_link(url: str, text: str) -> str:
    return format_html('<a class="c-link c-time" href="{}">{}</a>', url, truncate_text(text))


def render_object_link(
    request: HttpRequest, model_name: str, object_id: str, text: str, css_class: str = "c-link"
) -> str:
    """Link to a listing or a category, or return only `text` if the user may not open it."""
    if not has_permissions(request, f"view_{model_name}"):
        return format_html("<span>{}</span>", text)
    url = reverse_admin_url(f"{model_name}_change", object_id)
    return format_html('<a class="{}" href="{}">{}</a>', css_class, url, text)


def render_seller_link(request: HttpRequest, seller_id: str, text: str) -> str:
    if not has_permissions(request, "view_listing"):
        return format_html("{}", text)
    return render_link(reverse_admin_url("listing_changelist", seller_id=seller_id), text)


def render_user_link(user_id: str | None) -> str | None:
    if not user_id:
        return None
    return render_link(reverse_admin_url("history_changelist", user_id=user_id), user_id)


def render_timestamp(timestamp: datetime | None) -> str | None:
    if timestamp is None:
        return None
    text = date_format(timezone.localtime(timestamp), "j M Y, H:i:s")
    return format_html('<span class="c-time">{}</span>', text)
