"""The storefront's links, icons, prices and countdowns."""

from datetime import datetime
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.safestring import mark_safe

from auction_recs.storefront.pictures import load_icon_svg

register = template.Library()


@register.simple_tag(name="storefront_url")
def build_storefront_url(view_name: str, **parameters: str) -> str:
    """Return the URL of `view_name`. Ids are query parameters, because they can be any text."""
    query = urlencode({name: value for name, value in parameters.items() if value})
    return reverse(f"storefront:{view_name}") + (f"?{query}" if query else "")


@register.simple_tag(name="icon")
def render_icon(name: str) -> str:
    svg = load_icon_svg(name).replace("<svg", '<svg class="icon" aria-hidden="true"', 1)
    return mark_safe(svg)  # noqa: S308 - an installed file


@register.filter(name="money")
def format_money(amount: float, sign: str) -> str:
    """
    >>> format_money(1234.5, "£")
    '£1,234.50'
    """
    return f"{sign}{amount:,.2f}"


@register.filter(name="term_label")
def format_term_label(term: str) -> str:
    """Format one of the `kept_terms` of alternatives, which may be an attribute.

    >>> format_term_label("brand=ibanez"), format_term_label("guitar")
    ('ibanez (brand)', 'guitar')
    """
    name, separator, value = term.partition("=")
    return f"{value} ({name.strip()})" if separator else term


@register.filter(name="seconds_until")
def get_seconds_until(timestamp: datetime) -> int:
    return max(0, int((timestamp - timezone.now()).total_seconds()))


@register.filter(name="time_left")
def format_time_left(seconds: int) -> str:
    """Format a countdown. storefront.js updates it in the same format.

    >>> [format_time_left(seconds) for seconds in (90_000, 3_700, 61, 0)]
    ['1d 1h', '1h 1m', '1m 1s', 'Ended']
    """
    total_hours, minutes = divmod(seconds // 60, 60)
    days, hours = divmod(total_hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds % 60}s" if seconds else "Ended"
