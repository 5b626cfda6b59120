"""The text of a blocked listing appears in no response."""

import time

import pytest

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import Rule, Site

BLOCKED_WORD = "contraband"
TARGETS = {"listing": "bad", "seller": "smuggler", "category": "restricted"}


@pytest.fixture
def site(api):
    """buyer-1 was outbid on the listing `bad`, which is in a subcategory of `restricted`."""
    now = time.time()
    Site.objects.update_or_create(defaults={"is_demo": True})
    api.post_rows(
        "categories",
        {"category_id": "restricted", "name": "Restricted", "parent_id": "toys"},
        {"category_id": "leaf", "name": "Leaf", "parent_id": "restricted"},
    )
    listing = {"item_id": "bad", "title": f"{BLOCKED_WORD} wooden toy piano", "category_id": "leaf"}
    api.post_rows(
        "items", listing | {"seller_id": "smuggler", "listed_at": now - 99, "format": "english"}
    )
    bid = {"item_id": "bad", "type": "bid"}
    api.post_rows(
        "events",
        {"user_id": "buyer-1", "item_id": "bad", "timestamp": now - 30},
        bid | {"user_id": "buyer-1", "amount": 5, "timestamp": now - 20},
        bid | {"user_id": "rival", "amount": 6, "timestamp": now - 10},
    )
    return api


def create_block_rule(target):
    Rule.objects.create(action="block", target=target, target_id=TARGETS[target])


def get_list_bodies(api):
    return {
        (route, name): api.send_request("GET", route, user_id="buyer-1", recommender=name).text
        for route in ("recommendations", "front-page")
        for name in RECOMMENDERS
    }


@pytest.mark.parametrize("target", TARGETS)
def test_reasons_do_not_quote_a_blocked_listing(site, target):
    site.post_rows("items", {"item_id": "bad", "closed_at": time.time() - 5})
    before = get_list_bodies(site)
    assert BLOCKED_WORD in before["recommendations", "tfidf"]
    assert f"In place of the “{BLOCKED_WORD}" in before["front-page", "trending"]
    create_block_rule(target)
    assert [key for key, body in get_list_bodies(site).items() if BLOCKED_WORD in body] == []
    shelves = site.get("front-page", user_id="buyer-1")["shelves"]
    (substitutes,) = (shelf["items"] for shelf in shelves if shelf["name"] == "substitutes")
    assert {item["reason"]["text"] for item in substitutes} == {"Related to your earlier activity"}


@pytest.mark.parametrize("target", TARGETS)
def test_alternatives_do_not_quote_a_blocked_seed(site, target):
    before = site.get("alternatives", item_id="bad", query="wooden")
    assert before["kept_terms"] == ["wooden"]
    create_block_rule(target)
    for query in ("", "wooden"):
        after = site.get("alternatives", item_id="bad", query=query)
        assert after["kept_terms"] == []
        texts = [item["reason"]["text"] for item in after["items"]]
        assert texts == ["Similar to the listing you opened"] * 5
    assert "In common" in site.send_request("GET", "alternatives", item_id="pianos-0").text


@pytest.mark.parametrize("target", TARGETS)
def test_the_storefront_does_not_show_a_blocked_listing(site, client, target):
    client.post("/choose", {"user_id": "buyer-1"})
    paths = ["/", "/activity", "/listing?id=bad", "/browse?q=wooden+piano"]
    assert [path for path in paths if BLOCKED_WORD not in client.get(path).text] == []
    create_block_rule(target)
    assert [path for path in paths if BLOCKED_WORD in client.get(path).text] == []
    assert [buyer.cards for buyer in client.get("/buyers").context["buyers"]] == [[]]
    assert client.get("/listing?id=bad").status_code == 404
    order = {"id": "bad", "kind": "watch", "event_id": "order"}
    assert client.post("/order", order).status_code == 404
