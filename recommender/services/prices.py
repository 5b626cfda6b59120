"""Price estimates for stored listings and for drafts, with the comparable sales behind them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import isnan
from typing import NamedTuple

import numpy as np
import orjson

from recommender.core.data.dataset import Listings, Pairs
from recommender.core.data.liveness import has_ended
from recommender.core.data.sales import Sales
from recommender.core.data.timeline import is_priced_by_bids
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.pricing.bid_forecast import AuctionStates
from recommender.core.pricing.drafts import IMPUTATION_COUNT, estimate_draft
from recommender.core.pricing.features import extract_listing_features
from recommender.core.pricing.intervals import PriceRanges
from recommender.core.pricing.price_model import MIN_SALE_COUNT, PriceModel, get_price_ceilings
from recommender.core.structures.hashing import hash_id
from recommender.files.encoding.event_records import StringInterner
from recommender.files.encoding.listing_columns import ENGINE_FIELDS, build_listings
from recommender.files.errors import quote_value
from recommender.services.changefeed.stored_dataset import STATE_COLUMNS, decode_listing_rows
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.statements import PreparedStatement
from recommender.services.db.trade_outcomes import HAS_BID
from recommender.services.lists import UnknownListingError
from recommender.services.live import live
from recommender.services.serving.blocklist import Blocklist
from recommender.services.serving.rules import get_active_rules

DEFAULT_COMPARABLE_COUNT = 5
MAX_COMPARABLE_COUNT = 20
_CANDIDATES_PER_COMPARABLE = 2  # some may be blocked or deleted
_MAX_CANDIDATE_COUNT = 300

_LISTINGS_QUERY = PreparedStatement(
    f"SELECT {STATE_COLUMNS}, url, image_url FROM recommender_listing {WHERE_KEY_IN}"  # noqa: S608
)
_HAS_BID_QUERY = PreparedStatement(
    f"SELECT 1 FROM recommender_listing listing WHERE key = %b::bigint AND {HAS_BID}"  # noqa: S608
)
# The seconds by which stored times were shifted after a version was trained
_TIME_SHIFT_QUERY = PreparedStatement("""
SELECT coalesce(max(site.time_offset - version.time_offset), 0)
FROM recommender_site site, recommender_modelversion version WHERE version.number = %s""")
_CATEGORY_ID_COLUMN = ENGINE_FIELDS.index("category_id")


@dataclass(frozen=True)
class DraftListing:
    title: str
    category_id: str = ""
    attributes: Pairs = ()
    description: str = ""  # plain text
    condition: str = ""
    seller_id: str = ""
    format: str = ""
    start_price: float | None = None


@dataclass
class ComparableSale:
    item_id: str
    title: str
    category_id: str | None
    sold_price: float
    sold_at: datetime
    url: str | None
    image_url: str | None


@dataclass(frozen=True)
class Unavailable:
    code: str
    text: str


@dataclass
class PriceEstimate:
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    basis: str | None = None  # sales, start_price (no sale is similar) or bids
    reason: Unavailable | None = None  # why `estimate` is None
    typical_price: float | None = None  # of such lots, whatever their start prices and bids
    comparables: list[ComparableSale] = field(default_factory=list)
    sale_count: int = 0  # of the sales that the model learned from
    model_version: int | None = None


_UNTRAINED = Unavailable("untrained", "No model has been trained yet.")
_TOO_FEW_SALES = Unavailable(
    "too_few_sales",
    f"An estimate needs {MIN_SALE_COUNT} sales with prices, some of them alike, and the active "
    "model was trained on fewer.",
)
_NO_SIMILAR_SALES = Unavailable("no_similar_sales", "Nothing with a title like this has sold.")


class _PricingContext(NamedTuple):
    model: PriceModel | None
    model_version: int | None
    taxonomy: Taxonomy
    blocklist: Blocklist


class _Comparables(NamedTuple):
    listings: Listings
    sales: list[ComparableSale]


def estimate_listing_price(
    item_id: str, comparable_count: int = DEFAULT_COMPARABLE_COUNT
) -> PriceEstimate:
    """Estimate a stored listing, or raise UnknownListingError. A live auction follows its bids."""
    rows = _LISTINGS_QUERY.fetch_rows([[hash_id(item_id)]])
    if not rows:
        raise UnknownListingError(f"No listing has the item_id {quote_value(item_id)}.")
    listing = decode_listing_rows(rows, StringInterner())
    with _lock_context() as context:
        return _estimate_listing(context, listing, comparable_count)


def _estimate_listing(
    context: _PricingContext, listing: Listings, comparable_count: int
) -> PriceEstimate:
    if (model := context.model) is None:
        return _build_untrained_response(context)
    predictions = model.predict(listing, context.taxonomy)
    prior = model.estimator.compute_ranges(predictions, listing.format, listing.start_price)
    has_similar_sales = bool(predictions.has_similar_sales[0])
    count = comparable_count if has_similar_sales else 0
    comparables = _load_comparables(context, model, listing, count)
    response = _build_response(context, model, prior, comparables.sales, has_similar_sales)
    response.typical_price = _get_estimate(model.estimator.compute_typical_ranges(predictions))

    now = time.time()
    if response.estimate is None or has_ended(listing.live_until, now)[0]:
        return response
    auction = AuctionStates(
        np.where(np.isnan(listing.price), listing.start_price, listing.price),
        listing.start_price,
        listing.ends_at - now,
    )
    is_auction = model.is_auction(listing.format) | is_priced_by_bids(listing)
    if is_auction[0] or _HAS_BID_QUERY.fetch_rows([listing.key.item()]):
        ranges = model.bid_forecast.compute_ranges(prior, auction).round().raise_to(auction.price)
        response.basis = "bids" if auction.has_bid[0] else response.basis
    else:
        ranges = prior.round().lower_to(get_price_ceilings(listing.format, auction.price))
    response.low, response.estimate, response.high = _to_scalars(ranges)
    return response


def estimate_draft_price(
    draft: DraftListing, comparable_count: int = DEFAULT_COMPARABLE_COUNT
) -> PriceEstimate:
    """Estimate a listing that is not posted. Fields that it lacks widen the interval."""
    with _lock_context() as context:
        return _estimate_draft(context, draft, comparable_count)


def _estimate_draft(
    context: _PricingContext, draft: DraftListing, comparable_count: int
) -> PriceEstimate:
    if (model := context.model) is None:
        return _build_untrained_response(context)
    listing = _convert_draft(draft)
    has_similar_sales = bool(model.predict(listing, context.taxonomy).has_similar_sales[0])
    count = max(comparable_count, IMPUTATION_COUNT) if has_similar_sales else 0
    comparables = _load_comparables(context, model, listing, count)
    ranges = estimate_draft(model, listing, comparables.listings, context.taxonomy)
    sales = comparables.sales[:comparable_count]
    response = _build_response(context, model, ranges, sales, has_similar_sales)
    if draft.start_price is not None:
        listing = replace(listing, start_price=np.full(1, np.nan))
        ranges = estimate_draft(model, listing, comparables.listings, context.taxonomy)
    response.typical_price = _get_estimate(ranges)
    return response


@contextmanager
def _lock_context() -> Iterator[_PricingContext]:
    """Hold the replica's lock, because the synchronizer changes the taxonomy and its caches."""
    rules = get_active_rules(time.time())
    with live() as replica:
        taxonomy = replica.index.taxonomy
        blocklist = Blocklist.from_rules(rules, taxonomy)
        yield _PricingContext(
            replica.artifact.state.model.prices, replica.version, taxonomy, blocklist
        )


def _convert_draft(draft: DraftListing) -> Listings:
    values_by_name: dict[str, list[str]] = {}
    for name, value in draft.attributes:
        values_by_name.setdefault(name, []).append(value)
    values = {name: value for name, value in vars(draft).items() if value != ""}
    values["attributes"] = orjson.dumps(values_by_name).decode()
    return build_listings({name: [values.get(name)] for name in ENGINE_FIELDS}, StringInterner())


def _load_comparables(
    context: _PricingContext, model: PriceModel, listing: Listings, count: int
) -> _Comparables:
    """Return up to `count` sales like `listing` that are stored and not blocked, best first."""
    if not count:
        return _Comparables(listing[:0], [])
    features = extract_listing_features(listing, context.taxonomy)
    sales = model.comparables.find_sales(features, model.regression, _MAX_CANDIDATE_COUNT)
    ((time_shift,),) = _TIME_SHIFT_QUERY.fetch_rows([context.model_version])
    sales = sales[sales.key != listing.key[0]].shift_times(time_shift)
    comparables = _hydrate_sales(sales[: _CANDIDATES_PER_COMPARABLE * count], context.blocklist)
    if len(comparables.sales) < count < len(sales) / _CANDIDATES_PER_COMPARABLE:
        comparables = _hydrate_sales(sales, context.blocklist)
    return _Comparables(comparables.listings[:count], comparables.sales[:count])


def _hydrate_sales(sales: Sales, blocklist: Blocklist) -> _Comparables:
    rows = _LISTINGS_QUERY.fetch_rows([sales.key.tolist()])
    listings = decode_listing_rows(rows, StringInterner())
    keys = (listings.key.tolist(), listings.category.tolist(), listings.seller.tolist())
    index_by_key = {
        key: index
        for index, (key, category, seller) in enumerate(zip(*keys, strict=True))
        if not blocklist.is_blocked_by_key(key, category, seller)
    }
    sales = sales[np.isin(sales.key, list(index_by_key))]
    indexes = [index_by_key[key] for key in sales.key.tolist()]
    comparables = [
        ComparableSale(
            listings.item_id[index],
            listings.title[index],
            rows[index][_CATEGORY_ID_COLUMN],
            price,
            datetime.fromtimestamp(sold_at, UTC),
            *rows[index][len(ENGINE_FIELDS) :],
        )
        for index, price, sold_at in zip(
            indexes, sales.price.tolist(), sales.sold_at.tolist(), strict=True
        )
    ]
    return _Comparables(listings[np.array(indexes, int)], comparables)


def _build_untrained_response(context: _PricingContext) -> PriceEstimate:
    reason = _UNTRAINED if context.model_version is None else _TOO_FEW_SALES
    return PriceEstimate(reason=reason, model_version=context.model_version)


def _build_response(
    context: _PricingContext,
    model: PriceModel,
    ranges: PriceRanges,
    comparables: list[ComparableSale],
    has_similar_sales: bool,
) -> PriceEstimate:
    response = PriceEstimate(
        comparables=comparables,
        sale_count=model.summary.sale_count,
        model_version=context.model_version,
    )
    if isnan(ranges.estimate[0]):
        response.reason = _NO_SIMILAR_SALES
    else:
        response.low, response.estimate, response.high = _to_scalars(ranges.round())
        response.basis = "sales" if has_similar_sales else "start_price"
    return response


def _get_estimate(ranges: PriceRanges) -> float | None:
    return None if isnan(ranges.estimate[0]) else float(ranges.round().estimate[0])


def _to_scalars(ranges: PriceRanges) -> tuple[float, float, float]:
    return float(ranges.low[0]), float(ranges.estimate[0]), float(ranges.high[0])
