"""The lists that match a listing or a search query: alternatives and search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recommender.conf import get_settings
from recommender.core.alternatives.options import AlternativesOptions
from recommender.core.data.dataset import Listings
from recommender.core.search.personalization import HISTORY_LIMIT
from recommender.core.search.request import SortOrder
from recommender.core.structures.hashing import hash_id
from recommender.core.text.tokenizer import tokenize_text
from recommender.files.encoding.event_records import StringInterner
from recommender.files.errors import quote_value
from recommender.services.changefeed.stored_dataset import STATE_COLUMNS, decode_listing_rows
from recommender.services.db.statements import PreparedStatement
from recommender.services.lists import (
    AlternativeList,
    Item,
    ListQuery,
    SearchList,
    UnknownListingError,
)
from recommender.services.serving.facet_spelling import restore_facet_spellings
from recommender.services.serving.pipeline import (
    encode_next_cursor,
    load_context,
    log_list,
    run_pipeline,
)
from recommender.services.serving.rankers import AlternativesRanker, SearchRanker

_SEED_QUERY = PreparedStatement(
    f"SELECT {STATE_COLUMNS} FROM recommender_listing WHERE key = %b::bigint"  # noqa: S608
)


def alternatives(item_id: str, query: ListQuery, words: str = "") -> AlternativeList:
    """Return alternatives to the listing `item_id`, or raise UnknownListingError.

    `words` is the search that led to the listing. Without it, the user's recent searches are used.
    """
    context = load_context(
        "alternatives",
        query,
        history_seconds=get_settings(AlternativesOptions).search_history_seconds,
        history_limit=0 if words.strip() else np.inf,
        load_impressions=False,
    )
    seed = load_seed_listing(item_id)
    ranker = AlternativesRanker(context.select_alternatives_recommender(), seed, words)
    result = run_pipeline(context, ranker)
    log_list(
        context,
        result,
        seed_item_id=item_id,
        query=words or None,
        coverages=_compute_coverages(words, result.items),
        similarities=[ranker.similarity_by_item_id[item.item_id] for item in result.items],
    )
    return AlternativeList(
        **vars(result.response),
        next=encode_next_cursor(context, result),
        items=result.items,
        kept_terms=ranker.kept_terms,
    )


def search(
    words: str, query: ListQuery, sort: str = SortOrder.RELEVANCE, facets: Sequence[str] = ()
) -> SearchList:
    """Return the listings that match `words`, with counts for the names in `facets`.

    This records no search event: ingest one if the search should affect the user's later lists.
    """
    sort = SortOrder(sort)
    history_limit = HISTORY_LIMIT if sort == SortOrder.RELEVANCE else 0
    context = load_context("search", query, history_limit=history_limit, load_impressions=False)
    # The ranker skips the earlier pages itself, since a filter would change the counts and scores.
    ranker = SearchRanker(words, sort, tuple(facets), context.previous_page_keys)
    result = run_pipeline(replace(context, previous_page_keys=np.zeros(0, np.int64)), ranker)
    log_list(context, result, query=words)
    return SearchList(
        **vars(result.response),
        next=encode_next_cursor(context, result),
        items=result.items,
        total=ranker.result.total,
        corrected_query=ranker.result.corrected_query,
        facets=restore_facet_spellings(ranker.result.facets),
    )


def load_seed_listing(item_id: str) -> Listings:
    """Load `item_id` from the database, because the index may not hold it yet, or any more."""
    if not (rows := _SEED_QUERY.fetch_rows([hash_id(item_id)])):
        raise UnknownListingError(f"No listing has the item_id {quote_value(item_id)}.")
    return decode_listing_rows(rows, StringInterner())


def _compute_coverages(search_text: str, items: list[Item]) -> list[float] | None:
    """Return the share of the terms of `search_text` in each title, for any recommender alike."""
    if not (terms := set(tokenize_text(search_text))):
        return None
    return [len(terms.intersection(tokenize_text(item.title))) / len(terms) for item in items]
