"""Features of a candidate's price, relative to the prices in the user's history."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import BID, MONTHS, PURCHASED
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.kernel_inputs import UserItemInputs
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_helper
from recommender.core.structures.gather import gather_values
from recommender.core.structures.grouped_sums import find_group_indexes

_PRICE_OFFSET = 0.01  # keeps the logarithm of a zero price finite


class PriceFeatures(NamedTuple):
    """Ratios are to a weighted geometric mean, and NaN where either price is unknown."""

    log_price: float
    log_price_ratio_viewed: float
    log_price_ratio_paid: float  # bids and purchases
    log_price_ratio_category: float  # viewed in the candidate's category


@jit_helper
def _gather_prices(inputs: UserItemInputs, rows: Ints) -> Floats:
    """Return the price of each of `rows`: for an auction, at least its expected closing price."""
    prices = gather_values(inputs.price, rows)
    if len(inputs.expected_price):
        for index, row in enumerate(rows):
            prices[index] = np.fmax(prices[index], inputs.expected_price[row])
    return prices


@jit_helper
def write_price_features(
    output: Floats, inputs: UserItemInputs, rows: Ints, category_groups: Ints
) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with PriceFeatures.

    `category_groups` has each candidate's group in `inputs.categories`, or -1.
    """
    event_rows = inputs.event_rows
    weights = inputs.event_weights.matrix
    categories = inputs.categories
    event_categories = gather_values(inputs.category, event_rows)
    event_groups = find_group_indexes(categories.table, categories.codes, event_categories)

    # There is one mean for each category group, then these two, and a last one for group -1.
    viewed = len(categories.codes)
    paid = viewed + 1
    mean_count = paid + 2
    log_price_sums = np.zeros(mean_count)
    weight_sums = np.zeros(mean_count)
    for event, price in enumerate(_gather_prices(inputs, event_rows)):
        event_log_price = np.log(np.float32(price + _PRICE_OFFSET))
        if event_rows[event] >= 0 and not np.isnan(event_log_price):
            view_weight = weights[event, MONTHS]
            pay_weight = weights[event, BID] + weights[event, PURCHASED]
            updates = (viewed, view_weight), (paid, pay_weight), (event_groups[event], view_weight)
            for mean_index, weight in updates:
                log_price_sums[mean_index] += weight * event_log_price
                weight_sums[mean_index] += weight
    log_price_sums[-1] = 0
    weight_sums[-1] = 0
    means = log_price_sums / weight_sums

    for candidate, price in enumerate(_gather_prices(inputs, rows)):
        log_price = np.float64(np.log(np.float32(price + _PRICE_OFFSET)))
        features = PriceFeatures(
            log_price=log_price,
            log_price_ratio_viewed=log_price - means[viewed],
            log_price_ratio_paid=log_price - means[paid],
            log_price_ratio_category=log_price - means[category_groups[candidate]],
        )
        write_column(output, candidate, features)
