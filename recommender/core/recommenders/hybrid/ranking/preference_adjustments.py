"""Adjusts scores for attributes, distance, dismissals and recent wins, under any ranker."""

import numpy as np

from recommender.core.context.event_weights import BID
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.preferences.attributes import compute_attribute_scores, get_facet_columns
from recommender.core.preferences.position import compute_distance_scores
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.ranking.auction_signals import AuctionSignals
from recommender.core.recommenders.hybrid.recent_wins import (
    MIN_FULFILLMENT,
    compute_kind_similarity,
)
from recommender.core.recommenders.hybrid.term_profile import (
    compute_title_cosines,
    sum_term_weights,
)
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray, take_ragged_rows

# In log-odds:
_MAX_PREFERENCE_BONUS = 1.5
_MAX_PREFERENCE_PENALTY = 2.5
_DISMISSAL_PENALTY = 4.0  # for the same title as a listing that was just dismissed
_DISMISSED_CATEGORY_PENALTY = 0.25  # for each dismissal in the category
_MAX_DISMISSAL_PENALTY = 5.0
_WON_KIND_PENALTY = 5.0
_COMPARED_LISTING_PENALTY = 8.0  # instead, if opened before the win: rankers favor revisits
_COMPLEMENT_BONUS = 2.0

_PREFERENCE_WEIGHT = 0.8  # the ranker already sees the attribute values that titles name
_MAX_DISMISSALS = 16
_DISMISSAL_HALF_LIFE = 30 * DAY
_COMPLEMENT_HALF_LIFE = 4 * DAY  # on top of the decay of the fulfillment

type _TitleColumns = tuple[Ints, Ints, Floats]  # the index's title offsets and codes, and IDF


def apply_preference_adjustments(
    scores: Floats, matrix: FeatureMatrix, signals: AuctionSignals
) -> Mask | None:
    """Add the adjustments to `scores`, and return which candidates must get no reserved slot.

    A candidate of the same kind as a won lot is also cleared from `signals.is_post_purchase`.
    """
    context = matrix.context
    request = context.request
    index = context.index
    rows = matrix.rows
    matches = matrix.history_matches
    if (affinities := context.attribute_affinities) is not None:
        attribute_scores = compute_attribute_scores(
            (*affinities,),
            get_facet_columns(index),
            rows,
            matches.most_similar_events,
            request.event_rows,
        )
        _add_preference_scores(scores, attribute_scores, matches.is_interacted)
    if (position := context.user_position) is not None:
        points = index.coordinates.points.values
        distance_scores = compute_distance_scores((*position,), points, rows)
        _add_preference_scores(scores, distance_scores, matches.is_interacted)

    dismissals = request.dismissals
    wins = context.recent_wins
    if wins is None and not len(dismissals.keys):
        return None
    titles = (*index.title_terms.row_terms, index.vocabulary.idf)
    candidates = (*matrix.columns.titles, matrix.columns.inverse_title_norms)
    is_suppressed = np.zeros(len(rows), bool)
    if len(dismissals.keys):
        _penalize_dismissed_kinds(
            (scores, is_suppressed),
            index.get_rows(dismissals.keys[:_MAX_DISMISSALS]),
            request.scoring_time - dismissals.times[:_MAX_DISMISSALS],
            titles,
            candidates,
            (index.content.category, matrix.columns.categories),
            matches.is_interacted,
        )
    if wins is not None:
        listings = context.aggregates.listings
        _adjust_for_wins(
            (scores, is_suppressed, signals.is_post_purchase),
            (wins.events, wins.fulfillments),
            (request.event_rows, context.aggregates.event_weights.ages),
            titles,
            candidates,
            (index.content.category, matrix.columns.categories, index.taxonomy.product_type_keys),
            (matches.listing_groups, listings.sums, listings.first_source),
        )
    return is_suppressed


@kernel
def _add_preference_scores(scores: Floats, preference_scores: Floats, is_interacted: Mask) -> None:
    """A listing that the user has interacted with is their own choice, and is not adjusted."""
    for candidate, preference_score in enumerate(preference_scores):
        if not is_interacted[candidate]:
            score = _PREFERENCE_WEIGHT * preference_score
            scores[candidate] += min(max(score, -_MAX_PREFERENCE_PENALTY), _MAX_PREFERENCE_BONUS)


@jit_helper
def _compare_titles(
    rows: Ints, titles: _TitleColumns, candidates: tuple[Ints, Ints, Floats]
) -> Floats:
    """Return cosines of shape (candidate_count, len(rows)). A MISSING row gives 0."""
    offsets, codes, idf = titles
    candidate_offsets, candidate_codes, inverse_norms = candidates
    identity = np.eye(len(rows), dtype=np.float32)
    terms = sum_term_weights(take_ragged_rows(RaggedArray(offsets, codes), rows), identity, idf)
    candidate_titles = RaggedArray(candidate_offsets, candidate_codes)
    return compute_title_cosines(terms, candidate_titles, inverse_norms, idf)


@kernel
def _penalize_dismissed_kinds(
    outputs: tuple[Floats, Mask],
    dismissed_rows: Ints,
    ages: Times,
    titles: _TitleColumns,
    candidates: tuple[Ints, Ints, Floats],
    category_columns: tuple[Ints, Ints],
    is_interacted: Mask,
) -> None:
    scores, is_suppressed = outputs
    category_by_row, categories = category_columns
    cosines = _compare_titles(dismissed_rows, titles, candidates)
    penalties = np.zeros(len(scores))
    for dismissal, row in enumerate(dismissed_rows):
        decay = np.exp2(-max(ages[dismissal], 0.0) / _DISMISSAL_HALF_LIFE)
        for candidate in range(len(scores) if row != MISSING else 0):
            penalty = _DISMISSAL_PENALTY * cosines[candidate, dismissal] ** 2
            if categories[candidate] == category_by_row[row] != UNCATEGORIZED:
                penalty += _DISMISSED_CATEGORY_PENALTY
            penalties[candidate] += decay * penalty
    for candidate, penalty in enumerate(penalties):
        if not is_interacted[candidate]:
            scores[candidate] -= min(penalty, _MAX_DISMISSAL_PENALTY)
            is_suppressed[candidate] |= penalty >= _DISMISSAL_PENALTY / 2


@kernel
def _adjust_for_wins(
    outputs: tuple[Floats, Mask, Mask],
    wins: tuple[Ints, Floats],
    event_columns: tuple[Ints, Times],
    titles: _TitleColumns,
    candidates: tuple[Ints, Ints, Floats],
    category_columns: tuple[Ints, Ints, Keys],
    candidate_history: tuple[Ints, Floats, Ints],
) -> None:
    """Demote the kinds of listing that were won, and promote the complements of the latest."""
    scores, is_suppressed, is_complement = outputs
    won_events, fulfillments = wins
    event_rows, ages = event_columns
    category_by_row, categories, product_type_keys = category_columns
    listing_groups, listing_sums, latest_events = candidate_history
    won_rows = gather_values(event_rows, won_events)
    cosines = _compare_titles(won_rows, titles, candidates)
    complement_bonus = _COMPLEMENT_BONUS * np.exp2(-ages[won_events[0]] / _COMPLEMENT_HALF_LIFE)
    complement_bonus *= fulfillments[0]
    for candidate, group in enumerate(listing_groups):
        if listing_sums[group, BID]:  # the user's own bid stays relevant until the lot ends
            continue
        category = categories[candidate]
        redundancy = 0.0
        for win, won_row in enumerate(won_rows):
            cosine = cosines[candidate, win]
            won_category = category_by_row[won_row]
            similarity = compute_kind_similarity(category, won_category, cosine, product_type_keys)
            if is_complement[candidate] and not win:
                # In the won lot's own category, one shared term is likely to be its noun.
                has_categories = UNCATEGORIZED not in (category, won_category)
                is_same_kind = similarity * cosine > 0 if has_categories else similarity == 1
                is_complement[candidate] = not is_same_kind
                similarity *= is_same_kind
            is_visited_since = 0 <= latest_events[group] < won_events[win]
            if not is_visited_since:
                redundancy = max(redundancy, similarity * fulfillments[win])
        penalty = _WON_KIND_PENALTY if group < 0 else _COMPARED_LISTING_PENALTY
        scores[candidate] -= penalty * redundancy
        if redundancy >= MIN_FULFILLMENT:
            is_suppressed[candidate] = True
            is_complement[candidate] = False
        scores[candidate] += complement_bonus * is_complement[candidate]
