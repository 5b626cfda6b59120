"""Every error page has the navigation and a cause, and the console's own links lead to none."""

import re
from html import unescape
from urllib.parse import urljoin

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError
from django.test import Client

from recommender.admin.base import reverse_admin_url
from recommender.models import ApiKey, Rule
from recommender.services.diagnostics import user_inspection

RULES_URL = reverse_admin_url("rule_changelist")


def assert_error_page(response, status, cause):
    assert response.status_code == status
    assert cause in unescape(response.text)
    assert f'href="{RULES_URL}"' in response.text


def test_client_errors_name_their_cause(make_staff_client):
    client = make_staff_client(
        "view_rule", "view_event", "view_listing", "delete_listing", "change_user", "change_apikey"
    )
    superuser = User.objects.create(username="root", is_superuser=True)
    for url, status, cause in [
        (reverse_admin_url("rule_add"), 403, "the permission add_rule."),
        (reverse_admin_url("event_changelist"), 403, "the permission view_history."),
        (reverse_admin_url("event_add"), 403, "cannot be added"),
        (reverse_admin_url("modelversion_retrain"), 403, "view_modelversion, add_modelversion."),
        (reverse_admin_url("apikey_delete", ApiKey.objects.get().pk), 403, "Revoke it instead"),
        (f"/admin/auth/user/{superuser.pk}/password/", 403, "permissions that you lack"),
        (reverse_admin_url("listing_change", "gone"), 404, "No listing has this id"),
        (reverse_admin_url("listing_seller", seller_id="x"), 404, "No listing has this seller id"),
        ("/admin/nowhere/", 404, "No page of the console has this address"),
        (reverse_admin_url("listing_changelist", title="x"), 400, "cannot be filtered"),
        ("/admin/logout/", 405, "takes POST"),
    ]:
        assert_error_page(client.get(url), status, cause)
    assert_error_page(client.get("/admin/", HTTP_HOST="other.example"), 400, "ALLOWED_HOSTS")
    strict_client = Client(enforce_csrf_checks=True)
    strict_client.cookies = client.cookies
    assert_error_page(strict_client.post(RULES_URL), 403, "CSRF token missing")


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (KeyError("secret"), 500, "failed with KeyError"),
        (OperationalError("secret"), 503, "unreachable"),
    ],
)
def test_server_errors_name_their_kind_only(superuser_client, monkeypatch, error, status, cause):
    def raise_error():
        raise error

    monkeypatch.setattr(user_inspection, "list_recent_users", raise_error)
    superuser_client.raise_request_exception = False
    response = superuser_client.get(reverse_admin_url("history_changelist"))
    assert_error_page(response, status, cause)
    assert "secret" not in response.text


def test_an_invalid_filter_is_reported(api, superuser_client):
    response = superuser_client.get(reverse_admin_url("event_changelist", before="last week"))
    assert not response.context["cl"].result_list
    assert "is not a time" in response.text
    assert 'value="last week"' in response.text
    assert "No row matches this search or filter" in response.text
    response = superuser_client.get(reverse_admin_url("event_changelist", p="900"), follow=True)
    assert "this is the unfiltered list" in response.text


def test_links_lead_only_to_pages_that_the_user_may_open(api, make_staff_client):
    request_id = api.get(user_id="ann", n=2)["request_id"]
    api.post_rows(
        "events",
        {"user_id": "ann", "item_id": "never-sent", "event_id": "1", "request_id": request_id},
    )
    api.get("search", query="xylophone")
    for target, target_id in [("listing", "gone"), ("category", "toys"), ("seller", "seller0")]:
        Rule.objects.create(action="boost", target=target, target_id=target_id)
    for codenames in [
        ("view_overview", "view_history", "view_event", "view_rule", "add_synonym"),
        ("view_history", "view_impression", "view_category", "view_cluster"),
        ("view_listing", "view_rule"),
    ]:
        client = make_staff_client(*codenames)
        pending_urls = ["/admin/"]
        visited_patterns = set()
        while pending_urls:
            response = client.get(url := pending_urls.pop())
            assert response.status_code == 200, (codenames, url)
            for href in re.findall(r'<a [^>]*href="(/admin/[^"]*|\?user_id[^"]*)"', response.text):
                link = urljoin(url, unescape(href))
                pattern = re.sub(r"\d+|(?<==)[^&]*", "", link)
                if pattern not in visited_patterns:
                    visited_patterns.add(pattern)
                    pending_urls.append(link)
        assert len(visited_patterns) > 5
