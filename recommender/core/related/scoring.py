"""Scores candidates with a log-linear model: popularity, times the lifts of their associations."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.names import RelatedKind
from recommender.core.index.activity import DAILY, WEEKLY
from recommender.core.model.serving_state import ServingState
from recommender.core.related.profile import SeedProfile
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.key_map import MISSING

_PRIOR_USER_COUNT = 1.0  # added to each listing's, so that a new one can rank
_MAX_LOG_PRICE_RATIO = 2.0
_CONFIDENT_LOG_LIFT = 1.5  # a seed with one this large needs no fallback


class Features[Value](NamedTuple):
    log_popularity_7d: Value  # the suffix is a half-life
    log_popularity_1d: Value
    log_repeat_rate: Value  # popularity counts a user once, however often they return
    item_lift: Value
    neighbor_item_lift: Value
    term_lift: Value
    category_lift: Value
    title_cosine: Value
    is_same_seller: Value
    log_price_ratio: Value
    # These stand in for `term_lift` and `category_lift`, and fade out as those are learned.
    fallback_title_cosine: Value
    fallback_category: Value


# Rounded from softmax regressions on two real logs, before their test windows. The repeat rate's
# weight, the cosines' and the fallbacks' are chosen, not fitted.
_ALSO_VIEWED_WEIGHTS = Features(
    log_popularity_7d=0.7,
    log_popularity_1d=0.3,
    log_repeat_rate=0.5,
    item_lift=1.3,
    neighbor_item_lift=0.2,
    term_lift=0.2,
    category_lift=1.2,
    title_cosine=0.6,
    is_same_seller=0.25,
    log_price_ratio=-0.2,
    fallback_title_cosine=3.0,
    fallback_category=3.0,
)
_WEIGHTS = {
    RelatedKind.ALSO_VIEWED: np.array(_ALSO_VIEWED_WEIGHTS),
    RelatedKind.COMPLEMENTS: np.array(
        _ALSO_VIEWED_WEIGHTS._replace(title_cosine=0.3, fallback_title_cosine=1.5)
    ),
}


def compute_log_popularity(
    state: ServingState, rows: Ints, now: float, half_life: int = WEEKLY
) -> Floats:
    """Return the log of the smoothed, time-decayed user count of the relist chain of each row."""
    activity = state.activity
    chains = state.relist_chains.first_row[rows]
    log_counts = activity.counters.chain_log_decayed_counts[chains, half_life]
    counts = np.exp2(log_counts - activity.compute_decay_offsets(now)[half_life])
    log_popularity: Floats = np.log(counts + _PRIOR_USER_COUNT)
    return log_popularity


def compute_features(profile: SeedProfile, rows: Ints, now: float) -> Features[Floats]:
    seed = profile.seed
    state = seed.state
    content = state.index.content
    item_indices = state.row_mapping.get_item_indices(state.relist_chains, rows).astype(np.int64)
    categories = content.category[rows]
    title_cosines, term_lifts = seed.compute_term_scores(rows, seed.title, profile.terms)
    neighbor_items = profile.neighbor_items
    with np.errstate(all="ignore"):
        ratios = np.abs(np.log(state.index.mutable.price[rows] / seed.price))
    is_nearby = (categories[:, None] == profile.nearby_categories).any(axis=1)
    return Features(
        log_popularity_7d=compute_log_popularity(state, rows, now),
        log_popularity_1d=compute_log_popularity(state, rows, now, DAILY),
        log_repeat_rate=np.log1p(state.model.collaborative.repeat_rate[item_indices]),
        item_lift=profile.items.sums[profile.items.find_groups(item_indices), 0],
        neighbor_item_lift=neighbor_items.sums[neighbor_items.find_groups(item_indices), 0],
        term_lift=term_lifts,
        category_lift=profile.category_lifts[categories],
        title_cosine=title_cosines,
        is_same_seller=(content.seller[rows] == seed.seller) & (seed.seller != MISSING),
        log_price_ratio=np.fmin(ratios, _MAX_LOG_PRICE_RATIO),
        fallback_title_cosine=title_cosines * _compute_fallback_weight(profile.terms.sums),
        fallback_category=is_nearby * _compute_fallback_weight(profile.category_lifts),
    )


def _compute_fallback_weight(log_lifts: Floats) -> float:
    return max(0.0, 1 - float(log_lifts.max()) / _CONFIDENT_LOG_LIFT)


def compute_scores(features: Features[Floats], kind: RelatedKind) -> Floats:
    """Return each candidate's log-odds."""
    scores: Floats = _WEIGHTS[kind] @ np.array(features)
    return scores
