"""The thesis's steps 2 and 3: a user's categories and queries, from their latest sessions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.data.sessions import compute_session_keys
from recommender.core.index.columns import sum_keys_by_row
from recommender.core.structures.arrays import Ints
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.vectors.vector_space import VectorSpace

_COSINE_SUM_DECIMALS = 4


@dataclass(frozen=True)
class QueryProfile:
    """A query is the terms of a listing's title or of a search."""

    categories: Ints  # the user's category codes, most recent first
    queries: RaggedArray  # distinct, most recent first
    query_events: Ints  # the event that each query came from

    @classmethod
    def from_context(cls, context: RequestContext) -> Self:
        session_events, query_events = _read_recent_sessions(context)
        categories = deduplicate_codes(context.get_event_categories()[session_events])
        return cls(categories, context.get_event_terms(query_events), query_events)

    def select_diverse_queries(self, space: VectorSpace, count: int) -> Self:
        """Return a profile with the `count` queries least similar to the others in `space`."""
        if self.queries.row_count <= count:
            return self
        # Rounded, so that recency and not floating-point error breaks ties.
        cosine_sums = np.round(space.sum_cosines(self.queries), _COSINE_SUM_DECIMALS)
        kept = np.sort(np.argsort(cosine_sums, kind="stable")[:count])
        return type(self)(self.categories, self.queries.take_rows(kept), self.query_events[kept])


def _read_recent_sessions(context: RequestContext) -> tuple[Ints, Ints]:
    """Read whole sessions, newest first, until `min_sessions` and `n_searches` are both reached.

    Return the events of those sessions, and the first event of each distinct query.
    """
    _, first_events, sessions = np.unique(
        compute_session_keys(context.history)[::-1], return_index=True, return_inverse=True
    )
    sessions_ago = np.argsort(np.argsort(first_events))[sessions]
    events = np.argsort(sessions_ago, kind="stable")
    has_listing = context.event_rows != MISSING
    title_hashes = np.zeros(len(has_listing), np.int64)
    title_hashes[has_listing] = context.index.content.title_hash[context.event_rows[has_listing]]

    min_sessions = context.parameters.min_sessions
    min_queries = context.parameters.n_searches
    event_by_hash: dict[int, int] = {}
    previous_session = 0
    columns = (events.tolist(), sessions_ago[events].tolist(), title_hashes[events].tolist())
    for read_count, (event, session, title_hash) in enumerate(zip(*columns, strict=True)):
        is_new_session = session != previous_session
        if is_new_session and session >= min_sessions and len(event_by_hash) >= min_queries:
            events = events[:read_count]
            break
        previous_session = session
        query_hash = (
            title_hash if has_listing[event] else _hash_query_terms(context.get_query(event))
        )
        if query_hash:
            event_by_hash.setdefault(query_hash, event)
    query_events = np.fromiter(event_by_hash.values(), np.int64, len(event_by_hash))
    return np.sort(events), np.sort(query_events)


def _hash_query_terms(query: str) -> int:
    """Hash `query` as `ContentColumns.title_hash` hashes a title. An empty one gives 0."""
    if not query:
        return 0
    keys = hash_ids(set(tokenize_text(query)))
    return int(sum_keys_by_row(keys, np.array([0, len(keys)]))[0])
