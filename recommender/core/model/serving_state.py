"""Everything that a recommender reads: a trained model, applied to the current catalog."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from recommender.core.data.dataset import Dataset, Events, EventType, Listings
from recommender.core.data.liveness import has_ended
from recommender.core.data.timeline import (
    find_run_starts,
    group_states,
    is_relisting,
    select_latest_states,
)
from recommender.core.data.trade_outcomes import apply_trade_outcomes
from recommender.core.index.activity import ActivityIndex
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.relist_chains import MAX_RELIST_GAP, RelistChains
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.model.collaborative_model import CollaborativeModel
from recommender.core.model.model import Model
from recommender.core.model.row_mapping import ModelRowMapping
from recommender.core.pricing.expected_prices import ExpectedPrices
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.vectors.dense import DenseSpace, QuantizedVectors
from recommender.core.vectors.semantic import SemanticSpace, TermTokens

_MAX_PENDING_EVENTS = 100_000
# Seconds for which an ended listing without events stays indexed, as a link in a relist chain
_ENDED_LISTING_RETENTION = 3 * MAX_RELIST_GAP


class _InteractionLevel(IntEnum):
    NONE = 0
    ANY_EVENT = 1
    BID = 2


@dataclass
class ServingState:
    """Saved as an artifact, memory-mapped by every web process, and then updated by each."""

    model: Model
    index: ListingIndex
    relist_chains: RelistChains
    activity: ActivityIndex
    row_mapping: ModelRowMapping
    embeddings: dict[str, GrowableArray[QuantizedVectors]] = field(default_factory=dict)  # by space
    term_tokens: TermTokens | None = None  # present if the model has a text encoder
    expected_prices: ExpectedPrices = field(default_factory=ExpectedPrices)

    def __post_init__(self) -> None:
        self._pending_events: Events | None = None  # those that arrived before their listing

    @classmethod
    def build(cls, model: Model, dataset: Dataset, now: float) -> Self:
        """Index the last state of each listing in `dataset`, and count all of its events.

        Listings that have ended by `now` are not searchable.
        """
        listings = select_latest_states(dataset.listings)
        listings = apply_trade_outcomes(listings, dataset.trade_outcomes)
        relisted_keys = _find_relisted_keys(dataset.listings)
        taxonomy = Taxonomy(model.category_similarity, list(dataset.categories))
        # Its listings are often a copy, of hundreds of megabytes.
        dataset = replace(dataset, listings=listings[np.arange(0)])

        levels = _compute_interaction_levels(listings, dataset)
        is_expired = has_ended(listings.live_until, now - _ENDED_LISTING_RETENTION)
        is_kept = ~is_expired | (levels != _InteractionLevel.NONE)
        if not is_kept.all():
            listings = listings[is_kept]
            levels = levels[is_kept]
        index = ListingIndex.build(
            listings, model.vocabulary, taxonomy, now, levels, dataset.title_cache
        )
        del listings

        relist_chains = RelistChains()
        relist_chains.sync_rows(index, np.full(len(index), MISSING))
        relist_chains.latest_entry_by_signature.merge_tail()
        activity = ActivityIndex.build(index, relist_chains, dataset, now)
        activity.recount_trades(index, index.get_rows(relisted_keys), dataset)
        embeddings = {
            name: DenseSpace.build(index, term_vectors).embeddings
            for name, term_vectors in model.spaces.items()
        }
        row_mapping = ModelRowMapping.build(model.collaborative, index, relist_chains)
        term_tokens = TermTokens() if model.text_encoder else None
        state = cls(model, index, relist_chains, activity, row_mapping, embeddings, term_tokens)
        state.expected_prices = ExpectedPrices.build(model.prices, index)
        if semantic := state.semantic:
            semantic.segment_new_terms()
        return state

    @property
    def semantic(self) -> SemanticSpace | None:
        """The listings in the space of the model's text encoder, if it has one."""
        if self.model.text_encoder is None or self.term_tokens is None:
            return None
        return SemanticSpace(self.index, self.model.text_encoder, self.term_tokens)

    def set_collaborative_model(self, collaborative: CollaborativeModel) -> None:
        """Add `collaborative`, which must have been trained on this state, to the model."""
        self.model = replace(self.model, collaborative=collaborative)
        self.row_mapping = ModelRowMapping.build(collaborative, self.index, self.relist_chains)

    def set_completed_model(self, model: Model) -> None:
        """Adopt `model`, a result of `complete_model` for this state. The text encoder stays."""
        self.model = replace(model, text_encoder=self.model.text_encoder)
        self.set_collaborative_model(model.collaborative)

    def get_dense_space(self, name: str) -> DenseSpace:
        """Return the space `name`, which must be a key of `model.spaces`."""
        return DenseSpace(self.index, self.model.spaces[name], self.embeddings[name])

    def upsert_listings(self, listings: Listings) -> None:
        """Apply `listings` that are new, changed or ended. Their keys must be distinct."""
        if not len(listings):
            return
        is_relisted = self._find_relistings(listings)
        has_changed_terms = self.expected_prices.find_changed_terms(self.index, listings)
        previous_rows = self.index.upsert_listings(listings)
        if prices := self.model.prices:
            self.expected_prices.update_rows(prices, self.index, listings, has_changed_terms)
        has_new_rows = len(previous_rows) > 0
        if has_new_rows:
            self.relist_chains.sync_rows(self.index, previous_rows)
        rows = self.index.get_rows(listings.key)
        self.activity.sync_rows(self.index, self.relist_chains, rows, previous_rows)
        self.activity.reset_trades(rows[is_relisted])
        if has_new_rows:
            self.row_mapping.map_new_rows(self.model.collaborative, self.index, self.relist_chains)
            for name in self.embeddings:
                self.get_dense_space(name).embed_new_rows()
            if semantic := self.semantic:
                semantic.segment_new_terms()
            if (pending_events := self._pending_events) is not None:
                self._pending_events = None
                self.record_events(pending_events)

    def _find_relistings(self, listings: Listings) -> Mask:
        """Mark the `listings` whose listed_at is later than the indexed one."""
        rows = self.index.get_rows(listings.key)
        is_known = rows != MISSING
        old_listed_at = np.full(len(rows), -np.inf)
        old_listed_at[is_known] = self.index.mutable.listed_at[rows[is_known]]
        return is_relisting(old_listed_at, listings.listed_at)

    def delete_listings(self, keys: Keys) -> None:
        self.index.delete_listings(keys)

    def record_events(self, events: Events) -> None:
        """Count `events`, in any order. Those on unknown listings are retried after an upsert."""
        if not len(events):
            return
        events = events.select_interactions()
        rows = self.index.get_rows(events.listing)
        self.activity.record_events(events, rows, self.index, self.relist_chains)
        is_pending = (rows == MISSING) & (events.listing != NO_KEY)
        if is_pending.any():
            pending_events = events[is_pending]
            if self._pending_events is not None:
                pending_events = Events.concatenate([self._pending_events, pending_events])
            self._pending_events = pending_events[-_MAX_PENDING_EVENTS:]


def _find_relisted_keys(states: Listings) -> Keys:
    """Return the keys of the listings whose `states` include a relisting."""
    states = group_states(states)
    repeats_key = np.append(False, states.key[1:] == states.key[:-1])[: len(states)]
    return np.unique(states.key[find_run_starts(states) & repeats_key])


def _compute_interaction_levels(listings: Listings, dataset: Dataset) -> Ints:
    """Return the `_InteractionLevel` of each of `listings`."""
    index_by_key = KeyMap.from_arrays(listings.key, np.arange(len(listings)))
    levels = np.zeros(len(listings) + 1, np.int8)  # the extra element absorbs MISSING
    for events in dataset.iter_event_batches():
        indexes = index_by_key.get(events.listing)
        viewed = indexes[events.is_interaction]
        levels[viewed] = np.maximum(levels[viewed], _InteractionLevel.ANY_EVENT.value)
        levels[indexes[events.type == EventType.BID]] = _InteractionLevel.BID
    return levels[:-1]
