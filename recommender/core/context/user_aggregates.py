"""A user's event weights, summed by listing, relist chain, seller, location and category."""

from functools import cached_property

import numpy as np

from recommender.core.context.event_weights import (
    MONTHS,
    RECENT_EVENTS,
    WEEKS,
    compute_event_weights,
)
from recommender.core.context.request_context import RequestContext
from recommender.core.model.ease import compute_ease_scores
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Array, Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import GroupedSums, compute_grouped_sums
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray

_MAX_TEXT_EVENTS = 200  # the most recent events, whose terms are read
_MAX_SEARCHES = 4  # of those events
_MAX_COVISIT_SEEDS = 60
_COVISIT_COLUMNS = np.array([RECENT_EVENTS, MONTHS])
_MIN_NORM = 1e-20


class UserAggregates:
    """Groups are ordered by their newest event, and have the columns of `EventWeights.matrix`."""

    def __init__(self, context: RequestContext) -> None:
        self.context = context
        self.state = context.state
        self.index = context.index
        self.event_weights = compute_event_weights(context.history, context.scoring_time)
        self.event_categories = context.get_event_categories()
        self.rows, self.listings, self.chains, self.sellers, self.locations, self.categories = (
            _aggregate_events(
                context.event_rows,
                self.event_categories,
                self.event_weights.matrix,
                self.state.relist_chains.first_row,
                self.index.content.seller,
                self.index.content.location,
            )
        )

    def get_recent_terms(self) -> RaggedArray:
        """Return the term codes of the title or query of each recent event."""
        return self.context.get_event_terms(slice(_MAX_TEXT_EVENTS), _MAX_SEARCHES)

    @cached_property
    def model_item_indices(self) -> Ints:
        """The collaborative model's item index for each of `chains`, or MISSING."""
        return self.state.row_mapping.item_index_by_chain.values[self.chains.codes]

    @cached_property
    def ease_scores(self) -> Floats:
        """The EASE score by item index, for the most popular items only."""
        weights = self.state.model.collaborative.ease_weights
        counts = self.chains.sums[:, MONTHS].copy()
        return compute_ease_scores(weights.values, weights.scale, self.model_item_indices, counts)

    @cached_property
    def covisit_scores(self) -> GroupedSums:
        """Co-visitation scores by item index, in two columns: RECENT_EVENTS and MONTHS."""
        seeds = self.chains.select_top_groups(WEEKS, _MAX_COVISIT_SEEDS)
        seed_weights = np.sqrt(self.chains.sums.take(seeds, axis=0).take(_COVISIT_COLUMNS, axis=1))
        self._covisit_seed_events = self.chains.first_source[seeds]
        return propagate_covisits(self.state, self.model_item_indices[seeds], seed_weights)

    def get_covisit_seed_event(self, group: int) -> int:
        """Return the event whose listing first led to `group` of `covisit_scores`."""
        neighbor_count = self.state.model.collaborative.covisits.codes.shape[1]
        seed = self.covisit_scores.first_source[group] // neighbor_count
        return int(self._covisit_seed_events[seed])

    @cached_property
    def user_factors(self) -> Floats:
        """Unit vectors of shape (2, dimensions), weighted by RECENT_EVENTS and by MONTHS."""
        listing_factors = self.state.row_mapping.listing_factors
        if listing_factors is None:
            return np.zeros((2, 0), np.float32)
        vectors = listing_factors.values
        return _sum_user_factors(
            self.listings.codes, self.listings.sums, vectors.values, vectors.scale
        )


def propagate_covisits(state: ServingState, item_indices: Ints, weights: Floats) -> GroupedSums:
    """Spread `weights`, of shape (len(item_indices), columns), to each item's co-visited items."""
    covisits = state.model.collaborative.covisits
    return GroupedSums(*_sum_neighbors(covisits.codes, covisits.weights, item_indices, weights))


@kernel
def _sum_neighbors(
    neighbors: Ints, neighbor_weights: Floats, item_indices: Ints, weights: Floats
) -> tuple[Ints, Ints, Floats, Ints, Ints]:
    """Return the fields of GroupedSums. Its sources count the neighbors of each item in turn."""
    neighbor_count = neighbors.shape[1]
    codes = np.empty(len(item_indices) * neighbor_count, np.int64)
    scores = np.empty((len(codes), weights.shape[1]), np.float32)
    for seed, item_index in enumerate(item_indices):
        table_row = min(item_index, len(neighbors) - 1)  # the last row is padding
        for rank in range(neighbor_count):
            source = seed * neighbor_count + rank
            codes[source] = neighbors[table_row, rank]
            for column in range(weights.shape[1]):
                scores[source, column] = neighbor_weights[table_row, rank] * weights[seed, column]
    sums = compute_grouped_sums(codes, np.arange(len(codes)), scores)
    return sums.table, sums.codes, sums.sums, sums.first_source, sums.last_source


@kernel
def _aggregate_events(
    event_rows: Ints,
    event_categories: Ints,
    weights: Floats,
    chain_by_row: Ints,
    seller_by_row: Ints,
    location_by_row: Ints,
) -> tuple[Ints, GroupedSums, GroupedSums, GroupedSums, GroupedSums, GroupedSums]:
    """Return `event_rows` without MISSING, and then the five groupings of `weights`."""
    codes = np.full((3, len(event_rows)), MISSING)
    chains = codes[0]
    sellers = codes[1]
    locations = codes[2]
    known_rows = np.empty(len(event_rows), np.int64)
    known_count = 0
    for event, row in enumerate(event_rows):
        if row != MISSING:
            chains[event] = chain_by_row[row]
            sellers[event] = seller_by_row[row]
            locations[event] = location_by_row[row]
            known_rows[known_count] = row
            known_count += 1
    events = np.arange(len(event_rows))
    return (
        known_rows[:known_count],
        compute_grouped_sums(event_rows, events, weights),
        compute_grouped_sums(chains, events, weights),
        compute_grouped_sums(sellers, events, weights),
        compute_grouped_sums(locations, events, weights),
        compute_grouped_sums(event_categories, events, weights),
    )


@kernel
def _sum_user_factors(rows: Ints, sums: Floats, values: Array, scales: Floats) -> Floats:
    """Sum the quantized factors of `rows`, weighted by the root of `sums`, and normalize."""
    factors = np.zeros((2, values.shape[1]), np.float32)
    for vector, column in enumerate((RECENT_EVENTS, MONTHS)):
        for group, row in enumerate(rows):
            weight = np.sqrt(sums[group, column]) * scales[row]
            for dimension in range(values.shape[1]):
                factors[vector, dimension] += weight * np.float32(values[row, dimension])
        factors[vector] /= max(np.sqrt((factors[vector] ** 2).sum()), np.float32(_MIN_NORM))
    return factors
