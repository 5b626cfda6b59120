"""The roots that clusters specialize: frequent queries, and frequent title phrases and terms."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

import numpy as np

from recommender.core.alternatives.analysis.features import extract_features, select_terms
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.data.dataset import Events
from recommender.core.index.facets import format_attribute_facet
from recommender.core.query.analyzer import tokenize_query
from recommender.core.structures.hashing import combine_hashes, hash_id
from recommender.core.structures.progress import track_progress
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.training.clusters.feature_index import FeatureIndex

_MAX_SEARCHES = 3_000_000  # the newest
_MAX_QUERIES = 200_000  # those with the most users
_MAX_QUERY_TERMS = 8
# A term in more than 1 in 10 titles is too generic to be a root, unless the site is small.
_GENERIC_TERM_DIVISOR = 10
_MIN_GENERIC_TERM_COUNT = 100


@dataclass
class ClusterRoot:
    text: str
    features: list[int]  # codes in the FeatureIndex
    user_count: int = 0  # users who searched for it
    filter_user_counts: Counter[int] = field(default_factory=Counter)  # by filtered feature code


def find_query_roots(
    events: Events, lexicon: Lexicon, index: FeatureIndex, fillers: Container[str]
) -> list[ClusterRoot]:
    """Return a root for each set of query terms in `events`, by descending `user_count`.

    A user counts once for each distinct query string.
    """
    searches = events[np.flatnonzero(events.query != "")[-_MAX_SEARCHES:]]
    encoded_queries, queries = encode_term_lists((query,) for query in searches.query)
    query_codes = encoded_queries.codes
    first_searches = np.unique(combine_hashes(searches.user, query_codes), return_index=True)[1]
    user_counts = np.bincount(query_codes[first_searches], minlength=len(queries))

    root_by_terms: dict[frozenset[int], ClusterRoot] = {}
    root_by_query: dict[int, ClusterRoot] = {}
    top_queries = np.argsort(-user_counts, kind="stable")[:_MAX_QUERIES].tolist()
    for query_code in track_progress(top_queries, "queries"):
        words = [word for word in tokenize_query(queries[query_code]) if word not in fillers]
        terms = select_terms(extract_features(lexicon, _correct_words(lexicon, words)))
        codes = index.code_by_key.get(np.array([term.key for term in terms], np.int64)).tolist()
        if 0 < len(codes) <= _MAX_QUERY_TERMS and min(codes) >= 0:
            text = " ".join(index.labels[code] for code in codes)
            root = root_by_terms.setdefault(frozenset(codes), ClusterRoot(text, codes))
            root.user_count += int(user_counts[query_code])
            root_by_query[query_code] = root

    search_rows = zip(query_codes.tolist(), searches.user.tolist(), searches.filters, strict=True)
    user_filters = {(code, user, pair) for code, user, pairs in search_rows for pair in pairs}
    filter_user_counts = Counter((code, pair) for code, _, pair in user_filters)
    for (query_code, pair), user_count in filter_user_counts.items():
        feature = index.code_by_key.get_one(hash_id(format_attribute_facet(*pair)))
        if query_code in root_by_query and feature >= 0:
            root_by_query[query_code].filter_user_counts[feature] += user_count
    return sorted(root_by_terms.values(), key=lambda root: -root.user_count)


def _correct_words(lexicon: Lexicon, words: list[str]) -> list[str]:
    """Correct each of `words` that no title has, unless it is a common word."""
    correct_word = lexicon.spell_checker.correct_query_word
    return [
        word if lexicon.get_term(word).is_known else correct_word(word, [lexicon.language])
        for word in words
    ]


def iter_title_roots(index: FeatureIndex, min_support: int) -> Iterator[ClusterRoot]:
    """Yield the terms and phrases of at least `min_support` titles, most frequent first."""
    counts = index.postings.row_lengths.copy()
    counts[index.term_count : index.first_phrase_code] = 0
    term_counts = counts[: index.term_count]
    max_count = max(_MIN_GENERIC_TERM_COUNT, index.row_features.row_count // _GENERIC_TERM_DIVISOR)
    term_counts[term_counts > max_count] = 0
    root_count = np.count_nonzero(counts >= min_support)
    for feature in np.argsort(-counts, kind="stable")[:root_count].tolist():
        yield ClusterRoot(index.labels[feature].strip('"'), index.expand_phrase(feature))
