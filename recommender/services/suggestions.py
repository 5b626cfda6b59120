"""Suggestions for a search box."""

import time
from itertools import islice

from recommender.core.index.filters import NO_FILTER, compute_allowed_mask
from recommender.core.search.popular_queries import MIN_PERSON_COUNT, normalize_query
from recommender.core.search.suggestions import complete_from_titles, find_match_key
from recommender.core.structures.arrays import Mask
from recommender.core.text.tokenizer import tokenize_text
from recommender.services.db.listing_sql import build_live_condition
from recommender.services.db.statements import PreparedStatement
from recommender.services.lists import Suggestions
from recommender.services.live import live
from recommender.services.registry.artifact_types import IndexArtifact
from recommender.services.serving.rules import get_active_rules

_CHECKED_QUERIES_PER_SUGGESTION = 2
_ENCLOSING_PUNCTUATION = "\"'()[]{}<>,;:!?*~-/“”"
_LIVE_TITLES_QUERY = PreparedStatement(f"""
SELECT key, title FROM recommender_listing, to_timestamp(%s) AS at
WHERE key = ANY(%b::bigint[]) AND {build_live_condition("at")}""")  # noqa: S608
_DELETION_COUNT_QUERY = PreparedStatement(
    "SELECT count(*) FROM recommender_redactionrequest WHERE created_at >= to_timestamp(%s)"
)


def suggest_queries(prefix: str, count: int = 10) -> Suggestions:
    """Return up to `count` queries for `prefix`: popular ones, then phrases of live titles.

    Each matches a live listing that no rule blocks.
    """
    now = time.time()
    item_filter = get_active_rules(now).apply_blocks(NO_FILTER)
    with live() as replica:
        index = replica.index
        allowed = compute_allowed_mask(index, item_filter, now)
        texts = _list_popular_queries(replica.artifact, prefix, allowed, count)
        if len(texts) < count:
            phrases = complete_from_titles(index, prefix, allowed, count)
            titles = _load_live_titles([phrase.example_key for phrase in phrases])
            texts += [
                _restore_spelling(terms, titles[key]) for terms, key in phrases if key in titles
            ]
    text_by_normalized: dict[str, str] = {}
    for text in texts:
        text_by_normalized.setdefault(normalize_query(text), text)
    return Suggestions(list(text_by_normalized.values())[:count])


def _list_popular_queries(
    artifact: IndexArtifact, prefix: str, allowed: Mask, count: int
) -> list[str]:
    """Return up to `count` logged queries that start with `prefix` and match a live listing."""
    popular = artifact.popular_queries
    indexes = popular.find_by_prefix(prefix)[: _CHECKED_QUERIES_PER_SUGGESTION * count]
    if not len(indexes):
        return []
    # Each erasure or takedown since the count may have removed one of a query's people.
    [(deletion_count,)] = _DELETION_COUNT_QUERY.fetch_rows([popular.counted_until])
    indexes = indexes[popular.person_counts[indexes] >= MIN_PERSON_COUNT + deletion_count]
    matches = (
        (text, key)
        for text in popular.texts.get_strings(indexes)
        if (key := find_match_key(artifact.state.index, text, allowed))
    )
    key_by_text = dict(islice(matches, count))
    titles = _load_live_titles(list(key_by_text.values()))
    return [text for text, key in key_by_text.items() if key in titles]


def _load_live_titles(keys: list[int]) -> dict[int, str]:
    return dict(_LIVE_TITLES_QUERY.fetch_rows([time.time(), keys])) if keys else {}


def _restore_spelling(terms: list[str], title: str) -> str:
    """Join `terms`, spelled as in `title` but lower-cased.

    >>> _restore_spelling(["marklin", "lok"], "Lok (Märklin)")
    'märklin lok'
    """
    chunks = title.lower().split()
    if set(terms).issubset(chunks):
        return " ".join(terms)
    spellings = {}
    for chunk in chunks:
        word = chunk.strip(_ENCLOSING_PUNCTUATION)
        if len(word_terms := tokenize_text(word)) == 1:
            spellings[word_terms[0]] = word
    return " ".join(spellings.get(term, term) for term in terms)
