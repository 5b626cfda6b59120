"""Access control of the storefront, and that a preview writes nothing."""

import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from auction_recs.storefront.context import PREVIEW_PERMISSION
from auction_recs.storefront.urls import urlpatterns
from recommender.models import Event, Impression, Listing, Site
from recommender.services.privacy.users import merge_users
from recommender.services.runtime.process import get_runtime

PAGES = (
    "/",
    "/browse?q=piano",
    "/browse?category=toys",
    "/listing?id=pianos-1&q=baby",
    "/activity",
    "/buyers",
    "/sell?title=toy+piano",
    "/suggestions?q=toy",
)
BID = {"id": "pianos-1", "kind": "bid", "amount": 50, "event_id": "once"}
FORMS = {"/order": BID, "/choose": {"user_id": "ann"}}


def create_logged_in_client(*, is_staff=True, has_permission=True):
    user = User.objects.create(username=f"{is_staff}-{has_permission}", is_staff=is_staff)
    if has_permission:
        user.user_permissions.add(Permission.objects.get(codename=PREVIEW_PERMISSION.split(".")[1]))
    client = Client()
    client.force_login(user)
    return client


def request_every_route(client):
    return [*map(client.get, PAGES), *(client.post(*form) for form in FORMS.items())]


def get_stored_state():
    get_runtime().impression_queue.flush()
    return (
        Event.objects.count(),
        Impression.objects.count(),
        Listing.objects.get(pk=BID["id"]).price,
    )


def test_pages_and_forms_cover_every_route():
    tested_paths = {path.split("?")[0] for path in (*PAGES, *FORMS)}
    assert tested_paths == {f"/{route.pattern}" for route in urlpatterns}


def test_real_data_needs_staff_with_the_permission(real_site, client):
    before = get_stored_state()
    assert all(response.url.startswith("/admin/login/") for response in request_every_route(client))
    for denied_client in (
        create_logged_in_client(has_permission=False),
        create_logged_in_client(is_staff=False),
    ):
        assert {response.status_code for response in request_every_route(denied_client)} == {403}
    assert get_stored_state() == before


def test_a_preview_shows_any_user_and_writes_nothing(real_site):
    staff_client, before = create_logged_in_client(), get_stored_state()
    staff_client.post("/choose", {"user_id": "ann"})
    pages = [staff_client.get(path).text for path in PAGES]

    assert all("Read-only preview" in page for page in pages[:-1])
    assert not any("simulated" in page.lower() or "Not interested in" in page for page in pages)
    assert "Recently viewed" in pages[0]
    assert "Place bid" not in pages[3]
    assert staff_client.post("/order", BID).status_code == 403
    assert get_stored_state() == before


def test_a_demo_cookie_opens_nothing_on_real_data(demo_site, client):
    merge_users("ann", "buyer-1")
    client.post("/choose", {"user_id": "buyer-1"})
    assert "toy piano" in client.get("/activity").text
    Site.objects.update_or_create(defaults={"is_demo": False})
    assert client.get("/activity").status_code == 302


def test_the_demo_shows_no_history_but_a_simulated_users(demo_site, client):
    merge_users("fan3", "seller-3")
    for real_user_id in ("ann", "guest-0a", "buyer-48213", "buyer-1x"):
        assert client.post("/choose", {"user_id": real_user_id}).status_code == 400
    assert "toy piano" not in client.get("/activity").text
    assert [buyer.user_id for buyer in client.get("/buyers").context["buyers"]] == ["seller-3"]

    client.post("/choose", {"user_id": "seller-3"})
    assert "brass lamp" in client.get("/activity").text
    merge_users("seller-3", "ann")
    assert "toy piano" not in client.get("/activity").text


def test_forms_need_a_csrf_token(demo_site):
    client = Client(enforce_csrf_checks=True)
    assert {client.post(*form).status_code for form in FORMS.items()} == {403}


def test_pages_are_private_and_load_no_foreign_code(demo_site, client):
    for response in map(client.get, PAGES):
        assert response.status_code == 200
        assert "no-store" in response["Cache-Control"]
        assert response["Content-Security-Policy"].startswith("default-src 'self';")


def test_head_request_records_nothing(demo_site, client):
    before = get_stored_state()
    assert {client.head(path).status_code for path in PAGES} == {200}
    assert get_stored_state() == before


@pytest.mark.parametrize("is_demo", [True, False])
def test_site_without_listings_shows_an_empty_state(empty_site_api, is_demo):
    Site.objects.update_or_create(defaults={"is_demo": is_demo})
    staff_client = create_logged_in_client()
    assert "Nothing is for sale" in staff_client.get("/").text
    assert {staff_client.get(path).status_code for path in ("/browse", "/activity", "/buyers")} == {
        200
    }
