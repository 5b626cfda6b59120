import re
from uuid import uuid4

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.test import Client
from django.urls import URLResolver
from django_celery_beat.models import CrontabSchedule, PeriodicTask

from recommender.admin.base import reverse_admin_url
from recommender.models import ApiKey, Event, Listing, Rule, TaskFailure, Upload

# These routes show no site data, so any staff user may open them.
UNRESTRICTED_ROUTES = {
    "index",
    "login",
    "logout",
    "password_change",
    "password_change_done",
    "jsi18n",
    "search",
}
PARAMETERS = {"user_id": "ann", "item_id": "pianos-0", "seller_id": "seller0"}


def iter_routes(patterns=None, prefix="/admin/"):
    """Yield (name, URL) for every named route of the admin, with ids filled in."""
    for pattern in admin.site.get_urls() if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, prefix + str(pattern.pattern))
        elif pattern.name and pattern.name not in {"app_list", "view_on_site"}:
            url = re.sub(r"<uuid:\w+>", str(uuid4()), prefix + str(pattern.pattern))
            object_id = "pianos-0" if "/listing/" in url else "1"
            yield pattern.name, re.sub(r"<[\w:]+>", object_id, url)


def get_codenames_except(*codenames):
    return Permission.objects.exclude(codename__in=codenames).values_list("codename", flat=True)


def test_every_route_denies_anonymous_users_and_unprivileged_staff(api, make_staff_client):
    anonymous_client = Client()
    staff_client = make_staff_client()
    protected_routes = [
        (name, url) for name, url in iter_routes() if name not in UNRESTRICTED_ROUTES
    ]
    assert {"recommender_history_erase", "recommender_modelversion_activate"} <= dict(
        protected_routes
    ).keys()
    for name, url in protected_routes:
        for method in ("get", "post"):
            response = getattr(anonymous_client, method)(url, query_params=PARAMETERS)
            assert response.url.startswith("/admin/login/"), name
            response = getattr(staff_client, method)(url, query_params=PARAMETERS)
            # Django sends a history page to the index if there is no such row.
            is_absent = name.endswith("_history") and getattr(response, "url", "") == "/admin/"
            assert response.status_code in (403, 405) or is_absent, (name, method)
    assert Listing.objects.count() == 90
    assert Event.objects.filter(user_id="ann").count() == 2
    overview = staff_client.get("/admin/").text
    assert "Click-through" not in overview
    assert "/admin/recommender/" not in overview


def test_browsing_histories_need_their_own_permission(api, make_staff_client):
    request_id = api.get(user_id="ann")["request_id"]
    upload = Upload.objects.create(status="done", rejected=1, options={"dry_run": False})
    upload.rejected_rows.create(line=2, message="bad", row='{"query": "a secret"}')
    history_urls = [
        reverse_admin_url("history_changelist"),
        reverse_admin_url("history_changelist", user_id="ann"),
        reverse_admin_url("history_export", user_id="ann"),
        reverse_admin_url("event_changelist"),
        reverse_admin_url("event_change", Event.objects.first().pk),
        reverse_admin_url("event_history", Event.objects.first().pk),
        reverse_admin_url("impression_changelist"),
        reverse_admin_url("impression_change", request_id),
        reverse_admin_url("cluster_trace", item_id="pianos-0", user_id="ann"),
        reverse_admin_url("upload_rejects", upload.pk),
    ]
    restricted_client, permitted_client = (
        make_staff_client(*get_codenames_except("view_history")),
        make_staff_client(*get_codenames_except()),
    )
    for url in history_urls:
        assert restricted_client.get(url).status_code == 403, url
        assert permitted_client.get(url).status_code == 200, url
    assert "a secret" in permitted_client.get(reverse_admin_url("upload_change", upload.pk)).text
    assert (
        "a secret" not in restricted_client.get(reverse_admin_url("upload_change", upload.pk)).text
    )
    assert reverse_admin_url("event_changelist") not in restricted_client.get("/admin/").text


def test_view_permissions_allow_no_write(api, make_staff_client):
    key = ApiKey.objects.get()
    viewer = make_staff_client(*get_codenames_except().filter(codename__startswith="view_"))
    for url in [
        reverse_admin_url("history_erase", user_id="ann"),
        reverse_admin_url("listing_delete", "pianos-0"),
        reverse_admin_url("listing_seller", seller_id="seller0"),
        reverse_admin_url("modelversion_retrain"),
        reverse_admin_url("modelversion_activate", 1),
        reverse_admin_url("apikey_add"),
        reverse_admin_url("apikey_revoke", key.pk),
        reverse_admin_url("rule_add"),
        reverse_admin_url("upload_add"),
        reverse_admin_url("upload_delete", 1),
    ]:
        assert viewer.post(url, {"work": "gated"}).status_code == 403, url

    rule = Rule.objects.create(action="block", target="seller", target_id="seller0")
    failure = TaskFailure.objects.create(task="any")
    task = PeriodicTask.objects.create(name="A", task="a", crontab=CrontabSchedule.objects.create())
    for row, action in [
        (key, "revoke_selected"),
        (rule, "delete_selected"),
        (failure, "delete_selected"),
        *((task, name) for name in ("run_tasks", "enable_tasks", "disable_tasks", "toggle_tasks")),
    ]:
        url = f"/admin/{row._meta.app_label}/{row._meta.model_name}/"
        before = list(type(row).objects.values())
        form = {"action": action, "_selected_action": row.pk, "post": "yes"}
        assert not viewer.post(url, form, follow=True).context["action_form"]
        assert list(type(row).objects.values()) == before


def test_superuser_cannot_bypass_ingestion(api, superuser_client):
    event = Event.objects.first()
    for url in [
        reverse_admin_url("listing_add"),
        reverse_admin_url("listing_change", "pianos-0"),
        reverse_admin_url("category_change", "pianos"),
        reverse_admin_url("event_add"),
        reverse_admin_url("event_change", event.pk),
        reverse_admin_url("event_delete", event.pk),
        reverse_admin_url("impression_add"),
    ]:
        assert superuser_client.post(url, {"title": "New", "post": "yes"}).status_code in (
            403,
            405,
        ), url
    assert superuser_client.get(reverse_admin_url("modelversion_retrain")).status_code == 405
    assert superuser_client.get(reverse_admin_url("modelversion_activate", 1)).status_code == 405


@pytest.mark.parametrize("model", ["category", "cluster", "history", "modelversion"])
def test_page_without_a_table_has_none_of_djangos_default_views(model):
    names = {name for name, _ in iter_routes()}
    assert f"recommender_{model}_changelist" in names
    assert not names & {f"recommender_{model}_{view}" for view in ("add", "delete", "history")}
