"""The audit log of takedowns, exports and erasures."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from recommender.admin import cells
from recommender.admin.large_tables import BeforeTimeFilter, LargeTableAdmin
from recommender.models import PrivacyAction
from recommender.services.privacy.hashing import hash_text

_SUBJECT_BY_ID_FIELD = {"item_id": "A listing", "seller_id": "A seller", "user_id": "A user"}


@admin.register(PrivacyAction)
class PrivacyActionAdmin(LargeTableAdmin):
    list_display = [
        "render_requested_at",
        "kind",
        "get_subject",
        "get_actor",
        "render_row_count",
        "render_state",
    ]
    fields = ["kind", "get_subject", "get_actor", "row_count", "requested_at", "finished_at"]
    list_filter = [BeforeTimeFilter, "kind"]
    timestamp_field = "requested_at"
    search_fields = ["id_hash"]
    search_help_text = "An exact user, item or seller id"
    id_lookups = ("kind__exact",)
    empty_message = "Takedowns, exports and erasures are recorded here, by API and by staff."

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        """The log holds only hashes of ids."""
        searched_id = search_term.strip()
        return super().get_search_results(request, queryset, searched_id and hash_text(searched_id))

    @admin.display(description="time")
    def render_requested_at(self, action: PrivacyAction) -> str | None:
        return cells.render_timestamp(action.requested_at)

    @admin.display(description="of")
    def get_subject(self, action: PrivacyAction) -> str:
        return _SUBJECT_BY_ID_FIELD[action.id_field]

    @admin.display(description="by")
    def get_actor(self, action: PrivacyAction) -> str:
        return action.actor or "a Python call"

    @admin.display(description="rows")
    def render_row_count(self, action: PrivacyAction) -> str:
        noun = "listing" if action.kind == PrivacyAction.Kind.TAKEDOWN else "event"
        text = f"{action.row_count:,} {noun}{pluralize(action.row_count)}"
        return cells.render_polled(f"rows-{action.pk}", text, is_busy=not action.finished_at)

    @admin.display(description="state")
    def render_state(self, action: PrivacyAction) -> str:
        if action.finished_at:
            state = cells.render_state("done", timestamp=action.finished_at)
        else:
            state = cells.render_state("running", note="Hidden already, and being deleted.")
        return cells.render_polled(f"state-{action.pk}", state, is_busy=not action.finished_at)
