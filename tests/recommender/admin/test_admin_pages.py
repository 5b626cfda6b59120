import re
import time
from html import unescape
from uuid import uuid4

from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext

from recommender.admin.base import reverse_admin_url
from recommender.models import ApiKey, Deletion, Event, Listing, ModelVersion, Rule, TrainingRun
from recommender.services.db.locks import LockId, acquire_lock
from tests.support.api import ApiClient

HOSTILE = "<img src=x onerror=alert(1)>'\"/%_?#{0}"
LARGE_TABLE_PATTERN = r'FROM "?recommender_(event|listing|impression|revision)\b'


def list_large_table_urls(request_id):
    return [
        "/admin/",
        reverse_admin_url("listing_changelist"),
        reverse_admin_url("listing_changelist", o="3", all=""),
        reverse_admin_url("listing_changelist", q="toy piano"),
        reverse_admin_url("listing_changelist", q="seller1"),
        reverse_admin_url("listing_changelist", seller_id="seller1"),
        reverse_admin_url("listing_changelist", category="toys"),
        reverse_admin_url("listing_change", "pianos-0"),
        reverse_admin_url("category_changelist"),
        reverse_admin_url("event_changelist", _facets="1"),
        reverse_admin_url("event_changelist", q="ann"),
        reverse_admin_url("event_changelist", request_id=request_id),
        reverse_admin_url("event_changelist", before="2100-01-01 14:00"),
        reverse_admin_url("impression_changelist"),
        reverse_admin_url("impression_changelist", q="ann"),
        reverse_admin_url("impression_change", request_id),
        reverse_admin_url("history_changelist"),
        reverse_admin_url("history_changelist", user_id="ann", item_id="lamps-29"),
        reverse_admin_url("cluster_trace", item_id="pianos-0", query="baby"),
        reverse_admin_url("impression_searches"),
        reverse_admin_url("event_suspects"),
        reverse_admin_url("privacyaction_changelist", q="ann"),
        reverse_admin_url("rule_add"),
        reverse_admin_url("synonym_add"),
    ]


def capture_queries(client, url):
    with CaptureQueriesContext(connection) as queries:
        assert client.get(url).status_code == 200, url
    return [query["sql"] for query in queries]


def test_every_page_loads_on_an_empty_site(superuser_client):
    links = set(re.findall(r'href="(/admin/[\w/]*)"', superuser_client.get("/admin/").text))
    assert len(links) > 15
    links.add("/admin/recommender/")
    for url in [
        *links,
        reverse_admin_url("history_changelist", user_id="x"),
        reverse_admin_url("modelversion_run", uuid4()),
    ]:
        assert superuser_client.get(url).status_code == 200, url
    assert "A rule blocks, pins" in superuser_client.get(reverse_admin_url("rule_changelist")).text
    for url in (
        reverse_admin_url("apikey_add"),
        reverse_admin_url("upload_add"),
        "/admin/auth/user/add/",
        "/admin/django_celery_beat/periodictask/add/",
    ):
        assert superuser_client.get(url).status_code == 200


def test_no_page_counts_a_large_table_or_runs_a_query_per_row(api, version, superuser_client):
    urls = list_large_table_urls(api.get(user_id="ann", n=2)["request_id"])
    baseline_counts = [len(capture_queries(superuser_client, url)) for url in urls]
    api.post_rows(
        "events",
        *({"user_id": "ann", "item_id": f"drums-{n}", "event_id": f"e{n}"} for n in range(30)),
    )
    request_id = [api.get(user_id="ann", n=40)["request_id"] for _ in range(10)][-1]
    for url, baseline_count in zip(list_large_table_urls(request_id), baseline_counts, strict=True):
        queries = capture_queries(superuser_client, url)
        assert len(queries) <= min(baseline_count + 2, 30), url
        assert not [
            sql for sql in queries if "COUNT(" in sql and re.search(LARGE_TABLE_PATTERN, sql)
        ], url


def test_large_tables_use_only_index_scans(api, version, superuser_client):
    """With sequential scans and sorts disabled, the planner uses one only if no index applies."""
    urls = list_large_table_urls(api.get(user_id="ann")["request_id"])
    reads = {
        sql
        for url in urls
        for sql in capture_queries(superuser_client, url)
        if re.search(LARGE_TABLE_PATTERN, sql)
    }
    assert len(reads) > 15
    with connection.cursor() as cursor:
        cursor.execute("SET enable_seqscan = off; SET enable_sort = off; SET jit = off")
        try:
            for sql in reads:
                cursor.execute(f"EXPLAIN {sql}")
                plan = "\n".join(line for (line,) in cursor.fetchall())
                assert "Seq Scan" not in plan, sql
                assert "WHERE" in sql or "Sort" not in plan, sql
        finally:
            cursor.execute("RESET enable_seqscan; RESET enable_sort; RESET jit")
    assert (
        superuser_client.get(
            reverse_admin_url("listing_changelist", title__icontains="toy")
        ).status_code
        == 400
    )
    assert superuser_client.get(reverse_admin_url("event_changelist", p=10**6)).status_code == 302


def test_untrusted_text_is_escaped(api, superuser_client):
    api.post_rows("categories", {"category_id": HOSTILE, "name": HOSTILE})
    text_fields = dict.fromkeys(
        ("item_id", "title", "seller_id", "category_id", "location"), HOSTILE
    )
    api.post_rows(
        "items", {**text_fields, "attributes": {HOSTILE: HOSTILE}, "url": "https://a.example/<img"}
    )
    event_fields = {"user_id": f"u{HOSTILE}", "timestamp": time.time() - 5}
    api.post_rows(
        "events",
        {**event_fields, "item_id": HOSTILE},
        {**event_fields, "query": HOSTILE, "filters": {HOSTILE: HOSTILE}},
    )
    result = api.get(
        "alternatives", item_id=HOSTILE, query=HOSTILE, user_id=event_fields["user_id"]
    )
    Rule.objects.create(action="pin", target="listing", target_id=HOSTILE, note=HOSTILE)
    TrainingRun.objects.create(status="failed", message=HOSTILE)
    inspector = reverse_admin_url(
        "history_changelist", user_id=event_fields["user_id"], item_id=HOSTILE
    )
    for url in [
        "/admin/",
        inspector,
        reverse_admin_url("history_changelist"),
        reverse_admin_url("history_erase", user_id=event_fields["user_id"]),
        *(
            reverse_admin_url(f"{name}_changelist")
            for name in ("listing", "event", "impression", "rule")
        ),
        *(
            reverse_admin_url(f"{name}_changelist", q=HOSTILE)
            for name in ("listing", "category", "cluster")
        ),
        *(
            reverse_admin_url(name, HOSTILE)
            for name in ("listing_change", "listing_delete", "category_change")
        ),
        reverse_admin_url("listing_changelist", category=HOSTILE),
        reverse_admin_url("event_change", Event.objects.get(query=HOSTILE).pk),
        reverse_admin_url("impression_change", result["request_id"]),
        reverse_admin_url("cluster_trace", item_id=HOSTILE, query=HOSTILE),
        reverse_admin_url("modelversion_changelist"),
    ]:
        page = superuser_client.get(url).text
        assert "&lt;img src=x" in page, url
        assert "<img src=x" not in page, url
    link = re.search(r'class="c-plain" href="([^"]+)"', superuser_client.get(inspector).text)[1]
    assert superuser_client.get(unescape(link)).context["listing"].pk == HOSTILE
    for url in [
        reverse_admin_url("listing_change", "a\0"),
        reverse_admin_url("impression_change", "a\0"),
        reverse_admin_url("category_change", "a\0"),
        reverse_admin_url("history_changelist", user_id="a\0", item_id="\0b"),
        reverse_admin_url("history_export", user_id="a" * 900),
        reverse_admin_url("event_changelist", user_id="a\0"),
        reverse_admin_url("event_changelist", q="a\0", before="never"),
        reverse_admin_url("listing_changelist", category="\0", q="\0"),
        reverse_admin_url("cluster_trace", item_id="pianos-0", query="\0", placement="\0"),
        reverse_admin_url("cluster_changelist", q="\0", p="x"),
    ]:
        assert superuser_client.get(url).status_code < 500, url


def test_listings_are_found_by_words_id_seller_and_category(api, superuser_client):
    def find_item_ids(**parameters):
        return [
            row.pk
            for row in superuser_client.get(reverse_admin_url("listing_changelist", **parameters))
            .context["cl"]
            .result_list
        ]

    assert (
        "results"
        not in superuser_client.get(reverse_admin_url("listing_changelist")).text.partition(
            "</h1>"
        )[0][-900:]
    )
    assert find_item_ids(q="drums-7") == ["drums-7"]
    assert find_item_ids(q="lamp model7")[0] == "lamps-7"
    assert find_item_ids(before="2020-01-01") == []
    assert len(find_item_ids(q="seller3")) == 18
    assert find_item_ids(category="lamps") == [f"lamps-{n}" for n in reversed(range(30))]
    assert {item_id.split("-")[0] for item_id in find_item_ids(category="toys", q="baby")} == {
        "pianos",
        "drums",
    }


def test_a_listing_shows_its_neighbours_clusters_and_exposure(api, version, superuser_client):
    lists = [api.get("search", query="piano model7", n=3) for _ in range(2)]
    for result, item_id in zip(lists, ("pianos-7", lists[1]["items"][1]["item_id"]), strict=True):
        click = {"item_id": item_id, "request_id": result["request_id"], "event_id": item_id}
        api.post_rows("events", {"user_id": "bo", **click})
    api.get("search", query="lamp", n=3)
    context = superuser_client.get(
        reverse_admin_url("listing_change", "pianos-7", space="lsi")
    ).context
    assert {other.category_id for other, _ in context["neighbours"]} == {"pianos"}
    assert context["report"].trace.clusters
    assert context["exposure"].sample_size == 3
    assert [result[2:] for result in context["exposure"].by_recommender] == [(2, 1.0, 1)]

    report = superuser_client.get(
        reverse_admin_url("cluster_trace", item_id="pianos-0", query="baby")
    ).context["report"]
    assert [factor.label for factor in report.trace.boosting_factors] == ["baby"]
    expected_ids = api.get_item_ids("alternatives", item_id="pianos-0", query="baby")
    assert [score.item_id for score, *_ in report.candidates[:5]] == expected_ids
    clusters = superuser_client.get(reverse_admin_url("cluster_changelist", q="lamps")).context[
        "clusters"
    ]
    assert clusters
    assert all("lamp" in cluster.expression for cluster in clusters)


def test_the_tree_counts_whole_subtrees_and_names_similar_categories(
    api, superuser_client, request
):
    visits = [(f"u{n}", f"{kind}-{n}") for n in range(9) for kind in ("drums", "lamps")]
    api.post_rows(
        "events", *({"user_id": u, "item_id": i, "timestamp": time.time() - 99} for u, i in visits)
    )
    api.post_rows("categories", {"category_id": "lost", "name": "Lost", "parent_id": "absent"})
    request.getfixturevalue("version")
    roots = superuser_client.get(reverse_admin_url("category_changelist")).context["nodes"]
    assert [(node.category.name, node.listing_count, depth) for node, depth in roots] == [
        ("Lamps", 30, 0),
        ("Lost", 0, 0),
        ("Toys", 60, 0),
        ("Drums", 30, 1),
        ("Pianos", 30, 1),
    ]
    drums = superuser_client.get(reverse_admin_url("category_change", "drums")).context
    assert [ancestor.name for ancestor in drums["path"]] == ["Toys", "Drums"]
    assert drums["current_node"].similar[0][0].name == "Lamps"


def test_a_takedown_goes_through_the_service_and_leaves_no_text(api, superuser_client):
    assert superuser_client.get(reverse_admin_url("listing_delete", "lamps-1")).status_code == 200
    assert Listing.objects.count() == 90
    superuser_client.post(reverse_admin_url("listing_delete", "lamps-1"))
    superuser_client.post(reverse_admin_url("listing_seller", seller_id="seller0"))
    assert Deletion.objects.count() == 19
    assert len(api.get_item_ids(n=100)) == 71
    assert not LogEntry.objects.filter(object_repr__contains="lamp").exists()


def test_a_key_is_shown_once_and_can_be_revoked(api, superuser_client):
    response = superuser_client.post(
        reverse_admin_url("apikey_add"), {"name": "Shop", "scopes": ["read"]}
    )
    key, row = response.context["key"], ApiKey.objects.get(name="Shop")
    assert key in response.text
    assert "no-store" in response["Cache-Control"]
    assert ApiClient(key=key).send_request("GET", "recommendations").status_code == 200
    assert ApiClient(key=key).send_request("POST", "events", []).status_code == 403
    for url in (
        reverse_admin_url("apikey_changelist"),
        reverse_admin_url("apikey_change", row.pk),
    ):
        assert key not in superuser_client.get(url).text
    superuser_client.post(reverse_admin_url("apikey_revoke", row.pk))
    superuser_client.post(
        reverse_admin_url("apikey_change", row.pk), {"name": "Old", "revoked_at": ""}
    )
    assert ApiClient(key=key).send_request("GET", "recommendations").status_code == 401


def test_runs_show_their_outcome_and_a_damaged_version_is_not_activated(
    version, superuser_client, settings
):
    TrainingRun.objects.create(status="rejected", message="Recall fell to 1%.")
    TrainingRun.objects.create(message="Training w2v")
    with acquire_lock(LockId.TRAINING):
        assert (
            "data-busy" in superuser_client.get(reverse_admin_url("modelversion_changelist")).text
        )
    page = superuser_client.get(reverse_admin_url("modelversion_changelist")).text
    assert "Recall fell to 1%." in page
    assert "Training w2v: Interrupted" in page
    assert (
        "covisit"
        in superuser_client.get(reverse_admin_url("modelversion_change", version.pk))
        .context["ranker"]
        .sources
    )

    damaged_version = ModelVersion.objects.create(
        artifact=version.artifact | {"name": "model-lost"}
    )
    assert (
        "cannot be read"
        in superuser_client.get(reverse_admin_url("modelversion_change", damaged_version.pk)).text
    )
    assert (
        "cannot be served"
        in superuser_client.post(
            reverse_admin_url("modelversion_activate", damaged_version.pk), follow=True
        ).text
    )
    assert ModelVersion.get_active() == version
