"""A stored database and model open in this release, without a training."""

import json
from pathlib import Path

import psycopg
import pytest

from tests.support.api import ApiClient
from tests.support.installation import Installation
from tests.support.processes import run_web_server
from tests.support.replays import FIRST_DAY
from tests.support.waiting import wait_until

RELEASES = sorted(Path(__file__).parent.glob("releases/*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release_directory(request):
    return request.param


def test_the_stored_model_serves_the_stored_data_under_the_stored_key(
    release_directory, restored_environment
):
    facts = json.loads((release_directory / "facts.json").read_text())
    migrated = Installation(
        restored_environment["AUCTION_RECS_HOME"], **restored_environment
    ).run_command("migrate")
    assert migrated.returncode == 0, migrated.stderr
    with psycopg.connect(restored_environment["DATABASE_URL"]) as database:
        for table, rows in facts["rows"].items():
            assert database.execute(f"SELECT count(*) FROM {table}").fetchone() == (rows,)
        searches = "SELECT query, short_query FROM recommender_event WHERE query IS NOT NULL"
        queries, copies = zip(*database.execute(searches), strict=True)
        assert copies == queries
    with run_web_server(1, **restored_environment) as url:
        api = ApiClient(url, facts["key"])
        for name in facts["recommenders"]:
            page = api.get(user_id="u0", recommender=name)
            assert (page["recommender"], page["model_version"]) == (name, facts["model_version"])
            assert len(page["items"]) == 20
        assert api.get_item_ids(category_id="c3") == []  # which a rule blocks
        old_event = {"user_id": "u2", "timestamp": FIRST_DAY, "item_id": "i0"}
        assert api.request_json("POST", "events", [old_event])["accepted"] == 0
        assert api.get("users/export", user_id="u2")["events"] == []  # who was erased
        assert len(api.get("users/export", user_id="u0")["events"]) == facts["events_of_u0"] > 0
        assert api.get("users/export", user_id="u1")["events"] == []  # who was merged into u0
        for event_type in ("cart", "contact"):  # which the stored model has never seen
            event = {"event_id": event_type, "user_id": event_type, "item_id": "i0"}
            api.post_rows("events", event | {"type": event_type})
            page = api.get(user_id=event_type)
            assert (page["fallback"], page["model_version"]) == (None, facts["model_version"])
            assert len(page["items"]) == 20
        api.post_rows("items", {"item_id": "new", "title": "zither"})
        wait_until(lambda: api.get_item_ids("search", query="zither")[:1] == ["new"])
