"""The price model on planted prices, and its use in the engine."""

from dataclasses import replace

import numpy as np
import pytest

from recommender.core.alternatives.ranking.quality import compute_quality
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data.parameters import Parameters
from recommender.core.data.timeline import Timeline
from recommender.core.index.taxonomy import CategorySimilarity, Taxonomy
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.pricing.bid_forecast import AuctionStates
from recommender.core.pricing.drafts import estimate_draft
from recommender.core.pricing.intervals import PriceRanges
from recommender.core.pricing.price_model import MIN_SALE_COUNT
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.training.prices.calibration import compute_median_error
from recommender.core.training.prices.price_training import train_price_model
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    make_event,
    make_listing,
)
from tests.support.sales import generate_sales, to_listing

CATEGORIES = [
    ("goods", None, "Goods"),
    ("cameras", "goods", "Cameras"),
    ("lamps", "goods", "Lamps"),
]
TAXONOMY = Taxonomy(CategorySimilarity(), list(build_dataset(categories=CATEGORIES).categories))


def train_on_rows(rows, events=(), until=NOW):
    dataset = build_dataset(list(map(to_listing, rows)), events, CATEGORIES)
    return train_price_model(Timeline(dataset), dataset.categories, until)


def estimate_rows(model, rows):
    listings = build_listings(list(map(to_listing, rows)))
    return model.estimate_listings(listings, TAXONOMY).round(), listings.sold_price


def compute_coverage(ranges, prices):
    return ((ranges.low <= prices) & (prices <= ranges.high)).mean()


def make_lot(item_id, title="leica rangefinder camera", **fields):
    defaults = {"category": "cameras", "format": "english", "attributes": {"hours": "500.5"}}
    return make_listing(item_id, title, **defaults | {"ends_at": NOW + HOUR} | fields)


@pytest.fixture(scope="module")
def model():
    return train_on_rows(generate_sales(1000, NOW))


def build_state(model, lots):
    return ServingState.build(Model(prices=model), build_dataset(lots, (), CATEGORIES), NOW)


def build_context(state, viewed_ids):
    history = build_events([make_event("ann", NOW - 60, item_id) for item_id in viewed_ids])
    return RequestContext(state, Parameters(), RankingRequest(hash_id("ann"), history, NOW))


def test_estimates_approach_the_noise_and_intervals_cover_later_sales(model):
    ranges, prices = estimate_rows(model, generate_sales(2000, NOW, seed=1))
    assert compute_median_error(ranges.estimate, prices) < 0.08  # the noise alone gives 0.067
    assert 0.76 < compute_coverage(ranges, prices) < 0.86


def test_a_category_keeps_its_effect_under_a_new_id():
    rows = [row | {"title": "lot"} for row in generate_sales(200, NOW)]
    categories = [*CATEGORIES, ("new", "goods", "Cameras and lenses")]
    taxonomy = Taxonomy(CategorySimilarity(), list(build_dataset(categories=categories).categories))
    lots = [make_lot(name, "lot", category=name) for name in ("cameras", "new", "lamps")]
    old, new, other = train_on_rows(rows).estimate_listings(build_listings(lots), taxonomy).estimate
    assert old == new != other


def test_only_earlier_sales_are_learned_and_too_few_give_no_model():
    rows = generate_sales(100, NOW)
    until = rows[60]["ends_at"]
    inflated = [*rows[:60], *(row | {"sold_price": 1e6} for row in rows[60:])]
    expected = estimate_rows(train_on_rows(rows[:60]), rows)[0]
    actual = estimate_rows(train_on_rows(inflated, until=until), rows)[0]
    np.testing.assert_array_equal(list(vars(actual).values()), list(vars(expected).values()))
    assert train_on_rows(rows[: MIN_SALE_COUNT - 1]) is None


def test_equal_prices_give_that_price():
    rows = [row | {"sold_price": 20, "start_price": 20} for row in generate_sales(50, NOW)]
    ranges, _ = estimate_rows(train_on_rows(rows), [rows[0], rows[1] | {"start_price": 0}])
    np.testing.assert_array_equal(list(vars(ranges).values()), 20)


def test_a_start_price_is_scaled_exactly_where_nothing_beats_that():
    rng = np.random.default_rng(0)
    rows = generate_sales(600, NOW)
    for row in rows:
        row["start_price"] = round(rng.lognormal(4, 1), 2)
        row["sold_price"] = row["start_price"] * max(1, rng.lognormal(-0.1, 0.5))
    ranges, prices = estimate_rows(train_on_rows(rows[:400]), rows[400:])
    assert ranges.estimate.tolist() == [row["start_price"] for row in rows[400:]]
    assert 0.74 < compute_coverage(ranges, prices) < 0.87


def test_a_token_start_price_does_not_lower_the_estimate():
    rng = np.random.default_rng(0)
    rows = [row | {"start_price": rng.choice([1, 5, 10])} for row in generate_sales(600, NOW)]
    ranges, prices = estimate_rows(train_on_rows(rows[:400]), rows[400:])
    assert compute_median_error(ranges.estimate, prices) < 0.1


@pytest.mark.parametrize("last_hour_share", [0.5, 1.0])
def test_the_forecast_learns_how_much_late_bids_add(last_hour_share):
    rows = [row | {"start_price": 1} for row in generate_sales(200, NOW)]
    bids = [
        make_event(
            "ann",
            row["ends_at"] - 2 * HOUR,
            row["item_id"],
            type="bid",
            amount=row["sold_price"] * last_hour_share,
        )
        for row in rows
    ]
    forecast = train_on_rows(rows, bids).bid_forecast
    prior = PriceRanges(*np.array([[80.0], [100], [125]]))
    bid = 90 * last_hour_share
    auction = AuctionStates(np.array([bid]), np.ones(1), np.array([HOUR]))
    assert forecast.compute_ranges(prior, auction).estimate == pytest.approx(90, rel=0.01)


def test_the_default_forecast_rises_with_the_bid_and_with_the_time_left(model):
    bids, seconds_left = np.meshgrid([2, 50, 100, 1e4], [0, 600, HOUR, DAY, np.inf])
    prior = PriceRanges(*np.array([[80.0], [100], [125]]).repeat(bids.size, axis=1))
    auctions = AuctionStates(bids.ravel(), np.ones(bids.size), seconds_left.ravel())
    ranges = model.bid_forecast.compute_ranges(prior, auctions)
    assert (np.diff([bids.ravel(), *vars(ranges).values()], axis=0) >= 0).all()
    estimates = ranges.estimate.reshape(bids.shape)
    assert (np.diff(estimates, axis=1) > 0).all()
    assert (np.diff(estimates[:-1], axis=0) > 0).all()
    assert estimates[-1, 0] == pytest.approx(100, rel=0.01)


def test_a_dutch_auction_is_never_estimated_over_its_start_price(model):
    lots = build_listings([make_lot("lot", format="dutch", start_price=500)])
    sales = [make_lot(hours, attributes={"hours": hours}) for hours in ("100.5", "900.5")]
    assert model.estimate_listings(lots, TAXONOMY).high == 500
    draft = build_listings([make_lot("draft", format="dutch", start_price=950, attributes={})])
    ranges = estimate_draft(model, draft, build_listings(sales), TAXONOMY)
    assert ranges.low < ranges.high == 950


def test_a_row_has_the_same_estimate_whether_it_was_built_or_upserted(model):
    lots = [
        make_lot("plain", seller="seller1", location="Oulu", condition="used"),
        make_lot("damaged", description="It is cracked", start_price=700),
        make_lot("unknown", "walnut harpsichord"),
        make_lot("fixed", format="fixed_price", price=5),
    ]
    listings = build_listings(lots)
    expected = model.estimate_listings(listings, TAXONOMY).estimate
    assert expected[1] == 700 < expected[0]
    expected[2:] = np.nan
    upserted = build_state(model, [make_lot("fixed"), make_lot("plain", "zenit film camera")])
    upserted.upsert_listings(listings)
    for state in (build_state(model, lots), upserted):
        estimates = state.expected_prices.ranges.estimate[state.index.get_rows(listings.key)]
        np.testing.assert_allclose(estimates, expected, rtol=1e-5)
    upserted.upsert_listings(replace(listings, start_price=np.full(4, 2000.0)))
    assert upserted.expected_prices.ranges.estimate[upserted.index.get_row("plain")] == 2000


def test_hybrid_and_quality_judge_an_auction_by_its_expected_price(model):
    lots = [
        make_lot("opening", price=1),
        make_lot("overbid", price=5000),
        make_lot("fixed", format="fixed_price", price=600),
    ]
    state = build_state(model, lots)
    rows = state.index.get_rows(hash_ids(lot["item_id"] for lot in lots))
    matrix = FEATURE_GROUPS.compute_matrix(HybridContext(build_context(state, ["fixed"])), rows)
    assert np.exp(matrix.get_feature("log_price")) == pytest.approx([900, 5000, 600], rel=0.1)
    opening, overbid, fixed = compute_quality(state, rows, np.ones(3), NOW, "new,used")
    assert fixed > opening > overbid


def test_bargains_are_about_to_close_cheaply_in_the_users_interests(model):
    lots = [
        make_lot("viewed", price=900),
        make_lot("best", price=100),
        make_lot("good", price=400),
        make_lot("uncategorized", price=200, category=None),
        make_lot("uncategorized lamp", "tiffany glass lamp", price=50, category=None),
        make_lot("lamp", "tiffany glass lamp", price=50, category="lamps"),
        make_lot("cheap by nature", "zenit film camera", price=40),
        make_lot("early", price=100, ends_at=NOW + 23 * HOUR),
        make_lot("reserve", price=100, format="reserve"),
        make_lot("fixed", price=100, format="fixed_price"),
    ]
    state = build_state(model, lots)

    def list_bargains(*viewed_ids):
        ranking = ShelfBuilder(build_context(state, viewed_ids), 10).build_bargains()
        return state.index.item_ids.get_strings(ranking.rows)

    assert list_bargains("viewed") == ["best", "good", "uncategorized"]
    assert "lamp" in list_bargains()
    state.upsert_listings(build_listings([make_lot("best", price=850)]))
    assert list_bargains("viewed") == ["good", "uncategorized"]


def test_a_lot_with_only_a_start_price_is_a_bargain_until_that_is_raised(model):
    state = build_state(model, [make_lot("lot", start_price=100)])
    assert len(ShelfBuilder(build_context(state, []), 10).build_bargains().rows) == 1
    state.upsert_listings(build_listings([make_lot("lot", start_price=900)]))
    assert len(ShelfBuilder(build_context(state, []), 10).build_bargains().rows) == 0
