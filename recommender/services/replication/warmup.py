"""Runs every serving code path once, as a smoke test of an index and to load the kernels.

Loading or compiling a kernel would otherwise delay a request by seconds.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from recommender.core.alternatives.photo_matches import PhotoMatches
from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.audience.ranking import AudienceIndex, rank_users
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data import names
from recommender.core.data.dataset import Dataset, Events, EventType
from recommender.core.data.embedding_sketch import compute_sketch
from recommender.core.data.feedback import Dismissals
from recommender.core.data.sessions import find_session_starts
from recommender.core.index.coordinates import Circle
from recommender.core.index.filters import ItemFilter
from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.artifacts import ArtifactError
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.postprocessing.hit_reranking import rerank_hits
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.query.analyzer import analyze_query
from recommender.core.query.cooccurrence import count_cooccurrences
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.related.engine import RelatedRequest, rank_related
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest
from recommender.core.search.suggestions import complete_from_titles
from recommender.core.structures.arrays import Keys, to_object_array
from recommender.core.structures.hashing import NO_KEY
from recommender.core.text.languages import COMPOUNDING_LANGUAGES
from recommender.core.text.word_lists import load_word_list
from recommender.files.encoding.event_records import StringInterner
from recommender.files.encoding.listing_columns import ENGINE_FIELDS, build_listings
from recommender.models import PublishedIndex
from recommender.services.registry import artifact_store
from recommender.services.registry.artifact_types import IndexArtifact
from recommender.services.registry.compaction import get_served_ids
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.replication.precompilation import mark_kernels_compiled
from recommender.services.replication.replica import Replica

_RESTRICTIVE_FILTER = ItemFilter(
    max_price=0.0, within=Circle(0.0, 0.0, 1.0), exclude_sellers=("-",)
)
_MISSPELLED_QUERY = "qwzxkv"
_USER_KEY = 1
_QUERY_TERM_COUNT = 2
_HISTORY_LISTING_COUNT = 3
_PREFERENCE_LISTING_COUNT = 30
_PREFERRED_COUNT = 6


def warm_up_index(artifact: IndexArtifact) -> None:
    """Run index updates, search, alternatives and every trained recommender on `artifact`."""
    now = time.time()
    _warm_up_updates(now)
    _warm_up_matching(artifact, now)
    _warm_up_recommenders(artifact, now)
    _warm_up_preferences(now)
    mark_kernels_compiled()


def warm_up_without_database() -> None:
    """Run `warm_up_index`'s steps backwards on a sample, so that two processes share the work."""
    now = time.time()
    _warm_up_preferences(now)
    artifact, _ = _build_sample_index(now)
    _warm_up_recommenders(artifact, now)
    _warm_up_matching(artifact, now)


def warm_up_published_index() -> None:
    """Warm up the published index, or a fallback index if none is readable."""
    artifact = None
    _, index_id = get_served_ids()
    if published_index := PublishedIndex.objects.filter(pk=index_id).first():
        with suppress(ArtifactError, StoreUnavailableError):
            artifact = artifact_store.fetch_artifact(IndexArtifact, published_index.artifact)
    warm_up_index(artifact or Replica.build_fallback().artifact)


def _build_sample_request(index: ListingIndex, now: float) -> tuple[str, RankingRequest]:
    """Return a query of the index's terms, and the request of a user who searched for it."""
    term_codes = np.arange(min(_QUERY_TERM_COUNT, len(index.vocabulary)))
    query = " ".join(index.vocabulary.terms.get_strings(term_codes))
    history = _build_history(index.content.key[-_HISTORY_LISTING_COUNT:], query, now - 1)
    return query, RankingRequest(_USER_KEY, history, now)


def _warm_up_recommenders(artifact: IndexArtifact, now: float) -> None:
    engine = artifact.engine
    query, request = _build_sample_request(artifact.state.index, now)
    for name in filter(engine.is_trained, RECOMMENDERS):
        engine.recommend(name, request)
    engine.recommend("hybrid", replace(request, filter=_RESTRICTIVE_FILTER))
    context = RequestContext(artifact.state, engine.parameters, request)
    ShelfBuilder(context, size=1).build_most_popular()
    rerank_hits(context, artifact.state.index.content.key[-_HISTORY_LISTING_COUNT:], query)
    find_session_starts(request.history.time, request.history.session)  # for the admin's inspector


def _warm_up_matching(artifact: IndexArtifact, now: float) -> None:
    """Run search, alternatives and related listings."""
    index = artifact.state.index
    query, request = _build_sample_request(index, now)
    _warm_up_query_analysis(index)
    _warm_up_search(artifact.state, query, request.history, now)
    if len(index):
        alternatives_request = AlternativesRequest(seed=len(index) - 1, now=now, query=query)
        for name in names.ALTERNATIVES:
            artifact.alternatives.recommend(name, alternatives_request)
        for kind in names.RelatedKind:
            rank_related(artifact.state, RelatedRequest(len(index) - 1, kind, now))
    if semantic := artifact.state.semantic:
        semantic.find_nearest_terms(query, count=1, min_cosine=0.5)


def _warm_up_search(state: ServingState, query: str, history: Events, now: float) -> None:
    search_listings(state, SearchRequest(query, now, facet_names=("location",), history=history))
    for prefix in (query, _MISSPELLED_QUERY):
        complete_from_titles(state.index, prefix, state.index.get_live_mask(now), 1)


def _warm_up_query_analysis(index: ListingIndex) -> None:
    """Load the word lists, and the kernels that only a misspelled or a joined word needs."""
    for language in COMPOUNDING_LANGUAGES:
        load_word_list(language)
    analyze_query(index, _MISSPELLED_QUERY)
    count_cooccurrences(index, (0, 1))


def _warm_up_updates(now: float) -> None:
    """Run the kernels that apply changes, compare photos and search, on a temporary index."""
    columns = {name: [None, None] for name in ENGINE_FIELDS}
    texts = dict.fromkeys(("title", "seller_id"), ("lot", "lot")) | {"item_id": ("a", "b")}
    sketches = {"embedding": [compute_sketch(np.ones(2))] * 2}
    listings = build_listings({**columns, **texts, **sketches}, StringInterner())
    events = _build_history(listings.key, "", now - 1)
    state = ServingState.build(Model(), Dataset([], listings, events), now)
    rank_users(state, AudienceIndex.build(state), 0, now, lambda *_: events[1:])
    index = state.index
    PhotoMatches.find(index, seed=0, category_code=0, allowed=index.get_live_mask(now), count=1)
    _warm_up_search(state, "lot", events, now)


def _warm_up_preferences(now: float) -> None:
    """Run `hybrid` for a user with a preferred attribute, a position, a win and a dismissal."""
    artifact, history = _build_sample_index(now)
    dismissals = Dismissals(
        np.setdiff1d(artifact.state.index.content.key, history.listing)[:1], np.full(1, now)
    )
    request = RankingRequest(_USER_KEY, history, now, dismissals=dismissals)
    artifact.engine.recommend("hybrid", request)


def _build_sample_index(now: float) -> tuple[IndexArtifact, Events]:
    """Return a small index, and a history of listings that share a condition and a position."""
    is_preferred = [index < _PREFERRED_COUNT for index in range(_PREFERENCE_LISTING_COUNT)]
    columns: dict[str, list[Any]] = {name: [None] * len(is_preferred) for name in ENGINE_FIELDS}
    columns |= {
        "item_id": list(map(str, range(len(is_preferred)))),
        "title": ["lot"] * len(is_preferred),
        "quantity": [1] * len(is_preferred),
        "condition": list(map(str, is_preferred)),
        "latitude": [50.0 * preferred for preferred in is_preferred],
        "longitude": [1.0] * len(is_preferred),
    }
    listings = build_listings(columns, StringInterner())
    events = _build_history(listings.key[:_PREFERRED_COUNT], "", now - 1)
    state = ServingState.build(Model(), Dataset([], listings, events), now)
    return IndexArtifact(state, Clusters()), events


def _build_history(listing_keys: Keys, query: str, timestamp: float) -> Events:
    """Return a search and a purchase of each listing, which activate every candidate generator."""
    count = 1 + len(listing_keys)
    return Events(
        user=np.full(count, _USER_KEY, np.int64),
        time=np.full(count, timestamp),
        type=np.array([EventType.SEARCH, *[EventType.PURCHASE] * len(listing_keys)], np.int8),
        session=np.full(count, NO_KEY),
        listing=np.append(NO_KEY, listing_keys),
        category=np.full(count, NO_KEY),
        amount=np.full(count, np.nan),
        query=to_object_array([query, *[""] * len(listing_keys)]),
        filters=to_object_array([()] * count),
    )
