"""Events and impressions. Both are browsing history."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join

from recommender.admin import cells
from recommender.admin.base import VIEW_HISTORY, Route, has_permissions, reverse_admin_url
from recommender.admin.large_tables import LargeTableAdmin
from recommender.admin.periods import build_period_context
from recommender.files.schema import EVENT_FIELDS
from recommender.models import Event, Impression, Listing
from recommender.services.analytics.impressions import RemovedListings
from recommender.services.diagnostics.lookups import load_listings_by_id

EMPTY_SEARCH_PERMISSIONS = ["view_impression", VIEW_HISTORY]
SUSPECTED_TRAFFIC_PERMISSIONS = ["view_event", "view_listing", VIEW_HISTORY]


class _HistoryAdmin(LargeTableAdmin):
    extra_view_permissions = (VIEW_HISTORY,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        all_rows: Any = super().get_queryset(request)
        rows: QuerySet[Any] = all_rows.exclude_erased()
        return rows

    @admin.display(description="user")
    def render_user(self, row: Event | Impression) -> str | None:
        return cells.render_user_link(row.user_id)


@admin.register(Event)
class EventAdmin(_HistoryAdmin):
    list_display = [
        "render_time",
        "render_user",
        "type",
        "render_listing",
        "category_id",
        "query",
        "amount",
        "render_impression_link",
    ]
    timestamp_field = "timestamp"
    search_fields = ["user_id", "event_id", "request_id"]
    search_help_text = "A user id, event id or request id"
    id_lookups = ("user_id", "request_id")
    fields = list(EVENT_FIELDS)
    empty_message = "Events arrive through the API, the tracker script or an upload."

    def get_routes(self) -> dict[str, Route]:
        return {"suspects": Route("suspected/", self.show_suspects, SUSPECTED_TRAFFIC_PERMISSIONS)}

    def show_suspects(self, request: HttpRequest) -> HttpResponse:
        from recommender.services.diagnostics import suspected_traffic  # slow import

        return self.render_page(
            request,
            "suspected_traffic",
            "Suspected traffic",
            suspects=suspected_traffic.find_traffic_suspects(),
            min_discounted_count=suspected_traffic.MIN_DISCOUNTED_COUNT,
        )

    def annotate_rows(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        listings = load_listings_by_id(event.item_id for event in rows)
        can_view_lists = has_permissions(request, "view_impression")
        for event in rows:
            event.listing_cell = event.item_id
            if listing := listings.get(event.item_id):
                event.listing_cell = _render_listing_link(request, listing)
            event.has_impression_link = can_view_lists and bool(event.request_id)

    @admin.display(description="time")
    def render_time(self, event: Event) -> str | None:
        return cells.render_timestamp(event.timestamp)

    @admin.display(description="listing")
    def render_listing(self, event: Any) -> Any:
        return event.listing_cell

    @admin.display(description="via list")
    def render_impression_link(self, event: Any) -> str | None:
        if not event.has_impression_link:
            return None
        return cells.render_link(
            reverse_admin_url("impression_changelist", q=event.request_id), "list"
        )


@admin.register(Impression)
class ImpressionAdmin(_HistoryAdmin):
    list_display = [
        *("render_time", "render_user", "endpoint", "placement", "recommender", "arm"),
        *("count_items", "format_latency", "fallback"),
    ]
    timestamp_field = "shown_at"
    search_fields = ["user_id", "request_id"]
    search_help_text = "A user id or request id"
    id_lookups = ("user_id",)
    fields = [
        *(
            "request_id",
            "render_time",
            "render_user",
            "endpoint",
            "placement",
            "recommender",
            "model_version",
        ),
        *("experiment_id", "arm", "format_latency", "fallback", "get_seed_id", "query"),
        *("render_items", "render_events_link"),
    ]
    empty_message = "Every list that the API serves is logged here."

    def get_routes(self) -> dict[str, Route]:
        return {"searches": Route("empty-searches/", self.show_searches, EMPTY_SEARCH_PERMISSIONS)}

    def show_searches(self, request: HttpRequest) -> HttpResponse:
        from recommender.services.diagnostics import empty_searches  # slow import

        period = build_period_context(request)
        report = empty_searches.build_empty_search_report(period["days"])
        is_sampled = report.search_count == empty_searches.SAMPLE_SIZE
        return self.render_page(
            request,
            "empty_searches",
            "Empty searches",
            report=report,
            is_sampled=is_sampled,
            **period,
        )

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        """Set the cells of the detail page, whose links depend on the user's permissions."""
        if (impression := super().get_object(request, object_id, from_field)) is None:
            return None
        listings = load_listings_by_id(impression.item_ids)
        impression.item_cells = [
            _render_listing_link(request, listings[item_id]) if item_id in listings else "Deleted"
            for item_id in impression.item_ids
        ]
        impression.has_events_link = has_permissions(request, "view_event")
        return impression

    @admin.display(description="time")
    def render_time(self, impression: Impression) -> str | None:
        return cells.render_timestamp(impression.shown_at)

    @admin.display(description="length")
    def count_items(self, impression: Impression) -> int:
        return len(impression.item_ids)

    @admin.display(description="latency")
    def format_latency(self, impression: Impression) -> str:
        return f"{impression.latency_ms:.1f} ms"

    @admin.display(description="seed item id")
    def get_seed_id(self, impression: Impression) -> str | None:
        seed_id: str | None = impression.seed_item_id
        if seed_id and RemovedListings.load_pending().find_ids([seed_id], impression.shown_at):
            return None
        return seed_id

    @admin.display(description="listings")
    def render_items(self, impression: Any) -> str:
        return format_html_join("", "<div>{}. {}</div>", enumerate(impression.item_cells, 1))

    @admin.display(description="outcome")
    def render_events_link(self, impression: Any) -> str | None:
        if not impression.has_events_link:
            return None
        url = reverse_admin_url("event_changelist", request_id=impression.request_id)
        return cells.render_link(url, "Events that came from this list")


def _render_listing_link(request: HttpRequest, listing: Listing) -> str:
    """A title needs `view_history` only, as in the inspector, and its link `view_listing`."""
    title = cells.truncate_text(listing.title)
    return cells.render_object_link(request, "listing", listing.item_id, title)
