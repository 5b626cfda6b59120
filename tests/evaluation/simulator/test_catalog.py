import json
from dataclasses import replace
from statistics import mean, median

import pytest

from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import DEMO, THESIS
from tests.evaluation.simulator.conftest import load_tables, query_scalar


@pytest.fixture(scope="module")
def scaled_thesis(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scaled_thesis")
    simulate(directory, replace(THESIS.scaled(0.01), events=1000, users=100, days=1))
    with load_tables(directory) as database:
        yield database


def test_category_tree_matches_the_thesis(scaled_thesis):
    levels = scaled_thesis.execute("""
        SELECT count(DISTINCT aisle.parent_id), count(DISTINCT aisle.category_id),
               count(DISTINCT leaf.category_id)
        FROM listings JOIN categories leaf USING (category_id)
        JOIN categories aisle ON leaf.parent_id = aisle.category_id
    """).fetchone()

    assert levels == (22, 95, 737)
    assert query_scalar(scaled_thesis, "SELECT count(*) FROM categories") == 22 + 95 + 737


def test_vocabulary_has_a_long_tail(scaled_thesis):
    term_count, rare_count, max_frequency = scaled_thesis.execute("""
        SELECT count(*), count_if(frequency <= 5), max(frequency) FROM (
            SELECT count(*) AS frequency
            FROM (SELECT unnest(split(lower(title), ' ')) AS term FROM listings) GROUP BY term)
    """).fetchone()

    assert term_count > THESIS.scaled(0.01).invented_terms
    assert rare_count > term_count / 3
    assert max_frequency > 300


def test_attributes_are_json_consistent_with_the_title(scaled_thesis):
    for title, attributes in scaled_thesis.execute(
        "SELECT title, attributes FROM listings"
    ).fetchall():
        brand, style, _, _ = json.loads(attributes).values()
        assert brand in title
        assert style in title


def test_descriptions_add_to_the_titles(scaled_thesis):
    rows = scaled_thesis.execute("SELECT title, attributes, description FROM listings").fetchall()
    described = [row for row in rows if row[2]]
    omitted_variants = [
        (variant, description)
        for title, attributes, description in described
        if (variant := list(json.loads(attributes).values())[-1]) not in title
    ]

    assert len(described) / len(rows) == pytest.approx(0.92, abs=0.02)
    assert 250 < median(len(row[2]) for row in described) < 450
    assert 0.05 < mean("</" in row[2] for row in described) < 0.3
    assert mean(variant in description for variant, description in omitted_variants) > 0.8


@pytest.mark.parametrize("days_ago", [0, 10, 40])
def test_live_listing_count_is_constant(demo, days_ago):
    timestamp = f"log_end() - INTERVAL {days_ago} DAY"
    live_count = query_scalar(
        demo,
        f"SELECT count(*) FROM listings WHERE listed_at < {timestamp} AND {timestamp} < live_until",
    )

    assert live_count == pytest.approx(DEMO.live_listings, rel=0.01)


@pytest.mark.parametrize(
    ("required", "excluded"),
    [("Farm Animal%Piano", "Playset"), ("Baby Piano", "Farm"), ("Farm Animal", "Piano")],
)
def test_demo_includes_farm_toys_and_toy_pianos(demo, required, excluded):
    query = f"""SELECT count(*) FROM listings WHERE live_until > log_end()
                AND title LIKE '%{required}%' AND title NOT LIKE '%{excluded}%'"""

    assert query_scalar(demo, query) >= 6


FEATURE_QUERIES = {
    "extensions": "FROM listings WHERE live_until > ends_at",
    "markdowns": """FROM items JOIN listings USING (item_id)
                    WHERE listings.format = 'fixed_price' AND items.price < listings.price""",
    "promotions": "FROM listings WHERE promoted_until > log_end()",
    "relistings": """FROM listings old JOIN listings new USING (seller_id, title, attributes)
                     WHERE old.closed_at IS NULL AND new.listed_at > old.live_until""",
    "duplicates": """FROM listings WHERE live_until > log_end()
                     GROUP BY seller_id, title, price, attributes HAVING count(*) > 1""",
    "unmet reserves": """FROM listing_events WHERE type = 'bid' AND format = 'reserve'
                         AND live_until < log_end() AND closed_at IS NULL""",
    "dutch sales": "FROM listing_events WHERE type = 'purchase' AND format = 'dutch'",
    "buy-now sales": "FROM listing_events WHERE type = 'purchase' AND amount = buy_now_price",
    "repeat purchases": """FROM events WHERE type = 'purchase'
                           GROUP BY user_id, item_id HAVING count(*) > 1""",
    "sellers who buy": "FROM events SEMI JOIN listings ON user_id = seller_id GROUP BY user_id",
}


@pytest.mark.parametrize("feature", FEATURE_QUERIES)
def test_demo_includes_feature(demo, feature):
    assert query_scalar(demo, f"SELECT count(*) FROM (SELECT 1 {FEATURE_QUERIES[feature]})") >= 10


def test_median_prices_depend_on_the_product(demo):
    def get_median_price(product):
        return query_scalar(
            demo, f"SELECT median(price) FROM listings WHERE title LIKE '%{product}%'"
        )

    assert (
        get_median_price("Tulip Bulbs")
        < 15
        < get_median_price("Combi Drill")
        < get_median_price("Road Bike")
    )
