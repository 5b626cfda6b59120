"""The paper's Quality score, from price, seller rating, condition and popularity."""

from functools import lru_cache
from statistics import median

import numpy as np

from recommender.core.index.facets import format_condition_facet
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import hash_ids

_PRICE_SAMPLE_SIZE = 20  # the most similar listings, whose median is the reference price
_MIN_POPULARITY = 0.01  # popularity is a signal only if some candidate exceeds this
_NEUTRAL_SCORE = 0.5
_SIGNAL_COUNT = 4
_PRICE, _RATING, _CONDITION, _POPULARITY = range(_SIGNAL_COUNT)


def compute_quality(
    state: ServingState, rows: Ints, similarity: Floats, now: float, condition_order: str
) -> Floats:
    """Return a score in [0, 1] for each of `rows`, given each one's `similarity` to the seed.

    It is the mean of the signals that at least one row has. A missing value counts as neutral.
    """
    index = state.index
    condition_keys, condition_scores = _parse_condition_order(condition_order)
    prices = state.expected_prices.compute_final_prices(index, rows)
    similar_prices = prices[np.argsort(-similarity, kind="stable")]
    similar_prices = similar_prices[similar_prices > 0][:_PRICE_SAMPLE_SIZE]
    return _average_signals(
        prices=prices,
        ratings=index.mutable.seller_rating[rows],
        conditions=index.content.condition[rows],
        popularity=state.activity.compute_popularity(rows, now),
        reference_price=median(similar_prices.tolist() or [np.nan]),
        condition_codes=index.facets.encoder.codes.get(condition_keys),
        condition_scores=condition_scores,
    )


@lru_cache(8)
def _parse_condition_order(condition_order: str) -> tuple[Keys, Floats]:
    """Return each condition's facet key and score, evenly spaced from 1 (best) to 0."""
    tiers = [tier.split("|") for tier in condition_order.split(",")]
    keys = hash_ids(format_condition_facet(name) for tier in tiers for name in tier)
    scores = np.repeat(np.linspace(1, 0, len(tiers)), [len(tier) for tier in tiers])
    return keys, scores


@kernel
def _average_signals(
    prices: Floats,
    ratings: Floats,
    conditions: Ints,
    popularity: Floats,
    reference_price: float,
    condition_codes: Keys,
    condition_scores: Floats,
) -> Floats:
    signals = np.full((_SIGNAL_COUNT, len(prices)), np.nan)
    has_popularity = (popularity > _MIN_POPULARITY).any()
    for candidate in range(len(prices)):
        # Capped at half the reference price: below it, expect a part, a fake or an opening bid.
        price_score = 1.5 * reference_price / (reference_price + prices[candidate])
        signals[_PRICE, candidate] = np.minimum(1.0, price_score)
        signals[_RATING, candidate] = ratings[candidate]
        for rank in range(len(condition_codes)):
            if conditions[candidate] >= 0 and conditions[candidate] == condition_codes[rank]:
                signals[_CONDITION, candidate] = condition_scores[rank]
        if has_popularity:
            signals[_POPULARITY, candidate] = 1 - 1 / (1 + np.log1p(popularity[candidate]))
    total = np.zeros(len(prices))
    present_count = 0
    for signal in signals:
        if not np.isnan(signal).all():
            total += np.where(np.isnan(signal), _NEUTRAL_SCORE, signal)
            present_count += 1
    return total / present_count if present_count else total + _NEUTRAL_SCORE
