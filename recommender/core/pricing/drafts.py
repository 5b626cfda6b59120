"""Estimates a listing that is not written yet, and so may lack fields that every sale had."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from recommender.core.data.dataset import Listings, Pairs
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.pricing.intervals import COVERAGE, PriceRanges
from recommender.core.pricing.price_model import PriceModel, get_price_ceilings
from recommender.core.structures.arrays import to_object_array
from recommender.core.structures.hashing import NO_KEY
from recommender.core.text.tokenizer import normalize_text

IMPUTATION_COUNT = 10
_NORMAL_QUANTILE = NormalDist().inv_cdf((1 + COVERAGE) / 2)


def estimate_draft(
    model: PriceModel, draft: Listings, comparables: Listings, taxonomy: Taxonomy
) -> PriceRanges:
    """Estimate the one `draft` by multiple imputation from `comparables`, most similar first.

    Each of them supplies the category, seller, condition and attributes that `draft` lacks. The
    spread of the resulting estimates widens the interval.
    """
    comparables = comparables[:IMPUTATION_COUNT]
    if not len(comparables):
        return model.estimate_listings(draft, taxonomy)
    copies = draft[np.zeros(len(comparables), int)]
    attributes = map(_merge_attributes, copies.attributes, comparables.attributes, strict=True)
    completed = replace(
        copies,
        category=np.where(copies.category == NO_KEY, comparables.category, copies.category),
        seller=np.where(copies.seller == NO_KEY, comparables.seller, copies.seller),
        condition=np.where(copies.condition == "", comparables.condition, copies.condition),
        attributes=to_object_array(list(attributes)),
    )
    ranges = model.estimate_listings(completed, taxonomy)
    ranges = ranges[~np.isnan(ranges.estimate)]
    if not len(ranges):
        return model.estimate_listings(draft, taxonomy)
    log_prices = np.log([ranges.low, ranges.estimate, ranges.high])
    low, estimate, high = np.median(log_prices, axis=1, keepdims=True)
    # The standard deviation of one more draw, from so few
    deviation = log_prices[1].std() * np.sqrt((len(ranges) + 1) / max(len(ranges) - 1, 1))
    extra_width = _NORMAL_QUANTILE * deviation
    widened = PriceRanges.from_log_prices(
        estimate - np.hypot(estimate - low, extra_width),
        estimate,
        estimate + np.hypot(high - estimate, extra_width),
    ).lower_to(get_price_ceilings(draft.format, draft.start_price))
    is_start_floor = (ranges.low >= draft.start_price).all()
    return widened.raise_to(draft.start_price) if is_start_floor else widened


def _merge_attributes(given: Pairs, defaults: Pairs) -> Pairs:
    given_names = {normalize_text(name) for name, _ in given}
    return (*given, *(pair for pair in defaults if normalize_text(pair[0]) not in given_names))
