"""Loading a user's history from the covering index."""

import random

import pytest

from recommender.core.structures.arrays import HOUR
from recommender.models import Event
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.db.sql import open_cursor
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.serving import user_context
from recommender.services.serving.user_context import load_user_context
from tests.support.marketplace_files import START, assert_same_table

pytestmark = pytest.mark.django_db
SEARCH = {"type": "search", "query": "lamp", "filters": {"shade": "red"}}


def generate_incompressible_text(rng, length):
    return "".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(length))


def test_searches_of_every_length_round_trip():
    rng = random.Random(0)
    user = generate_incompressible_text(rng, 200)
    texts = [{"query": generate_incompressible_text(rng, length)} for length in (1, 125, 126, 1000)]
    texts += [
        {"filters": {"make": generate_incompressible_text(rng, length)}}
        for length in (1, 120, 2000)
    ]
    texts += [first | second for first in texts[:4] for second in texts[4:7]]
    rows = [{"user_id": user, "type": "search", "query": "lamp"} | text for text in texts]
    rows += [{"user_id": user, "category_id": "c", "type": "category_view"} | t for t in texts[4:7]]
    ingest_events([row | {"timestamp": START + offset // 3} for offset, row in enumerate(rows)])
    history = load_user_context(user, 100, START).history
    assert len(history) == len(rows)
    assert_same_table(history, load_dataset()[0].events)


def test_searches_without_short_columns_are_read_from_the_table():
    ingest_events([{"user_id": "ann", "timestamp": START} | SEARCH])
    Event.objects.update(short_query=None, short_filters=None)
    history = load_user_context("ann", 100, START).history
    assert (history.query[0], history.filters[0]) == ("lamp", (("shade", "red"),))


def test_history_is_limited_to_history_seconds():
    ingest_events(
        [{"user_id": "ann", "query": f"{n}", "timestamp": START - n * HOUR} for n in range(5)]
    )
    history = load_user_context("ann", 100, START, history_seconds=2.5 * HOUR).history
    assert list(history.query) == ["2", "1", "0"]


def test_history_query_uses_an_index_only_scan(transactional_db):
    rows = [{"user_id": n % 100, "timestamp": START + n} for n in range(10_000)]
    for offset in range(0, len(rows), 1000):
        fields = SEARCH if offset % 2000 else {"item_id": "1"}
        ingest_events([row | fields for row in rows[offset : offset + 1000]])
    assert Event.objects.count() == len(rows)
    with open_cursor() as cursor:
        cursor.execute("VACUUM ANALYZE recommender_event")
        params = {"users": ["7", "8"], "limit": 2500, "full_limit": 2500, "oldest": 0, "since": 0}
        plan_rows = cursor.execute(f"EXPLAIN ANALYZE {user_context._USERS_SQL}", params)
        plan = "\n".join(line for (line,) in plan_rows)
    assert "Index Only Scan Backward using event_by_user" in plan
    assert plan.count("(never executed)") == 2  # the look-ups of long texts
