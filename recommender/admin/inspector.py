"""Inspect, export or erase one user. The id is a query parameter, so that any id works."""

from typing import Any

import orjson
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import content_disposition_header

from recommender.admin.base import (
    FORM_METHODS,
    VIEW_HISTORY,
    ReadOnlyAdmin,
    Route,
    describe_actor,
    get_query_parameter,
    reverse_admin_url,
)
from recommender.files.schema import ID
from recommender.models import History
from recommender.services.privacy import users

_NO_DATA_MESSAGE = (
    "No events or lists are stored under this id. It may be misspelt or already erased, or it "
    "was merged into an account, which has to be erased by its own id."
)


@admin.register(History)
class InspectorAdmin(ReadOnlyAdmin):
    has_default_views = False

    def get_routes(self) -> dict[str, Route]:
        return {
            "changelist": Route("", self.inspect_user, [VIEW_HISTORY]),
            "export": Route("export/", self.export_user, [VIEW_HISTORY]),
            "erase": Route("erase/", self.erase_user, ["delete_history"], FORM_METHODS),
        }

    def inspect_user(self, request: HttpRequest) -> HttpResponse:
        from recommender.services.diagnostics import user_inspection, user_interests  # slow import
        from recommender.services.diagnostics.suspected_traffic import describe_user_class
        from recommender.services.lists import FALLBACK_DESCRIPTIONS

        if not (user_id := get_query_parameter(request, "user_id")):
            return self.render_page(
                request, "users", "User inspector", recent_users=user_inspection.list_recent_users()
            )
        lists = user_inspection.preview_all_recommenders(user_id)
        sessions = user_inspection.load_sessions(user_id)
        return self.render_page(
            request,
            "inspector",
            user_id,
            user_id=user_id,
            merged_ids=user_inspection.list_merged_ids(user_id),
            sessions=sessions,
            event_count=sum(map(len, sessions)),
            max_event_count=user_inspection.TIMELINE_EVENTS,
            profile=user_inspection.summarize_profile(user_id),
            preferences=user_interests.summarize_preferences(
                user_id, lists[user_interests.RECOMMENDER]
            ),
            user_class=describe_user_class(user_id),
            lists=[
                (name, result, FALLBACK_DESCRIPTIONS.get(result.fallback or ""))
                for name, result in lists.items()
            ],
            **_build_diagnosis_context(request, user_id, list(lists)),
        )

    def export_user(self, request: HttpRequest) -> HttpResponse:
        user_data = users.export_user(_require_user_id(request), actor=describe_actor(request))
        self.log_admin_action(request, "Exported a user")
        disposition = content_disposition_header(as_attachment=True, filename="user.json")
        return HttpResponse(
            orjson.dumps(user_data, option=orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z),
            "application/json",
            headers={"Content-Disposition": disposition},
        )

    def erase_user(self, request: HttpRequest) -> HttpResponse:
        user_id = _require_user_id(request)
        if request.method != "POST":
            return self._confirm_erasure(request, user_id)
        has_data = users.has_user_data(user_id)
        event_count = users.erase_user(user_id, actor=describe_actor(request))
        if has_data:
            self.log_admin_action(request, "Erased a user")
            message = f"The user is erased, with {event_count:,} event{pluralize(event_count)}."
            self.message_user(request, message, messages.SUCCESS)
        else:
            self.message_user(request, f"Nothing was erased. {_NO_DATA_MESSAGE}", messages.WARNING)
        return redirect(
            reverse_admin_url("history_changelist")
            if self.has_view_permission(request)
            else "admin:index"
        )

    def _confirm_erasure(self, request: HttpRequest, user_id: str) -> HttpResponse:
        effect = (
            "Their events and the lists that they were served are erased at once, including "
            "those merged in from visitor ids. Words learned from them leave the stored "
            "models at the next daily redaction. This cannot be undone, and sending the old "
            "events again does not bring them back."
        )
        if not users.has_user_data(user_id):
            effect = (
                f"{_NO_DATA_MESSAGE} Erasing it only refuses its earlier events, if any arrive."
            )
        can_view = self.has_view_permission(request)
        cancel_url = reverse_admin_url("history_changelist", user_id=user_id)
        return self.render_confirmation(
            request,
            f"Erase {user_id}?",
            effect=effect,
            button="Erase",
            cancel_url=cancel_url if can_view else reverse("admin:index"),
        )


def _require_user_id(request: HttpRequest) -> str:
    if not 0 < len(user_id := get_query_parameter(request, "user_id")) <= ID.max_length:
        raise BadRequest(f"user_id must be 1 to {ID.max_length} characters, got {len(user_id)}.")
    return user_id


def _build_diagnosis_context(
    request: HttpRequest, user_id: str, recommenders: list[str]
) -> dict[str, Any]:
    from recommender.services.diagnostics.lookups import load_listings_by_id
    from recommender.services.diagnostics.why_not import explain_listing_rank

    item_id = get_query_parameter(request, "item_id")
    recommender = get_query_parameter(request, "recommender")
    if recommender not in recommenders:
        recommender = recommenders[0]
    if not item_id:
        return {"selected_recommender": recommender}
    return {
        "selected_recommender": recommender,
        "item_id": item_id,
        "diagnosed_listing": load_listings_by_id([item_id]).get(item_id),
        "diagnosis": explain_listing_rank(user_id, item_id, recommender),
    }
