"""The per-request state that candidate generators, feature groups and ranking share."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from recommender.core.context.bid_status import SUBSTITUTE_WINDOW, compute_bid_status
from recommender.core.context.category_scan import get_newest_rows
from recommender.core.context.event_weights import ALL_TIME, DAYS, RECENT_EVENTS
from recommender.core.context.photo_search import embed_photos
from recommender.core.context.request_context import RequestContext
from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.search_scope import (
    SearchScope,
    build_category_scope,
    create_category_count_cache,
)
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.preferences.attributes import compute_attribute_affinities
from recommender.core.preferences.position import infer_user_position
from recommender.core.recommenders.hybrid.interests.allocation import InterestSlots, allocate_slots
from recommender.core.recommenders.hybrid.interests.clustering import (
    InterestEvents,
    Interests,
    cluster_events,
)
from recommender.core.recommenders.hybrid.interests.indirect_matches import (
    IndirectMatch,
    find_indirect_matches,
)
from recommender.core.recommenders.hybrid.recent_wins import assess_recent_wins
from recommender.core.recommenders.hybrid.term_profile import build_term_profile
from recommender.core.structures.arrays import DAY, Floats, Ints, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.interleaving import switch_task
from recommender.core.structures.top_k import select_top_indexes

_SCOPE_SIZE = 5000  # allowed listings that a generator scans for one query
_MAX_ROWS_PER_LISTING = 8  # bounds the scan when the filter excludes most rows
_TOP_CATEGORY_COUNT = 8
_RECENT_PHOTO_COUNT = 12
_MAX_MISSED_LOTS = 2
_MAX_WON_LOTS = 20
_WON_LOT_WINDOW = 30 * DAY
_NO_EVENTS: Mask = np.zeros(0, bool)


class HybridContext:
    """One request, with the user's history aggregated. Event indexes count from the newest.

    `disabled_generators` names the optional candidate generators that must not run.
    """

    def __init__(self, request: RequestContext, disabled_generators: Collection[str] = ()) -> None:
        self.request = request
        self.disabled_generators = disabled_generators
        self.state = request.state
        self.index = request.index
        self.allowed = request.allowed  # by row: live, and passes the request's filter
        switch_task()
        self.aggregates = UserAggregates(request)
        event_weights = self.aggregates.event_weights
        switch_task()
        self.event_terms = self.aggregates.get_recent_terms()
        switch_task()
        self.term_profile = build_term_profile(
            self.event_terms, event_weights, self.index.vocabulary.idf
        )
        switch_task()
        self.bid_status = compute_bid_status(request)
        # The user's last event on each lot recently missed, and on each unique lot recently won.
        self.missed_lot_events, self.won_lot_events = _select_recent_lot_events(
            *self.bid_status, request.event_rows, event_weights.ages, self.index.mutable.is_unique
        )
        self.recent_wins = assess_recent_wins(
            self.aggregates, self.won_lot_events, self.term_profile
        )
        switch_task()
        self.attribute_affinities = compute_attribute_affinities(self.aggregates)
        switch_task()
        self.user_position = infer_user_position(self.aggregates)
        self._category_counts = create_category_count_cache(self.index)

    def build_scope(self, categories: Ints, size_multiplier: int = 1) -> SearchScope:
        """Return the allowed listings of `categories`, extended by the most similar categories."""
        ranked_categories = self.index.taxonomy.rank_categories(categories)
        budget = size_multiplier * _SCOPE_SIZE
        max_rows = _MAX_ROWS_PER_LISTING * budget
        return build_category_scope(
            self.index, ranked_categories, self.allowed, budget, max_rows, self._category_counts
        )

    def build_exact_scope(self, categories: list[int]) -> SearchScope:
        """Return the allowed listings of `categories`, and those without a category."""
        codes = np.array([*categories, UNCATEGORIZED])
        budget = len(self.allowed)
        return build_category_scope(
            self.index, codes, self.allowed, budget, category_counts=self._category_counts
        )

    @cached_property
    def interests(self) -> Interests:
        events = InterestEvents(
            rows=self.request.event_rows,
            categories=self.aggregates.event_categories,
            weights=self.aggregates.event_weights,
            is_ignored=self.recent_wins.fulfilled_events if self.recent_wins else _NO_EVENTS,
            terms=self.event_terms,
            term_table=self.term_profile.table,
            term_codes=self.term_profile.codes,
        )
        index = self.index
        return Interests(*cluster_events(events, index.category_postings, index.vocabulary.idf))

    @cached_property
    def interest_slots(self) -> list[InterestSlots]:
        return allocate_slots(self.interests)

    @cached_property
    def indirect_matches(self) -> dict[int, IndirectMatch]:
        """By row: the listings that match an interest by their description or by a synonym."""
        if not self.interest_slots:
            return {}
        return find_indirect_matches(
            self.aggregates, self.interests, self.event_terms, self.term_profile
        )

    @cached_property
    def top_category_scope(self) -> SearchScope:
        """The scope around the categories with the largest share of the user's events."""
        totals = self.aggregates.event_weights.totals
        categories = self.aggregates.categories
        return self.build_scope(_select_top_categories(categories.codes, categories.sums, totals))

    @cached_property
    def recent_photos(self) -> tuple[Floats, Ints]:
        """The photo vectors of the user's latest distinct listings, and the event of each."""
        listings = self.aggregates.listings
        vectors, groups = embed_photos(self.index, listings.codes[:_RECENT_PHOTO_COUNT])
        return vectors, listings.first_source[groups]

    @cached_property
    def top_category_rows(self) -> Ints:
        """The newest rows of `top_category_scope`."""
        return get_newest_rows(self.index, self.top_category_scope, _SCOPE_SIZE)


@kernel
def _select_recent_lot_events(
    outbid: Ints, lost: Ints, won: Ints, event_rows: Ints, ages: Times, is_unique: Mask
) -> tuple[Ints, Ints]:
    missed = np.sort(np.concatenate((outbid, lost)))
    recently_missed = missed[ages[missed] < SUBSTITUTE_WINDOW]
    recently_won = won[is_unique[event_rows[won]] & (ages[won] < _WON_LOT_WINDOW)]
    return recently_missed[:_MAX_MISSED_LOTS], recently_won[:_MAX_WON_LOTS]


@kernel
def _select_top_categories(categories: Ints, sums: Floats, weight_totals: Floats) -> Ints:
    affinities = np.zeros(len(categories))
    for group in range(len(affinities)):
        for column in (RECENT_EVENTS, DAYS, ALL_TIME):
            affinities[group] += sums[group, column] / weight_totals[column]
    return categories[select_top_indexes(affinities, _TOP_CATEGORY_COUNT)]
