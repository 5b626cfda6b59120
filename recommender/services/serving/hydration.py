"""Turns rankings into response items, with one query that also checks that they are live."""

import time
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.index.listing_index import ListingIndex
from recommender.core.postprocessing.merchandising import MerchandisingRules
from recommender.core.postprocessing.shelf_builder import PROMOTED_REASON
from recommender.core.structures.interleaving import BatchLoader
from recommender.services.db.listing_sql import CURRENT_PRICE, build_live_condition
from recommender.services.db.statements import PreparedStatement
from recommender.services.lists import Explanation, Item
from recommender.services.serving.blocklist import Blocklist

type _Record = tuple[Any, ...]

# From item_id on, the columns are the leading fields of `Item`.
_RECORDS_QUERY = PreparedStatement(f"""
SELECT key, {build_live_condition("at")},
    item_id, title, category_id, seller_id, {CURRENT_PRICE}, format,
    listed_at, ends_at, url, image_url
FROM recommender_listing, to_timestamp(%s) AS at WHERE key = ANY(%t::bigint[])""")  # noqa: S608
_KEY, _IS_LIVE, _ITEM_ID, _TITLE, _CATEGORY_ID, _SELLER_ID = range(6)
# Placeholders, of which only _IS_LIVE, _ITEM_ID and _TITLE are read.
_DELETED_RECORD = (0, False, None, "…")
_BLOCKED_RECORD = (0, False, None, None)
_NO_SUBJECT_RECORD = (0, False, None, "")
_BLOCKED_SUBJECT_TEXT = "Related to your earlier activity"
_NO_SUBJECT_ROW = -1


class HydratedLists(NamedTuple):
    item_lists: list[list[Item]]  # one for each ranking, without the stale listings
    stale_item_ids: list[str]  # ranked, but ended, deleted or blocked according to the database


def hydrate_rankings(
    rankings: Sequence[Ranking], index: ListingIndex, rules: MerchandisingRules
) -> HydratedLists:
    """Load the listings of `rankings`, whose rows refer to `index`, and render their reasons.

    A listing that `rules` block is neither returned nor quoted in a reason.
    """
    keys = index.content.key
    key_lists = [keys[ranking.rows].tolist() for ranking in rankings]
    subject_rows = list(
        {reason.subject_row for ranking in rankings for reason in ranking.reasons}
        - {_NO_SUBJECT_ROW}
    )
    subject_keys = keys[subject_rows].tolist()
    records = _RECORD_LOADER.load(set(chain(subject_keys, *key_lists)))
    if blocklist := Blocklist.from_rules(rules, index.taxonomy):
        records = {key: _mask_if_blocked(record, blocklist) for key, record in records.items()}
    subject_records = {
        row: records.get(key, _DELETED_RECORD)
        for row, key in zip(subject_rows, subject_keys, strict=True)
    }
    item_lists = [
        _build_items(ranking, ranking_keys, records, subject_records)
        for ranking, ranking_keys in zip(rankings, key_lists, strict=True)
    ]
    if sum(map(len, item_lists)) == sum(map(len, key_lists)):
        return HydratedLists(item_lists, [])
    live_ids = {item.item_id for items in item_lists for item in items}
    ranked_ids = chain(*(index.item_ids.get_strings(ranking.rows) for ranking in rankings))
    return HydratedLists(item_lists, [item_id for item_id in ranked_ids if item_id not in live_ids])


def _load_records(key_sets: list[set[int]]) -> list[dict[int, _Record]]:
    """Return the stored records of each of `key_sets`, by key."""
    if not (keys := set[int]().union(*key_sets)):
        return [{} for _ in key_sets]
    array_literal = "{" + ",".join(map(str, keys)) + "}"  # several times faster than a bound list
    records = {row[_KEY]: row for row in _RECORDS_QUERY.fetch_rows([time.time(), array_literal])}
    return [{key: records[key] for key in key_set if key in records} for key_set in key_sets]


_RECORD_LOADER = BatchLoader(_load_records)


def _mask_if_blocked(record: _Record, blocklist: Blocklist) -> _Record:
    if blocklist.is_blocked_by_id(record[_ITEM_ID], record[_CATEGORY_ID], record[_SELLER_ID]):
        return _BLOCKED_RECORD
    return record


def _build_items(
    ranking: Ranking,
    keys: list[int],
    records: dict[int, _Record],
    subject_records: dict[int, _Record],
) -> list[Item]:
    explanations = {
        reason: _render_reason(reason, subject_records.get(reason.subject_row, _NO_SUBJECT_RECORD))
        for reason in set(ranking.reasons)
    }
    return [
        Item(*record[_ITEM_ID:], reason is PROMOTED_REASON, score, explanations[reason])  # type: ignore[call-arg]
        for key, score, reason in zip(keys, ranking.scores.tolist(), ranking.reasons, strict=True)
        if (record := records.get(key, _DELETED_RECORD))[_IS_LIVE]
    ]


def _render_reason(reason: Reason, subject: _Record) -> Explanation:
    """`subject` is the record of the listing that `reason` quotes."""
    if subject is _BLOCKED_RECORD:
        return Explanation(reason.kind, _BLOCKED_SUBJECT_TEXT)
    query = reason.subject if reason.is_query else None
    return Explanation(reason.kind, reason.format_text(subject[_TITLE]), subject[_ITEM_ID], query)
