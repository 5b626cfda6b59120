import time
from types import SimpleNamespace

from django.contrib.admin.models import LogEntry

from recommender.admin.base import reverse_admin_url
from recommender.core.data import names
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY, HOUR
from recommender.models import Event, Impression, Rule
from recommender.services.diagnostics.why_not import explain_listing_rank
from recommender.services.privacy.users import merge_users
from recommender.services.serving import pipeline


def test_inspector_lists_match_the_api_and_record_no_impression(api, version, superuser_client):
    now = time.time()
    api.post_rows(
        "events",
        {"user_id": "guest", "query": "Brass lamp", "timestamp": now - 3 * HOUR},
        {"user_id": "guest", "item_id": "lamps-3", "timestamp": now - 3 * HOUR + 9},
        {"user_id": "guest", "item_id": "drums-3", "timestamp": now - 9, "type": "impression"},
    )
    merge_users("guest", "ann")
    context = superuser_client.get(reverse_admin_url("history_changelist", user_id="ann")).context
    assert not Impression.objects.exists()
    assert (context["user_id"], context["merged_ids"]) == ("ann", ["guest"])
    assert [{entry.event.item_id for entry in entries} for entries in context["sessions"]] == [
        {"pianos-0", "pianos-1"},
        {"lamps-3", None},
    ]
    ranked = [
        (category.category.name, category.is_in_profile)
        for category in context["profile"].categories
    ]
    assert ranked == [("Pianos", True), ("Lamps", True), ("Drums", False)]
    assert context["profile"].queries[-1].terms == ["brass", "lamp"]
    assert context["lists"][0][0] == names.DEFAULT
    assert {name for name, *_ in context["lists"]} == set(RECOMMENDERS)
    for name, result, _ in context["lists"]:
        assert [item.item_id for item in result.items] == api.get_item_ids(
            user_id="ann", recommender=name
        )


def test_why_not_agrees_with_the_list_for_every_recommender(api, version):
    Rule.objects.create(action="boost", target="seller", target_id="seller2", factor=5)
    for name in RECOMMENDERS:
        item_ids = api.get_item_ids(user_id="ann", recommender=name)
        for item_id in (f"{kind}-{n}" for kind in ("pianos", "lamps") for n in range(0, 30, 6)):
            diagnosis = explain_listing_rank("ann", item_id, name)
            assert (diagnosis.kind == "shown") == (item_id in item_ids), (name, item_id)
            assert (
                item_id not in item_ids or f"place {item_ids.index(item_id) + 1}." in diagnosis.text
            )


def test_why_not_names_the_stage_that_excludes_a_listing(api, settings):
    now = time.time()
    api.post_rows(
        "items",
        {"item_id": "pianos-2", "closed_at": now - 5},
        {"item_id": "pianos-3", "ends_at": now - 5},
        {"item_id": "soon", "title": "toy piano", "listed_at": now + DAY},
        {"item_id": "hers", "title": "toy piano", "seller_id": "ann"},
    )
    Rule.objects.create(action="block", target="category", target_id="drums")
    expected_kinds = {
        "nothing": "unknown",
        "pianos-2": "closed",
        "pianos-3": "ended",
        "soon": "upcoming",
        "hers": "own",
        "drums-4": "blocked",
        "pianos-0": "shown",
    }
    assert {
        item_id: explain_listing_rank("ann", item_id, "tfidf").kind for item_id in expected_kinds
    } == expected_kinds
    assert explain_listing_rank("ann", "lamps-29", "tfidf").kind == "no_words"
    assert explain_listing_rank("nobody", "pianos-4", "tfidf").kind == "no_history"
    assert "w2v is not trained" in explain_listing_rank("ann", "lamps-29", "w2v").text

    item_ids = api.get_item_ids(user_id="ann", recommender="tfidf")
    Rule.objects.create(action="pin", target="listing", target_id="lamps-29")
    assert explain_listing_rank("ann", item_ids[-1], "tfidf").kind == "displaced"
    settings.AUCTION_RECS = {"N_CAND_ITEMS": 10}
    assert explain_listing_rank("ann", "lamps-20", "tfidf").kind == "category"


def test_why_not_reports_fatigue(api, monkeypatch):
    clock = SimpleNamespace(perf_counter=time.perf_counter)
    monkeypatch.setattr(pipeline, "time", clock)
    for visit in range(4):
        clock.time = lambda visit=visit: time.time() + visit * 2 * HOUR
        if visit < 3:
            shown_ids = api.get_item_ids(user_id="ann", recommender="tfidf")
    assert explain_listing_rank("ann", shown_ids[5], "tfidf").kind == "ignored"


def test_a_user_is_exported_as_by_the_api_and_erased_without_trace(api, superuser_client):
    api.get(user_id="ann")
    exported = superuser_client.get(reverse_admin_url("history_export", user_id="ann")).json()
    assert exported == api.get("users/export", user_id="ann")
    assert (len(exported["events"]), len(exported["impressions"])) == (2, 1)

    confirmation = superuser_client.get(reverse_admin_url("history_erase", user_id="ann"))
    assert "at the next daily redaction" in confirmation.text
    assert Event.objects.filter(user_id="ann").exists()
    superuser_client.post(reverse_admin_url("history_erase", user_id="ann"))
    assert not Event.objects.filter(user_id="ann").exists()
    assert not Impression.objects.exists()
    assert {entry.object_repr for entry in LogEntry.objects.all()} == {
        "Exported a user",
        "Erased a user",
    }
