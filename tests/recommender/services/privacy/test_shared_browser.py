"""A visitor id that several people use: merges, late events, export and erasure."""

import random
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from recommender.files.errors import DataError
from recommender.models import Alias, Event
from recommender.services.db.sql import open_cursor
from recommender.services.ingestion.event_users import load_merged_accounts, resolve_event_users
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.privacy.users import erase_user, export_user, merge_users
from tests.support.marketplace_files import START

pytestmark = pytest.mark.django_db


def send_searches(user_id, *offsets):
    """Send a search at START + each offset, with the offset as its query."""
    ingest_events(
        [
            {"user_id": user_id, "timestamp": START + offset, "query": str(offset)}
            for offset in offsets
        ]
    )


def merge_at(visitor_id, account_id, offset):
    return merge_users(visitor_id, account_id, datetime.fromtimestamp(START + offset, UTC))


def load_histories():
    histories = {}
    for user_id, query in Event.objects.order_by("timestamp").values_list("user_id", "query"):
        histories.setdefault(user_id, []).append(int(query))
    return histories


def test_load_merged_accounts_returns_every_merge_of_the_given_ids():
    for visitor_id, account_id in [("kiosk", "ann"), ("kiosk", "bob"), ("phone", "ann")]:
        merge_users(visitor_id, account_id)
    with open_cursor() as cursor:
        expected = {("kiosk", "ann"), ("kiosk", "bob")}
        assert load_merged_accounts(cursor, ["kiosk", "ann"]) == expected
        assert load_merged_accounts(cursor, []) == set()


def test_resolve_event_users_keeps_extra_columns_and_returns_an_unchanged_table_itself():
    merge_at("kiosk", "ann", 10)
    erase_user("bob")
    events = pa.table(
        {
            "user_id": ["kiosk", "bob", "kiosk", "cy"],
            "timestamp": [int(START + offset) * 10**6 for offset in (10, 10, 11, 10)],
            "event_id": pa.nulls(4, pa.string()),
            "index": range(4),
        }
    )
    with open_cursor() as cursor:
        resolved = resolve_event_users(cursor, events).select(["user_id", "index"])
        assert resolved.to_pydict() == {"user_id": ["ann", "kiosk", "cy"], "index": [0, 2, 3]}
        unchanged = events.slice(2)
        assert resolve_event_users(cursor, unchanged) is unchanged


@pytest.mark.parametrize("seed", range(5))
def test_histories_do_not_depend_on_when_or_how_often_events_and_merges_arrive(seed):
    rng = random.Random(seed)
    merges = [("kiosk", "ann", 2), ("kiosk", "bob", 4), ("phone", "bob", 5), ("kiosk", "ann", 6)]
    steps = [(merge_at, *merge) for merge in merges]
    for _ in range(2):
        for offset in range(1, 9):
            steps.insert(rng.randrange(len(steps) + 1), (send_searches, "kiosk", offset))
    for function, *arguments in [*steps, *rng.sample(steps, len(steps))]:
        function(*arguments)
    assert load_histories() == {"ann": [1, 2, 5, 6], "bob": [3, 4], "kiosk": [7, 8]}


def test_a_merge_without_a_time_includes_events_from_a_clock_that_is_ahead():
    offset = int(time.time() - START) + 60
    send_searches("kiosk", offset)
    assert merge_users("kiosk", "ann") == 1
    send_searches("kiosk", offset, offset + 1)
    assert load_histories() == {"ann": [offset], "kiosk": [offset + 1]}


def test_the_retry_of_a_merged_event_without_a_timestamp_is_not_duplicated():
    events = [{"user_id": "kiosk", "event_id": "e1", "query": "1"}]
    ingest_events(events)
    merge_users("kiosk", "ann")
    ingest_events(events)
    assert load_histories() == {"ann": [1]}
    erase_user("ann")
    ingest_events(events)
    assert load_histories() == {}


def test_erasing_a_visitor_id_leaves_the_account_and_its_late_events():
    send_searches("kiosk", 1, 11)
    send_searches("ann", 12)
    merge_at("kiosk", "ann", 10)
    assert [event["query"] for event in export_user("kiosk")["events"]] == ["11"]
    assert erase_user("kiosk") == 1
    merge_users("kiosk", "bob")
    send_searches("kiosk", 1, 2, 11)
    assert load_histories() == {"ann": [1, 2, 12]}


def test_erasing_an_account_leaves_the_other_users_of_its_visitor_id():
    for account_id, offset in [("ann", 2), ("bob", 4), ("ann", 6)]:
        merge_at("kiosk", account_id, offset)
    send_searches("kiosk", 1, 3, 5, 7)
    assert erase_user("ann") == 2
    assert merge_at("kiosk", "ann", 6) == 0
    send_searches("kiosk", *range(1, 9))
    assert load_histories() == {"bob": [3, 4], "kiosk": [7, 8]}
    assert Alias.objects.get().to_user_id == "bob"


def test_a_chained_merge_splits_an_alias_at_its_time():
    merge_at("kiosk", "old", 10)
    send_searches("kiosk", 1, 7)
    merge_at("old", "ann", 5)
    send_searches("kiosk", 1, 2, 7, 8)
    assert load_histories() == {"ann": [1, 2], "old": [7, 8]}


def test_a_merge_dated_before_a_merge_into_another_account_is_refused():
    merge_at("kiosk", "bob", 10)
    with pytest.raises(DataError, match="precedes a merge of from_user_id into another account"):
        merge_at("kiosk", "ann", 5)


def test_consecutive_merges_into_one_account_share_an_alias():
    for offset in (1, 2, 3):
        merge_at("phone", "ann", offset)
    assert Alias.objects.get().valid_until.timestamp() == START + 3


def test_a_time_shift_moves_both_ends_of_an_alias():
    merge_at("kiosk", "ann", 2)
    merge_at("kiosk", "bob", 4)
    shift_times(-100)
    send_searches("kiosk", -98, -97, -95)
    assert load_histories() == {"ann": [-98], "bob": [-97], "kiosk": [-95]}
