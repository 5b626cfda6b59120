"""Trains on the sales before a time, and estimates the later ones as the service would."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from evaluation.alternatives.summary import NoCasesError
from recommender.core.data.dataset import Dataset, Listings
from recommender.core.data.timeline import Timeline
from recommender.core.index.taxonomy import CategorySimilarity, Taxonomy
from recommender.core.pricing.intervals import PriceRanges
from recommender.core.pricing.price_model import MIN_SALE_COUNT
from recommender.core.structures.arrays import Floats, Objects
from recommender.core.training.prices.calibration import compute_median_error
from recommender.core.training.prices.price_training import train_price_model


class PriceScores(TypedDict):
    """The fields of `--json`. An error is None where most of its cases have no estimate."""

    cases: int
    training_sales: int
    unanswered: int  # counted as infinite errors, and as outside their intervals
    median_error: float | None
    coverage: float
    median_interval_ratio: float | None  # high / low
    category_median_error: float | None  # of the median price in the case's category
    start_price_cases: int
    # On those cases: the model, and the start price times the median ratio of earlier sales
    start_price_median_error: float | None
    scaled_start_price_median_error: float | None


@dataclass(frozen=True)
class PriceEvaluation:
    scores: PriceScores
    item_ids: Objects
    ranges: PriceRanges


def evaluate_prices(dataset: Dataset, test_start: float) -> PriceEvaluation:
    """Score the lots that sold at or after `test_start`, or raise NoCasesError.

    They are those with a `sold_price` or, if none has one, those with a purchase.
    """
    timeline = Timeline(dataset)
    sales = timeline.sales.select_known(np.inf)
    sales = sales[sales.sold_at >= test_start]
    if sales.is_reported.any():
        sales = sales[sales.is_reported]
    if not len(sales):
        raise NoCasesError("No lot has a sold_price or a purchase's amount after --test-start.")
    earlier_sales = timeline.sales.select_known(test_start)
    model = train_price_model(timeline, dataset.categories, test_start)
    if model is None:
        raise NoCasesError(
            f"A price model needs {MIN_SALE_COUNT} sales, some of them alike, and there are "
            f"{len(earlier_sales):,} before --test-start."
        )
    cases = timeline.get_states_before(sales.key, sales.sold_at)
    taxonomy = Taxonomy(CategorySimilarity(), list(dataset.categories))
    ranges = model.estimate_listings(cases, taxonomy).round()

    earlier = timeline.get_states_before(earlier_sales.key, earlier_sales.sold_at)
    category_medians = _predict_category_medians(earlier, earlier_sales.price, cases)
    has_start = cases.start_price > 0
    had_start = earlier.start_price > 0
    factor = _compute_median(earlier_sales.price[had_start] / earlier.start_price[had_start])
    scaled_start_prices = cases.start_price[has_start] * (factor or np.nan)
    is_answered = ~np.isnan(ranges.estimate)
    scores = PriceScores(
        cases=len(cases),
        training_sales=model.summary.sale_count,
        unanswered=int((~is_answered).sum()),
        median_error=_score_estimates(ranges.estimate, sales.price),
        coverage=float(((ranges.low <= sales.price) & (sales.price <= ranges.high)).mean()),
        median_interval_ratio=_compute_median((ranges.high / ranges.low)[is_answered]),
        category_median_error=_score_estimates(category_medians, sales.price),
        start_price_cases=int(has_start.sum()),
        start_price_median_error=_score_estimates(
            ranges.estimate[has_start], sales.price[has_start]
        ),
        scaled_start_price_median_error=_score_estimates(
            scaled_start_prices, sales.price[has_start]
        ),
    )
    return PriceEvaluation(scores, cases.item_id, ranges)


def _predict_category_medians(earlier: Listings, prices: Floats, cases: Listings) -> Floats:
    """A category without sales gets the median of all `prices`."""
    order = np.argsort(earlier.category)
    categories, starts = np.unique(earlier.category[order], return_index=True)
    medians = map(np.median, np.split(prices[order], starts[1:]))
    median_by_category = dict(zip(categories.tolist(), medians, strict=True))
    default = np.median(prices)
    return np.array([median_by_category.get(key, default) for key in cases.category.tolist()])


def _compute_median(values: Floats) -> float | None:
    return float(np.median(values)) if len(values) else None


def _score_estimates(estimates: Floats, prices: Floats) -> float | None:
    error = compute_median_error(estimates, prices) if len(prices) else np.inf
    return error if np.isfinite(error) else None
