"""The catalogue. It is read-only here, because every change must pass through ingest."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from recommender.admin import cells
from recommender.admin.base import (
    FORM_METHODS,
    MAX_PARAMETER_LENGTH,
    Route,
    describe_actor,
    get_query_parameter,
    has_permissions,
    reverse_admin_url,
)
from recommender.admin.large_tables import BeforeTimeFilter, LargeTableAdmin
from recommender.core.data import names
from recommender.models import Category, Listing, ListingContent, Revision, Rule

_MAX_REVISION_COUNT = 20
_DETAIL_FIELDS = (
    *("format", "price", "start_price", "buy_now_price", "quantity", "condition", "location"),
    *("seller_rating", "listed_at", "ends_at", "closed_at", "promoted_until", "url", "image_url"),
    *("latitude", "longitude", "top_bid", "sold_price", "sold_at", "missing_since"),
)


def _format_details(listing: Listing, content: ListingContent) -> list[tuple[str, object]]:
    """URLs are not rendered as links, because they are untrusted."""
    values = {name.replace("_", " "): getattr(listing, name) for name in _DETAIL_FIELDS}
    values["description"] = content.description
    if content.embedding is not None:
        values["embedding"] = f"{len(content.embedding):,} dimensions"
    return [(name, _format_value(value)) for name, value in values.items() if value is not None]


def _format_value(value: object) -> object:
    if isinstance(value, datetime):
        return cells.render_timestamp(value)
    return f"{value:,.12g}" if isinstance(value, float) else value


class _CategoryFilter(admin.SimpleListFilter):
    """Set by the category tree's links. `get_search_results` applies it, in the index."""

    title = "category"
    parameter_name = "category"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        category_id = get_query_parameter(request, "category")
        return (
            [(category_id, str(Category.objects.filter(pk=category_id).first() or category_id))]
            if category_id
            else []
        )

    def queryset(self, request: HttpRequest, queryset: QuerySet[Listing]) -> QuerySet[Listing]:
        return queryset


@admin.register(Listing)
class ListingAdmin(LargeTableAdmin):
    list_display = [
        "format_title",
        "item_id",
        "render_state",
        "format_price",
        "render_seller",
        "render_listed_at",
        "render_ends_at",
    ]
    list_filter = [BeforeTimeFilter, _CategoryFilter]
    timestamp_field = "listed_at"
    search_fields = ["item_id", "seller_id"]
    search_help_text = "Title words, an item id or a seller id"
    id_lookups = ("seller_id", "category")
    empty_message = "Listings arrive through the API or an upload."

    def annotate_rows(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        from recommender.services.diagnostics.rule_effects import find_blocked_ids  # slow import

        blocked_ids = find_blocked_ids(rows)
        for listing in rows:
            listing.is_blocked = listing.pk in blocked_ids

    @admin.display(description="title")
    def format_title(self, listing: Listing) -> str:
        return cells.truncate_text(listing.title)

    @admin.display(description="state")
    def render_state(self, listing: Any) -> str:
        status = listing.get_status()
        return cells.render_badge("blocked" if listing.is_blocked and status == "live" else status)

    @admin.display(description="price")
    def format_price(self, listing: Listing) -> str | None:
        return None if listing.current_price is None else f"{listing.current_price:,.2f}"

    @admin.display(description="seller")
    def render_seller(self, listing: Listing) -> str | None:
        seller_id = listing.seller_id
        if not seller_id:
            return None
        url = reverse_admin_url("listing_changelist", seller_id=seller_id)
        return cells.render_link(url, seller_id)

    @admin.display(description="listed")
    def render_listed_at(self, listing: Listing) -> str | None:
        return cells.render_timestamp(listing.listed_at)

    @admin.display(description="ends")
    def render_ends_at(self, listing: Listing) -> str | None:
        return cells.render_timestamp(listing.effective_closed_at or listing.ends_at)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Listing], search_term: str
    ) -> tuple[QuerySet[Listing], bool]:
        from recommender.services.diagnostics.catalogue import find_listing_keys  # slow import

        search_text = search_term.strip()[:MAX_PARAMETER_LENGTH]
        category_id = get_query_parameter(request, "category")
        id_matches, _ = super().get_search_results(request, queryset, search_text)
        if not category_id and (not search_text or id_matches.exists()):
            return id_matches, False
        keys = find_listing_keys(search_text, category_id)
        rank = RawSQL("array_position(%s::bigint[], key)", [keys])
        return queryset.filter(key__in=keys).order_by(rank.asc()), False

    def get_routes(self) -> dict[str, Route]:
        permissions = ["view_listing", "delete_listing"]
        return {
            "change": Route("<path:object_id>/change/", self.show_listing, ["view_listing"]),
            "delete": Route(
                "<path:object_id>/delete/", self.delete_listing, permissions, FORM_METHODS
            ),
            "seller": Route(
                "take-down-seller/", self.delete_seller_listings, permissions, FORM_METHODS
            ),
        }

    def show_listing(self, request: HttpRequest, object_id: str) -> HttpResponse:
        from recommender.services.diagnostics import alternatives_trace, catalogue, rule_effects
        from recommender.services.diagnostics.suspected_traffic import count_listing_users
        from recommender.services.diagnostics.text_analysis import analyze_listing_text
        from recommender.services.prices import estimate_listing_price

        listing = self.get_object_or_404(request, object_id)
        item_id = listing.item_id
        spaces = catalogue.list_vector_spaces()
        space = get_query_parameter(request, "space")
        space = space if space in spaces else catalogue.TITLE_SPACE
        content = listing.load_content()
        effects = rule_effects.describe_rule_effects(rule_effects.list_listing_rules(listing))
        report = None
        if has_permissions(request, "view_cluster"):
            report = alternatives_trace.trace_alternatives(item_id, names.DEFAULT_ALTERNATIVES)
        return self.render_page(
            request,
            "listing",
            listing.title,
            original=listing,
            listing=listing,
            state=listing.get_status(),
            details=_format_details(listing, content),
            analysis=analyze_listing_text(item_id, content.description or ""),
            price=estimate_listing_price(item_id),
            rule_effects=effects,
            blocks=[
                effect
                for effect in effects
                if effect.rule.action == Rule.Action.BLOCK and effect.state != "upcoming"
            ],
            user_counts=count_listing_users(item_id),
            attributes=listing.format_attributes(),
            category=Category.objects.filter(pk=listing.category_id or "").first(),
            revisions=Revision.objects.filter(item_id=item_id).order_by("-id")[
                :_MAX_REVISION_COUNT
            ],
            spaces=spaces,
            space=space,
            neighbours=catalogue.find_similar_listings(listing, space),
            exposure=catalogue.load_exposure(item_id),
            report=report,
        )

    def delete_listing(self, request: HttpRequest, object_id: str) -> HttpResponse:
        listing = self.get_object_or_404(request, object_id)
        cancel_url = reverse_admin_url("listing_change", listing.pk)
        return self._confirm_or_delete(
            request, f"“{listing.title}”", cancel_url, item_id=listing.pk
        )

    def delete_seller_listings(self, request: HttpRequest) -> HttpResponse:
        seller_id = get_query_parameter(request, "seller_id")
        cancel_url = reverse_admin_url("listing_changelist", seller_id=seller_id)
        listings = Listing.objects.filter(seller_id=seller_id)
        if not (count := listings.count()):
            raise Http404("No listing has this seller id. They may be taken down already.")
        description = f"the one listing of {seller_id}"
        if count > 1:
            live_count = listings.live().count()
            description = f"all {count:,} listings of {seller_id}, {live_count:,} of them live"
        return self._confirm_or_delete(request, description, cancel_url, seller_id=seller_id)

    def _confirm_or_delete(
        self, request: HttpRequest, description: str, cancel_url: str, **lookup: str
    ) -> HttpResponse:
        from recommender.services.privacy.takedowns import delete_listings

        if request.method != "POST":
            effect = (
                "The text, revisions and embeddings are deleted, and cannot be brought back. "
                "To hide a listing for a while, add a block rule instead."
            )
            return self.render_confirmation(
                request,
                f"Take down {description}?",
                effect=effect,
                button="Take down",
                cancel_url=cancel_url,
            )
        count = delete_listings(**lookup, actor=describe_actor(request))
        summary = f"Took down {count:,} listing{'' if count == 1 else 's'}"
        self.log_admin_action(request, f"{summary} by {next(iter(lookup))}")
        self.message_user(request, f"{summary}.")
        return redirect(reverse_admin_url("listing_changelist"))
