"""Slots of the first page that are reserved for certain kinds of listing, whatever their score."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import SESSION_GAP
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.recommenders.hybrid.ranking.auction_signals import AuctionSignals
from recommender.core.recommenders.hybrid.ranking.reranking import SlotQuotas
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.top_k import select_top_indexes

NEW_LISTING_MAX_AGE = 3 * DAY

_MAX_SUBSTITUTES = 10
_SUBSTITUTE_SCORE_WEIGHT = 0.05  # of the ranker's score, relative to title similarity
_SESSION_CATEGORY_COUNT = 3

# The quotas in order of priority, each with its `SlotQuotas.max_positions`.
_QUOTAS = {
    "substitute": (0.1, 0.25),
    "post_purchase": (0.2, 0.45),
    **{f"session_category_{rank}": (0.15, 0.35) for rank in range(_SESSION_CATEGORY_COUNT)},
    "novelty": (0.7, 0.88),
    "exploration": (0.93, np.inf),
}
_MAX_POSITIONS = np.array(list(_QUOTAS.values()))
_SUBSTITUTE_QUOTA = list(_QUOTAS).index("substitute")
_POST_PURCHASE_QUOTA = list(_QUOTAS).index("post_purchase")
_FIRST_CATEGORY_QUOTA = list(_QUOTAS).index("session_category_0")
_NOVELTY_QUOTA = list(_QUOTAS).index("novelty")
_EXPLORATION_QUOTA = list(_QUOTAS).index("exploration")

_LISTING_AGE = get_feature_row("listing_age")
_UNIQUE_USER_COUNT = get_feature_row("unique_user_count")
_MIN_EXPOSED_USER_COUNT = 0.05  # weighted: one fresh visitor reaches it, and a crawler does not
_HAS_CHAIN_INTERACTION = get_feature_row("has_chain_interaction")

_HASH_MULTIPLIER = 6364136223846793005
_UNIFORM_LEVELS = 1 << 24


class _QuotaCandidates(NamedTuple):
    scores: Floats
    features: Floats
    keys: Keys
    categories: Ints
    is_interacted: Mask


class _CategoryHistory(NamedTuple):
    categories: Ints  # most recently visited first
    latest_events: Ints  # by category
    event_ages: Times


def compute_slot_quotas(
    matrix: FeatureMatrix, signals: AuctionSignals, scores: Floats, *, reserve_novelty: bool
) -> SlotQuotas:
    """Score the candidates for each quota. `scores` has shape (candidate_count,).

    `reserve_novelty` reserves slots for listings that are new to the user.
    """
    context = matrix.context
    candidates = _QuotaCandidates(
        scores,
        matrix.values,
        matrix.columns.keys,
        matrix.columns.categories,
        matrix.history_matches.is_interacted,
    )
    categories = context.aggregates.categories
    event_ages = context.aggregates.event_weights.ages
    history = _CategoryHistory(categories.codes, categories.first_source, event_ages)
    daily_seed = context.request.user ^ int(context.request.now // DAY)
    quota_scores = _compute_quota_scores(
        candidates, signals, history, context.index.mutable.is_unique, daily_seed, reserve_novelty
    )
    return SlotQuotas(quota_scores, _MAX_POSITIONS)


@jit_inline
def _compute_gumbel_noise(key: int, seed: int) -> float:
    """Hash `key` and `seed` to Gumbel noise, which spreads exploration over the new listings."""
    bits = (key ^ seed) * _HASH_MULTIPLIER
    bits = (bits ^ (bits >> 32)) * _HASH_MULTIPLIER
    uniform = (((bits >> 32) & (_UNIFORM_LEVELS - 1)) + 0.5) / _UNIFORM_LEVELS
    return float(-np.log(-np.log(uniform)))


@kernel
def _compute_quota_scores(
    candidates: _QuotaCandidates,
    signals: AuctionSignals,
    history: _CategoryHistory,
    is_unique: Mask,
    seed: int,
    reserve_novelty: bool,
) -> Floats:
    scores, features, keys, categories, is_interacted = candidates
    quota_scores = np.full((len(_MAX_POSITIONS), len(scores)), -np.inf)
    substitute_scores = np.full(len(scores), -np.inf)
    session_categories = [
        category
        for category, event in zip(history.categories, history.latest_events)  # noqa: B905
        if category != UNCATEGORIZED and history.event_ages[event] < SESSION_GAP
    ][:_SESSION_CATEGORY_COUNT]
    for candidate, score in enumerate(scores):
        if signals.is_near_duplicate[candidate]:
            continue
        # A multi-unit listing is still available, so only a unique lot needs a substitute.
        missed_row = signals.substituted_row[candidate]
        if missed_row >= 0 and is_unique[missed_row]:
            similarity = signals.substitute_similarity[candidate]
            substitute_scores[candidate] = similarity + _SUBSTITUTE_SCORE_WEIGHT * score
        if signals.is_post_purchase[candidate]:
            quota_scores[_POST_PURCHASE_QUOTA, candidate] = score
        if len(session_categories) > 1 and not is_interacted[candidate]:
            for rank in range(len(session_categories)):
                if categories[candidate] == session_categories[rank]:
                    quota_scores[_FIRST_CATEGORY_QUOTA + rank, candidate] = score
        if reserve_novelty and not features[_HAS_CHAIN_INTERACTION, candidate]:
            quota_scores[_NOVELTY_QUOTA, candidate] = score
        is_new = features[_LISTING_AGE, candidate] < NEW_LISTING_MAX_AGE
        if is_new and features[_UNIQUE_USER_COUNT, candidate] < _MIN_EXPOSED_USER_COUNT:
            noise = _compute_gumbel_noise(keys[candidate], seed)
            quota_scores[_EXPLORATION_QUOTA, candidate] = score + noise
    for candidate in select_top_indexes(substitute_scores, _MAX_SUBSTITUTES):
        quota_scores[_SUBSTITUTE_QUOTA, candidate] = substitute_scores[candidate]
    return quota_scores
