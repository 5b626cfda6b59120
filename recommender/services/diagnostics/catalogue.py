"""The listing pages' data: search, nearest neighbors and exposure."""

import time
from datetime import datetime
from typing import NamedTuple

import numpy as np

from recommender.core.index.filters import NO_FILTER, ItemFilter, compute_allowed_mask
from recommender.core.index.search_scope import build_full_scope
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest
from recommender.core.structures.ragged_array import build_ragged_array
from recommender.core.vectors.sparse import SparseSpace
from recommender.models import Listing
from recommender.services.analytics.attribution import OUTCOMES_JOIN_SQL
from recommender.services.db.sql import open_snapshot
from recommender.services.diagnostics.lookups import load_listings_by_id
from recommender.services.diagnostics.text_analysis import encode_title
from recommender.services.live import live
from recommender.services.training import embeddings

TITLE_SPACE = "tfidf"
MAX_SEARCH_RESULTS = 500
_NEIGHBOR_COUNT = 10
EXPOSURE_SAMPLE_SIZE = 20_000  # of the newest impressions

# Impressions have no index on item_ids, because it would slow down the logging of every list.
# The last row, whose endpoint is NULL, describes the sample.
_EXPOSURE_SQL = f"""
WITH newest AS MATERIALIZED (
    SELECT request_id, shown_at, endpoint, recommender,
        array_position(item_ids, %(item)s) AS rank
    FROM recommender_impression ORDER BY shown_at DESC LIMIT {EXPOSURE_SAMPLE_SIZE})
SELECT endpoint, recommender, count(*), avg(rank)::float, sum(clicked::int), NULL
FROM (SELECT *, ARRAY[%(item)s] AS item_ids FROM newest WHERE rank > 0) shown, {OUTCOMES_JOIN_SQL}
GROUP BY 1, 2
UNION ALL SELECT NULL, NULL, count(*), NULL, NULL, min(shown_at) FROM newest"""  # noqa: S608


class ExposureStats(NamedTuple):
    endpoint: str
    recommender: str
    list_count: int
    mean_rank: float
    click_count: int


class Exposure(NamedTuple):
    by_recommender: list[ExposureStats]
    sample_size: int  # the number of impressions scanned
    since: datetime | None  # the time of the oldest of them


def count_live_listings() -> int:
    with live() as replica:
        return int(np.count_nonzero(replica.index.get_live_mask(time.time())))


def find_listing_keys(search_text: str, category_id: str) -> list[int]:
    """Return the keys of the live listings that best match `search_text`, or else of the newest.

    A non-empty `category_id` restricts them to that subtree.
    """
    item_filter = ItemFilter(categories=(category_id,)) if category_id else NO_FILTER
    now = time.time()
    with live() as replica:
        index = replica.index
        if search_text:
            request = SearchRequest(search_text, now, MAX_SEARCH_RESULTS, item_filter)
            rows = search_listings(replica.artifact.state, request).ranking.rows
        else:
            allowed = compute_allowed_mask(index, item_filter, now)
            rows = index.select_newest_rows(now, allowed, MAX_SEARCH_RESULTS)
        keys: list[int] = index.content.key[rows].tolist()
    return keys


def list_vector_spaces() -> list[str]:
    """Return TITLE_SPACE, which every site has, and then the live model's dense spaces."""
    with live() as replica:
        return [TITLE_SPACE, *replica.artifact.state.model.spaces]


def find_similar_listings(listing: Listing, space: str) -> list[tuple[Listing, float]]:
    """Return the live listings nearest to `listing` in `space`, with their cosines."""
    if space == TITLE_SPACE:
        cosine_by_id = _search_titles(listing)
    else:
        cosine_by_id = dict(embeddings.find_nearest_neighbors(listing.pk, space, _NEIGHBOR_COUNT))
    listings = load_listings_by_id(cosine_by_id)
    return [
        (listings[item_id], cosine)
        for item_id, cosine in cosine_by_id.items()
        if item_id in listings
    ]


def _search_titles(listing: Listing) -> dict[str, float]:
    """Return the cosines of the nearest live titles by item id, from the inverted index."""
    with live() as replica:
        replica.catch_up()
        index = replica.index
        _, codes = encode_title(index, listing.title)
        item_filter = ItemFilter(exclude_items=(listing.item_id,))
        scope = build_full_scope(index, compute_allowed_mask(index, item_filter, time.time()))
        query = build_ragged_array([codes.tolist()])
        rows, cosines = SparseSpace(index).search_texts(query, scope, _NEIGHBOR_COUNT)
        is_used = rows >= 0
        item_ids = index.item_ids.get_strings(rows[is_used])
    return dict(zip(item_ids, cosines[is_used].tolist(), strict=True))


def load_exposure(item_id: str) -> Exposure:
    """Count the newest lists that held `item_id`, by endpoint and recommender."""
    with open_snapshot() as cursor:
        cursor.execute("SET LOCAL jit = off")
        rows = cursor.execute(_EXPOSURE_SQL, {"item": item_id}).fetchall()
    by_recommender = [ExposureStats(*row[:-1]) for row in rows if row[0]]
    by_recommender.sort(key=lambda stats: -stats.list_count)
    _, _, sample_size, _, _, since = next(row for row in rows if row[0] is None)
    return Exposure(by_recommender, sample_size, since)
