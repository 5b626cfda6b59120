"""The choice of a period, on the screens that report on recent traffic."""

from typing import Any

from django.http import HttpRequest

_PERIOD_LABELS = {1: "24 hours", 7: "7 days", 30: "30 days"}
_DEFAULT_DAYS = 7


def build_period_context(request: HttpRequest) -> dict[str, Any]:
    """Return the context of `periods.html`. Its `days` is the selected period."""
    days_by_text = {str(days): days for days in _PERIOD_LABELS}
    days = days_by_text.get(request.GET.get("days", ""), _DEFAULT_DAYS)
    return {"periods": _PERIOD_LABELS, "days": days}
