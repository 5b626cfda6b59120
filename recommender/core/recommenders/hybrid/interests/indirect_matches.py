"""Listings that match an interest by their description or a synonym, rather than by its terms."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.query.analyzer import analyze_query
from recommender.core.recommenders.hybrid.interests.clustering import Interests
from recommender.core.recommenders.hybrid.interests.description_matches import search_descriptions
from recommender.core.recommenders.hybrid.interests.synonym_matches import (
    find_rare_heads,
    search_synonym,
)
from recommender.core.structures.grouped_sums import GroupedSums
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.word_synonyms import find_synonym


class IndirectMatch(NamedTuple):
    interest: int
    similarity: float  # in (0, 1]: the part of the interest that the title's own terms do not match
    term_code: int  # the strongest of the interest's terms that it matches
    is_described: bool  # False for a synonym in the title


def find_indirect_matches(
    aggregates: UserAggregates, interests: Interests, event_terms: RaggedArray, profile: GroupedSums
) -> dict[int, IndirectMatch]:
    """Return a few allowed and unseen matches for each of `interests`, by row."""
    index = aggregates.index
    codes = profile.codes
    matches: dict[int, IndirectMatch] = {}
    semantic = aggregates.state.semantic
    has_descriptions = len(index.descriptions.encoder) > 0
    if not (len(codes) and (semantic or has_descriptions)):
        return matches
    unindexed_words = _find_unindexed_words(aggregates, event_terms, int(codes[codes.argmax()]))
    if has_descriptions:
        keys = index.title_terms.encoder.keys.values.take(codes, mode="clip")
        for code, word in unindexed_words.items():
            keys[codes == code] = hash_id(word)
        for row, interest, term, weight in search_descriptions(aggregates, interests, codes, keys):
            match = IndirectMatch(interest, weight, codes.item(term), is_described=True)
            matches.setdefault(row, match)
    if semantic:
        for interest, term, is_indexed in find_rare_heads(
            aggregates, interests, event_terms, profile
        ):
            code = codes.item(term)
            terms = index.title_terms.terms
            word = unindexed_words.get(code) or terms.get_strings(codes[term : term + 1])[0]
            # A word that no title has cannot be its neighbor's nearest title word.
            if synonym := find_synonym(semantic, word, is_mutual=is_indexed):
                similarity = interests.centroids.item(term, interest)
                match = IndirectMatch(interest, similarity, code, is_described=False)
                rows = search_synonym(aggregates, synonym, interests.categories.item(interest))
                matches = dict.fromkeys(rows, match) | matches
    return matches


def _find_unindexed_words(
    aggregates: UserAggregates, event_terms: RaggedArray, max_code: int
) -> dict[int, str]:
    """Return the words of the user's searches that have a temporary code, by that code."""
    title_terms = aggregates.index.title_terms
    first_code = len(title_terms.encoder)
    word_by_code: dict[int, str] = {}
    if max_code < first_code:
        return word_by_code
    for event in np.unique(event_terms.row_indexes[event_terms.codes >= first_code]).tolist():
        query = analyze_query(aggregates.index, aggregates.context.get_query(event))
        words = [concept.term for concept in query.concepts if not concept.forms]
        word_codes = title_terms.get_codes(words).tolist()
        words = [word for word, code in zip(words, word_codes, strict=True) if code == MISSING]
        codes = [code for code in event_terms.get_row(event).tolist() if code >= first_code]
        word_by_code.update(zip(codes, words, strict=True))
    return word_by_code
