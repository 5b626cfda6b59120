"""The screens that explain a user, a listing, searches, traffic and privacy actions."""

import time
from datetime import timedelta

import pytest
from django.db.models import F

from recommender.admin.base import reverse_admin_url
from recommender.core.structures.arrays import DAY
from recommender.models import Impression, PrivacyAction, Synonym
from recommender.services.privacy.users import erase_user


def post_views(api, item_ids_by_user, seconds_ago=60):
    timestamp = time.time() - seconds_ago
    events = (
        {"user_id": user_id, "item_id": item_id, "timestamp": timestamp + offset / 100}
        for user_id, item_ids in item_ids_by_user.items()
        for offset, item_id in enumerate(item_ids)
    )
    api.post_rows("events", *events)


def test_the_inspector_shows_interests_with_their_slots_and_affinities(api, superuser_client):
    lots = [
        {
            "item_id": f"jeans-{n}",
            "title": f"denim jeans cut{n}",
            "category_id": "jeans",
            "attributes": {"Size": str(30 + n % 6)},
        }
        for n in range(90)
    ]
    api.post_rows("items", *lots)
    api.post_rows("categories", {"category_id": "jeans", "name": "Jeans"})
    post_views(api, {"bo": [f"lamps-{n}" for n in range(5)]}, seconds_ago=DAY)
    post_views(api, {"bo": [f"jeans-{n}" for n in range(2, 50, 6)]})
    response = superuser_client.get(reverse_admin_url("history_changelist", user_id="bo"))
    preferences = response.context["preferences"]
    page_categories = [item["category_id"].title() for item in api.get(user_id="bo")["items"]]
    page_counts = {
        interest.category_name: interest.page_count for interest in preferences.interests
    }
    assert page_counts == {name: page_categories.count(name) for name in ("Jeans", "Lamps")}
    assert min(page_counts.values()) > 0
    assert preferences.affinities[0][1:4] == ("Jeans", "size", "32")
    assert "size: 32" in response.text
    assert f"{page_counts['Jeans']} of 20" in response.text


def test_a_listing_shows_its_terms_and_neighbours_on_an_untrained_site(api, superuser_client):
    listing = {"item_id": "new", "title": "The BRASS lamp, 40W", "attributes": {"Colour": "Red"}}
    api.post_rows("items", listing | {"description": "A brass lamp with a linen shade"})
    api.post_rows("items", {"item_id": "lamps-0", "closed_at": time.time() - 5})
    response = superuser_client.get(reverse_admin_url("listing_change", "new"))
    analysis = response.context["analysis"]
    terms = {term.term: term for term in analysis.title_terms}
    assert list(terms) == ["the", "brass", "lamp", "40w"]
    assert (terms["the"].weight_share, terms["40w"].is_designator) == (0, True)
    assert sum(term.weight_share for term in terms.values()) == pytest.approx(1)
    assert analysis.description_terms == ["linen", "shade"]
    assert analysis.facets == [("colour", "red")]
    neighbours = [other for other, _ in response.context["neighbours"]]
    assert [other.category_id for other in neighbours] == ["lamps"] * 10
    assert {other.get_status() for other in neighbours} == {"live"}


def test_empty_searches_are_grouped_and_run_again(api, superuser_client):
    def load_rows(**parameters):
        url = reverse_admin_url("impression_searches", **parameters)
        searches = superuser_client.get(url).context["report"].searches
        return [(*search[:3], search.current_total) for search in searches]

    api.get("search", query="gramophone")
    Impression.objects.update(shown_at=F("shown_at") - timedelta(2))
    for user_id, query in [("ann", "Lantern"), ("ann", "lantern!"), ("bo", "lantern")]:
        api.get("search", query=query, user_id=user_id)
    api.get("search", query="piano")
    api.get("search", query="drum", max_price=1)
    api.get("search", query="zeppelin", user_id="cy")
    erase_user("cy")
    assert load_rows() == [("lantern", 3, 2, 0), ("drum", 1, 0, 30), ("gramophone", 1, 0, 0)]
    Synonym.objects.create(phrases="lantern, lamp")
    assert load_rows(days="1") == [("lantern", 3, 2, 30), ("drum", 1, 0, 30)]


def test_suspected_traffic_names_the_attack_and_no_honest_listing(api, superuser_client):
    honest_ids = ["lamps-20", "lamps-21"]
    for seconds_ago in (3 * DAY, 60):
        post_views(api, {f"regular{n}": honest_ids for n in range(50)}, seconds_ago)
    post_views(api, {f"bot{n}": ["drums-3"] for n in range(40)})
    post_views(api, {"shill": [f"pianos-{n}" for n in range(3, 30, 5)]})
    url = reverse_admin_url("event_suspects")
    suspects = superuser_client.get(url).context["suspects"]
    assert [(listing.pk, counts.total) for listing, counts in suspects.listings] == [
        ("drums-3", 40)
    ]
    assert suspects.listings[0][1].counted == pytest.approx(1.585, abs=0.01)  # log2(1 + 40 * 0.05)
    assert suspects.sellers[0][0] == "seller3"
    assert [
        (user.user_id, user.user_class.name, user.listing_count) for user in suspects.users
    ] == [("shill", "single-seller", 6)]
    assert next(iter(suspects.user_count_by_class.items())) == (("established", 1), 50)
    erase_user("shill")
    assert not superuser_client.get(url).context["suspects"].users


def test_privacy_actions_are_confirmed_truthfully_logged_and_found_by_id(api, superuser_client):
    def find_rows(**parameters):
        response = superuser_client.get(reverse_admin_url("privacyaction_changelist", **parameters))
        return [(row.kind, row.row_count) for row in response.context["cl"].result_list]

    api.post_rows("items", {"item_id": "lamps-0", "closed_at": time.time() - 5})
    takedown_url = reverse_admin_url("listing_seller", seller_id="seller0")
    assert "all 18 listings of seller0, 17 of them live" in superuser_client.get(takedown_url).text
    superuser_client.post(takedown_url)
    api.get("users/export", user_id="ann")
    erase_url = reverse_admin_url("history_erase", user_id="ann")
    assert "is erased, with 2 events" in superuser_client.post(erase_url, follow=True).text
    assert "No events or lists are stored" in superuser_client.get(erase_url).text
    assert "Nothing was erased" in superuser_client.post(erase_url, follow=True).text

    assert find_rows(q="ann") == [("erasure", 0), ("erasure", 2), ("export", 2)]
    assert find_rows(kind__exact="takedown") == find_rows(q="seller0") == [("takedown", 18)]
    page = superuser_client.get(reverse_admin_url("privacyaction_changelist")).text
    assert all(action.actor in page for action in PrivacyAction.objects.all())
    assert "seller0" not in page


@pytest.mark.parametrize(
    ("name", "codenames"),
    [
        ("impression_searches", {"view_impression", "view_history"}),
        ("event_suspects", {"view_event", "view_listing", "view_history"}),
    ],
)
def test_a_report_needs_each_of_its_permissions(make_staff_client, name, codenames):
    url = reverse_admin_url(name)
    assert url in make_staff_client(*codenames).get(url).text  # in the sidebar
    for codename in codenames:
        assert make_staff_client(*codenames - {codename}).get(url).status_code == 403
