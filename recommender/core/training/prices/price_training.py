"""The training stage of the price model."""

from collections.abc import Sequence

import numpy as np

from recommender.core.data.dataset import Category, ListingFormat, Listings
from recommender.core.data.sales import MAX_TRAINING_SALE_COUNT
from recommender.core.data.timeline import Timeline, is_priced_by_bids
from recommender.core.index.taxonomy import CategorySimilarity, Taxonomy
from recommender.core.pricing.comparables import ComparableIndex
from recommender.core.pricing.features import (
    extract_description_features,
    extract_listing_features,
)
from recommender.core.pricing.price_model import (
    MIN_SALE_COUNT,
    PriceEstimator,
    PriceModel,
    PriceSummary,
    StartPriceKind,
)
from recommender.core.pricing.regression import Predictions
from recommender.core.structures.arrays import Floats
from recommender.core.training.prices.bid_fitting import SoldAuctions, fit_bid_forecast
from recommender.core.training.prices.calibration import (
    MIN_HOLDOUT_COUNT,
    compute_median_error,
    fit_interval,
    fit_start_price_model,
)
from recommender.core.training.prices.regression_fitting import (
    LabeledSales,
    Penalties,
    RegressionFitter,
)

MAX_REPLAY_SALE_COUNT = 10_000  # for the ranker's examples, which need a model for each period
_FOLD_SHARE = 0.2
_MAX_FOLD_COUNT = 3
_TARGET_HOLDOUT_COUNT = 1500


def train_price_model(
    timeline: Timeline,
    categories: Sequence[Category],
    until: float,
    max_sale_count: int = MAX_TRAINING_SALE_COUNT,
) -> PriceModel | None:
    """Train on the latest sales known before `until`, or return None if there are too few."""
    sales = timeline.sales.select_known(until)[-max_sale_count:]
    if len(sales) < MIN_SALE_COUNT:
        return None
    listings = timeline.get_states_before(sales.key, sales.sold_at)
    features = extract_listing_features(listings, Taxonomy(CategorySimilarity(), list(categories)))
    labeled = LabeledSales(features, extract_description_features(listings), np.log(sales.price))

    predictions, penalties = _predict_holdout(labeled)
    estimator = _fit_estimator(listings, labeled.log_prices, predictions)
    holdout = listings[-len(predictions) :]
    holdout_sales = sales[-len(predictions) :]
    ranges = estimator.compute_ranges(predictions, holdout.format, holdout.start_price)
    is_estimated = ~np.isnan(ranges.estimate)
    if not is_estimated.any():  # no sale was like an earlier one
        return None
    rows = np.flatnonzero(is_estimated & is_priced_by_bids(holdout))
    auctions = SoldAuctions(holdout_sales[rows], holdout[rows], ranges[rows])

    regression = RegressionFitter(labeled).fit(penalties)
    has_start_price = listings.start_price[listings.format == ListingFormat.UNKNOWN] >= 0
    error = compute_median_error(ranges.estimate[is_estimated], holdout_sales.price[is_estimated])
    return PriceModel(
        regression=regression,
        estimator=estimator,
        bid_forecast=fit_bid_forecast(timeline, auctions),
        comparables=ComparableIndex.build(sales, features, regression),
        is_auction_default=bool(2 * has_start_price.sum() > len(has_start_price)),
        summary=PriceSummary(len(sales), int(is_estimated.sum()), error),
    )


def _predict_holdout(sales: LabeledSales) -> tuple[Predictions, Penalties]:
    """Predict the latest sales in folds, each from the sales before it. A small site has more."""
    fold_size = int(_FOLD_SHARE * len(sales))
    fold_count = min(-(-_TARGET_HOLDOUT_COUNT // fold_size), _MAX_FOLD_COUNT)
    starts = [len(sales) - fold_size * number for number in range(1, fold_count + 1)]
    fitters = [RegressionFitter(sales.slice_rows(0, start)) for start in starts]
    folds = [sales.slice_rows(start, start + fold_size) for start in starts]
    penalties = fitters[0].select_penalties(folds[0])
    predictions = [
        fold.predict(fitter.fit(penalties)) for fitter, fold in zip(fitters, folds, strict=True)
    ]
    return Predictions.concatenate(predictions[::-1]), penalties


def _fit_estimator(
    listings: Listings, log_prices: Floats, predictions: Predictions
) -> PriceEstimator:
    """`predictions` are for the last of `listings`, which sold for `log_prices`."""
    holdout = slice(-len(predictions), None)
    start_prices = listings.start_price
    start_price_models = {}
    for kind in StartPriceKind:
        is_kind = kind.select_listings(listings.format, start_prices)
        rows = np.flatnonzero(is_kind[holdout])
        if len(rows) >= MIN_HOLDOUT_COUNT:
            start_price_models[kind.value] = fit_start_price_model(
                predictions[rows],
                start_prices[holdout][rows],
                log_prices[holdout][rows],
                log_prices[is_kind] - np.log(start_prices[is_kind]),
            )
    return PriceEstimator(fit_interval(predictions, log_prices[holdout]), start_price_models)
