import json
import re

import pytest

from evaluation.simulator.size import DEMO
from tests.evaluation.simulator.conftest import query_scalar


def extract_words(text):
    return set(re.findall(r"\w+", text.lower()))


def test_event_and_user_counts_match_the_size(demo):
    assert query_scalar(demo, "SELECT count(*) FROM events") == pytest.approx(DEMO.events, rel=0.03)
    assert query_scalar(demo, "SELECT count(DISTINCT user_id) FROM events") == DEMO.users


def test_every_event_type_occurs(demo):
    counts = dict(demo.execute("SELECT type, count(*) FROM events GROUP BY type").fetchall())

    browsing_types = {"view", "category_view", "search", "watch", "unwatch", "dismiss"}
    assert set(counts) == {*browsing_types, "bid", "purchase"}
    assert counts["view"] > counts["search"] > counts["bid"] > counts["purchase"]


@pytest.mark.parametrize("column", ["user_id", "item_id", "seller_id"])
def test_top_decile_has_a_large_share_of_events(demo, column):
    query = f"""
        SELECT sum(events) FILTER (decile = 10) / sum(events) FROM (
            SELECT count(*) AS events, ntile(10) OVER (ORDER BY count(*)) AS decile
            FROM listing_events GROUP BY {column})"""

    assert 0.35 < query_scalar(demo, query) < 0.8


@pytest.fixture(scope="module")
def clicks(demo):
    """Each search, joined with the listing viewed next."""
    return demo.execute("""
        SELECT query, filters, title, attributes, condition FROM (
            SELECT query, filters, lead(item_id) OVER visit AS item_id
            FROM events WINDOW visit AS (PARTITION BY session_id ORDER BY timestamp)
        ) JOIN listings USING (item_id) WHERE query IS NOT NULL
    """).fetchall()


def test_clicked_titles_match_correctly_spelled_queries(clicks):
    vocabulary = set().union(*(extract_words(title) for _, _, title, _, _ in clicks))
    well_formed = [
        (query, title) for query, _, title, _, _ in clicks if extract_words(query) <= vocabulary
    ]

    assert 0.02 < 1 - len(well_formed) / len(clicks) < 0.1
    assert sum(
        extract_words(query) <= extract_words(title) for query, title in well_formed
    ) > 0.95 * len(well_formed)


def test_clicked_listings_satisfy_the_filters(clicks):
    satisfies_filters = [
        json.loads(filters).items() <= (json.loads(attributes) | {"condition": condition}).items()
        for _, filters, _, attributes, condition in clicks
        if filters
    ]

    assert len(satisfies_filters) > 500
    assert sum(satisfies_filters) > 0.95 * len(satisfies_filters)


@pytest.mark.parametrize("column", ["category_id", "seller_id"])
def test_first_week_preference_persists_into_the_last_week(demo, column):
    own_share, overall_share = demo.execute(f"""
        WITH favourites AS (
            SELECT user_id, mode({column} ORDER BY {column}) AS favourite FROM listing_events
            WHERE timestamp < log_end() - INTERVAL 35 DAY GROUP BY user_id)
        SELECT avg(({column} = favourite)::INT)
                   FILTER (listing_events.user_id = favourites.user_id),
               avg(({column} = favourite)::INT)
        FROM listing_events, favourites WHERE timestamp > log_end() - INTERVAL 7 DAY
    """).fetchone()

    assert own_share > 5 * overall_share


def compute_view_shares(demo, reference_query, condition):
    """Return the share of views meeting `condition` 4 to 48 hours before and after each row."""
    return demo.execute(f"""
        SELECT avg(({condition})::INT) FILTER (viewed.timestamp < reference_time),
               avg(({condition})::INT) FILTER (viewed.timestamp > reference_time)
        FROM ({reference_query}) lot JOIN listing_events viewed USING (user_id)
        JOIN categories lot_leaf ON lot_leaf.category_id = lot.category_id
        JOIN categories viewed_leaf ON viewed_leaf.category_id = viewed.category_id
        WHERE viewed.type = 'view' AND viewed.item_id <> lot.item_id
        AND abs(epoch(viewed.timestamp - reference_time)) BETWEEN 4 * 3600 AND 48 * 3600
    """).fetchone()


def test_losing_bidders_view_more_substitutes(demo):
    losses = """
        SELECT DISTINCT user_id, item_id, category_id, live_until AS reference_time
        FROM listing_events
        ANTI JOIN (FROM events WHERE type = 'purchase') USING (user_id, item_id)
        WHERE type = 'bid'"""

    before, after = compute_view_shares(demo, losses, "viewed.category_id = lot.category_id")

    assert after > 1.2 * before


def test_buyers_view_more_complements_after_a_purchase(demo):
    wins = "SELECT *, timestamp AS reference_time FROM listing_events WHERE type = 'purchase'"
    complement = (
        "viewed_leaf.parent_id = lot_leaf.parent_id AND viewed.category_id <> lot.category_id"
    )

    before, after = compute_view_shares(demo, wins, complement)

    assert after > 1.2 * before
