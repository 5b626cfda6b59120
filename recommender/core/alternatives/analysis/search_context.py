"""Context boosting factors: the features that a user's searches share with the seed."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import Feature, FeatureKind, select_terms
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.alternatives.analysis.query_parsing import extract_query_features
from recommender.core.data.dataset import Events, Pairs
from recommender.core.index.facets import format_attribute_facet
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Floats
from recommender.core.structures.hashing import NO_KEY
from recommender.core.text.tokenizer import tokenize_text

# The share of a query's IDF sum that the seed must match, so that "for" alone relates nothing.
_MIN_IDF_SHARE = 0.34


class Search(NamedTuple):
    query: str
    weight: float = 1.0
    filters: Pairs = ()
    category_key: int = NO_KEY


class SearchContext(NamedTuple):
    """Every index here is into the seed's features."""

    boosts: Floats  # by seed feature; 0 unless it is a boosting factor
    searches: list[Search]  # those related to the seed, newest first
    query_word_keys: frozenset[int]  # the hashes of their unstemmed words
    adjacent_terms: list[tuple[int, int]]  # index pairs of the bigrams of the newest search
    factor_indexes: list[int]  # of the boosting factors, in the order of the searches' words


def get_recent_searches(
    history: Events, now: float, *, max_count: int, max_age: float, half_life: float
) -> list[Search]:
    """Return up to `max_count` searches of `history` with distinct queries, newest first.

    Each is weighted by its age. `max_age` and `half_life` are in seconds.
    """
    start = history.time.searchsorted(now - max_age)
    stop = history.time.searchsorted(now, "right")
    search_indexes = start + history.query[start:stop].nonzero()[0]
    search_by_query: dict[str, Search] = {}
    for event in reversed(search_indexes.tolist()):
        if len(search_by_query) == max_count:
            break
        query = history.query[event]
        weight = 0.5 ** ((now - float(history.time[event])) / half_life)
        search = Search(query, weight, history.filters[event], int(history.category[event]))
        search_by_query.setdefault(query, search)
    return list(search_by_query.values())


def build_search_context(
    index: ListingIndex, lexicon: Lexicon, seed_features: list[Feature], searches: list[Search]
) -> SearchContext:
    """Match `searches`, newest first, against `seed_features`.

    Each search that is related to the seed halves the weight of the older ones.
    """
    boosts = np.zeros(len(seed_features))
    related_searches: list[Search] = []
    query_word_keys: set[int] = set()
    adjacent_terms: list[tuple[int, int]] = []
    factor_indexes: list[int] = []
    for search in searches:
        query_features = extract_query_features(index, lexicon, search.query, seed_features)
        shared = _find_shared_features(index, lexicon, seed_features, query_features, search)
        if not shared:
            continue
        if not related_searches:
            adjacent_terms = _find_adjacent_terms(seed_features, shared, query_features)
        weight = search.weight * 0.5 ** len(related_searches)
        boosts[shared] = np.maximum(boosts[shared], weight)
        factor_indexes += sorted(
            shared, key=lambda i: _find_query_position(lexicon, seed_features[i], query_features)
        )
        related_searches.append(search._replace(weight=weight))
        query_word_keys.update(key for feature in query_features for key in feature.exact_keys)
    return SearchContext(
        boosts,
        related_searches,
        frozenset(query_word_keys),
        adjacent_terms,
        list(dict.fromkeys(factor_indexes)),
    )


def _find_adjacent_terms(
    seed_features: list[Feature], shared_indexes: list[int], query_features: list[Feature]
) -> list[tuple[int, int]]:
    """Return the query's bigrams whose terms are both shared, as indexes into `seed_features`."""
    index_by_key = {seed_features[index].key: index for index in shared_indexes}
    term_indexes = [index_by_key.get(term.key, -1) for term in select_terms(query_features)]
    return [pair for pair in pairwise(term_indexes) if min(pair) >= 0]


def _find_query_position(
    lexicon: Lexicon, seed_feature: Feature, query_features: list[Feature]
) -> int:
    """Return the index of `seed_feature` in `query_features`. A filter sorts after the words."""
    if seed_feature.kind == FeatureKind.ATTRIBUTE:
        stems = _get_value_stems(lexicon, seed_feature)
    else:
        stems = {seed_feature.stem}
    for position, feature in enumerate(query_features):
        if feature.stem in stems or any(k in seed_feature.exact_keys for k in feature.exact_keys):
            return position
    return len(query_features)


def _get_value_stems(lexicon: Lexicon, attribute: Feature) -> set[str]:
    value = attribute.label.partition("=")[2]
    return {lexicon.get_term(word).stem for word in tokenize_text(value)}


def _find_shared_features(
    index: ListingIndex,
    lexicon: Lexicon,
    seed_features: list[Feature],
    query_features: list[Feature],
    search: Search,
) -> list[int]:
    """Return the indexes of the `seed_features` that `search` has, or [] if it is unrelated."""
    query_keys = {feature.key for feature in query_features}
    query_word_keys = {key for feature in query_features for key in feature.exact_keys}
    shared = [
        feature_index
        for feature_index, feature in enumerate(seed_features)
        if feature.key in query_keys or not query_word_keys.isdisjoint(feature.exact_keys)
    ]
    shared_keys = {seed_features[i].key for i in shared}
    shared_keys.update(key for i in shared for key in seed_features[i].exact_keys)
    query_terms = select_terms(query_features)
    unmatched_stems = {
        term.stem for term in query_terms if shared_keys.isdisjoint((term.key, *term.exact_keys))
    }

    filter_facets = {format_attribute_facet(*pair) for pair in search.filters}
    for feature_index, feature in enumerate(seed_features):
        if feature.kind == FeatureKind.CATEGORY and feature.form_keys[0] == search.category_key:
            shared.append(feature_index)
        elif feature.kind == FeatureKind.ATTRIBUTE and (unmatched_stems or filter_facets):
            value_stems = _get_value_stems(lexicon, feature)
            if feature.label in filter_facets or (value_stems and value_stems <= unmatched_stems):
                shared.append(feature_index)
                unmatched_stems -= value_stems
    if not unmatched_stems:
        return shared if query_terms else []

    word_keys = np.array([term.exact_keys[0] for term in query_terms])
    codes = index.title_terms.encoder.codes.get(word_keys)
    idf = index.vocabulary.idf[np.minimum(codes, len(index.vocabulary))]
    is_matched = [term.stem not in unmatched_stems for term in query_terms]
    return shared if idf[is_matched].sum() >= _MIN_IDF_SHARE * idf.sum() else []
