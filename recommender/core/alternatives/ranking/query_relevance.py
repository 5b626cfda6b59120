"""Relevance of a title to the user's search: which words it has, and in which positions.

The head of a text is its last term before any preposition. It usually names the item:
"chair" in "lounge chair with cushion", and "cushion" in "lounge chair cushion".
"""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import Feature, FeatureKind
from recommender.core.alternatives.analysis.seed import Seed
from recommender.core.alternatives.ranking.similarity import NO_POSITION, Comparison
from recommender.core.alternatives.retrieval.query_plan import QueryPlan
from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import tokenize_query
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import MISSING
from recommender.core.text.languages import PREPOSITIONS

# Weights, where having every boosting factor counts 1.
_FACTOR_COUNT_WEIGHT = 0.2  # of the share of the boosting factors by count, in any form
_VERBATIM_WEIGHT = 0.4  # of the share of the query's words that the title has as typed
_TITLE_SHARE_WEIGHT = 0.12  # of the share of the title's terms that are boosting factors
_ADJACENCY_WEIGHT = 0.09  # of the share of the query's bigrams that the title has
_BEFORE_PREPOSITION_WEIGHT = 0.07  # of the share of the boosting factors up to the title's head
_SEED_TERM_HEAD_WEIGHT = 0.03  # if the title's head is a term of the seed
_QUERY_HEAD_WEIGHT = 0.02  # if it is the query's head
_SEED_HEAD_WEIGHT = 0.015  # if it is the seed's head


class EncodedSearch(NamedTuple):
    """The newest related search. Codes are of `index.title_terms`."""

    word_codes: Ints  # of its words, in order; MISSING if no title has it
    is_filler: Mask  # parallel to `word_codes`
    adjacent_terms: Ints  # (bigrams, 2): feature indexes
    query_head: int  # a feature index, or MISSING
    seed_head: int  # likewise
    preposition_codes: Ints


def encode_search(index: ListingIndex, seed: Seed, plan: QueryPlan) -> EncodedSearch:
    """`plan.context.searches` must not be empty."""
    words = tokenize_query(plan.context.searches[0].query)
    fillers = index.filler_words
    return EncodedSearch(
        word_codes=index.title_terms.get_codes(words),
        is_filler=np.array([word in fillers for word in words], bool),
        adjacent_terms=np.array(plan.context.adjacent_terms, np.int64).reshape(-1, 2),
        query_head=_find_head(words, plan.features),
        seed_head=_find_head(seed.words, plan.features),
        preposition_codes=index.term_cache.get_current(
            ("preposition codes", ""), lambda: index.title_terms.get_codes(sorted(PREPOSITIONS))
        ),
    )


def _find_head(words: list[str], features: list[Feature]) -> int:
    """Return the index of the term among `features` that is the head of `words`, or MISSING."""
    stop = next((i for i, word in enumerate(words) if i and word in PREPOSITIONS), len(words))
    key = hash_id(words[stop - 1]) if stop else None
    for feature_index, feature in enumerate(features):
        if feature.kind == FeatureKind.TERM and key in feature.form_keys:
            return feature_index
    return MISSING


@kernel
def compute_query_relevance(
    comparison: Comparison, boost_shares: Floats, search: EncodedSearch
) -> Floats:
    """Return each row's relevance to `search`: mainly its matched sum of `boost_shares`."""
    offsets, codes = comparison.title_offsets, comparison.title_codes
    relevance = np.zeros(len(comparison.similarity))
    factor_count = np.count_nonzero(boost_shares)
    for candidate in range(len(relevance)):
        title = codes[offsets[candidate] : offsets[candidate + 1]]
        positions = comparison.term_positions[candidate]
        head_position = _find_head_position(title, search.preposition_codes)
        score = _VERBATIM_WEIGHT * _compute_verbatim_share(title, search)
        for feature, share in enumerate(boost_shares):
            strength = comparison.match_strengths[candidate, feature]
            if share and strength:
                score += share * strength**2  # favors the user's own form of a word
                score += _FACTOR_COUNT_WEIGHT / factor_count
            if share and positions[feature] != NO_POSITION:
                score += _TITLE_SHARE_WEIGHT / len(title)
                score += _BEFORE_PREPOSITION_WEIGHT * share * (positions[feature] <= head_position)
            if positions[feature] == head_position:
                score += _SEED_TERM_HEAD_WEIGHT
                score += _QUERY_HEAD_WEIGHT * (feature == search.query_head)
                score += _SEED_HEAD_WEIGHT * (feature == search.seed_head)
        bigrams = search.adjacent_terms
        for bigram in range(len(bigrams)):
            if positions[bigrams[bigram, 1]] == positions[bigrams[bigram, 0]] + 1:
                score += _ADJACENCY_WEIGHT / len(bigrams)
        relevance[candidate] = score
    return relevance


@jit_helper
def _find_head_position(title: Ints, preposition_codes: Ints) -> int:
    for position in range(1, len(title)):
        for code in preposition_codes:
            if title[position] == code:
                return position - 1
    return len(title) - 1


@jit_helper
def _compute_verbatim_share(title: Ints, search: EncodedSearch) -> float:
    """Return the share of the query's words in `title`.

    Filler counts only beside the same word as in the query: "with mirror", but not "with" alone.
    """
    codes = search.word_codes
    match_count = 0
    for word, code in enumerate(codes):
        for position in range(len(title)):
            if title[position] == code:
                follows = word > 0 and position > 0 and title[position - 1] == codes[word - 1]
                has_next = word + 1 < len(codes) and position + 1 < len(title)
                precedes = has_next and title[position + 1] == codes[word + 1]
                match_count += follows or precedes or not search.is_filler[word]
                break
    return match_count / max(len(codes), 1)
