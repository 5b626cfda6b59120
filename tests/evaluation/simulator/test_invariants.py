"""Invariants of the simulator's output, for any size and seed."""

from dataclasses import replace

import pytest

from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import DEMO, TINY, Size
from tests.evaluation.simulator.conftest import load_tables, query_scalar

HIGH_TRAFFIC = replace(TINY, live_listings=30, users=300, events=20_000, days=20)
VIOLATION_QUERIES = {
    "events occur while their listing is live": """
        FROM events LEFT JOIN listings USING (item_id) WHERE item_id IS NOT NULL
        AND (listed_at < timestamp AND timestamp < live_until) IS NOT TRUE""",
    "no timestamp is after the end": """
        FROM (SELECT timestamp FROM events UNION ALL SELECT updated_at FROM items)
        WHERE timestamp > log_end()""",
    "a listing has one initial row": "FROM listings GROUP BY item_id HAVING count(*) > 1",
    "revision times are unique": "FROM items GROUP BY item_id, updated_at HAVING count(*) > 1",
    "a close is not known in advance": "FROM items WHERE closed_at::TIMESTAMPTZ > updated_at",
    "bids rise from the start price": """
        FROM listing_events WHERE type = 'bid' QUALIFY amount < start_price
        OR amount <= lag(amount) OVER (PARTITION BY item_id ORDER BY timestamp)""",
    "every bid revises the price": """
        FROM events ANTI JOIN items ON events.item_id = items.item_id
        AND timestamp = updated_at AND amount = price WHERE type = 'bid'""",
    "nobody bids on a fixed price": """
        FROM listing_events WHERE type = 'bid' AND format = 'fixed_price'""",
    "an auction ends at least 5 minutes after a bid": """
        FROM listing_events WHERE type = 'bid' AND live_until < timestamp + INTERVAL 5 MINUTE""",
    "the top bidder wins and pays the bid": """
        FROM listing_events JOIN (
            SELECT item_id, arg_max(user_id, amount) AS leader, max(amount) AS top
            FROM events WHERE type = 'bid' GROUP BY item_id
        ) USING (item_id)
        WHERE type = 'purchase' AND quantity = 1 AND (user_id <> leader OR amount <> top)""",
    "an english auction with a bid sells": """
        FROM listing_events WHERE type = 'bid' AND format = 'english'
        AND live_until <= log_end() AND closed_at IS NULL""",
    "nothing is oversold": """
        FROM listing_events WHERE type = 'purchase' GROUP BY item_id, quantity
        HAVING count(*) > quantity""",
    "the sale of a unique lot closes it": """
        FROM listing_events WHERE type = 'purchase' AND quantity = 1
        AND closed_at IS DISTINCT FROM timestamp + INTERVAL 1 SECOND""",
    "sellers have no events on their own lots": "FROM listing_events WHERE user_id = seller_id",
    "sessions split at a 30-minute gap": """
        FROM events WINDOW by_user AS (PARTITION BY user_id ORDER BY timestamp)
        QUALIFY (timestamp - lag(timestamp) OVER by_user > INTERVAL 30 MINUTE)
             <> (session_id <> lag(session_id) OVER by_user)""",
    "a session has one user": "FROM events GROUP BY session_id HAVING count(DISTINCT user_id) > 1",
}


@pytest.fixture(
    scope="module",
    params=[(DEMO, 1), (TINY, 2), (HIGH_TRAFFIC, 3), (HIGH_TRAFFIC, 4)],
    ids=["demo", "tiny", "high-traffic-3", "high-traffic-4"],
)
def database(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("log")
    simulate(directory, *request.param)
    with load_tables(directory) as connection:
        yield connection


@pytest.mark.parametrize("invariant", VIOLATION_QUERIES)
def test_invariant_has_no_violations(database, invariant):
    assert (
        query_scalar(database, f"SELECT count(*) FROM (SELECT 1 {VIOLATION_QUERIES[invariant]})")
        == 0
    )


def test_minimum_size_can_be_simulated(tmp_path):
    simulate(tmp_path, Size(1, 1, 1, 1, 1))

    assert query_scalar(load_tables(tmp_path), "SELECT count(*) FROM listings") >= 1


def test_zero_size_is_rejected():
    with pytest.raises(ValueError, match="users must be >= 1"):
        replace(TINY, users=0)
