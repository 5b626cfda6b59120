"""Computes the shards of a batch job. Its command and any number of workers do so together."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db import transaction
from django.db.models import F
from django.db.models.expressions import RawSQL
from django.db.models.functions import Least

from recommender.core.index.filters import ItemFilter
from recommender.core.structures.hashing import hash_ids
from recommender.files.formula_escaping import escape_formula
from recommender.models import BatchJob
from recommender.services.batch.lifecycle import BatchOptions, filter_unfinished
from recommender.services.db.locks import try_lock
from recommender.services.db.sql import open_cursor
from recommender.services.lists import Item, ListQuery
from recommender.services.serving.bulk_lists import recommend_to_users

CSV_HEADER = "user_id,rank,item_id,score,reason_kind,reason_text\r\n"

# A locked row is being erased or merged. Waiting for it could deadlock. A row with another
# version (xmin) was reset by a merge while its list was computed, so it stays pending.
_SAVE_LISTS = """
UPDATE recommender_batchlist stored
SET csv_rows = computed.csv_rows, item_keys = computed.item_keys, quoted_keys = computed.quoted_keys
FROM unnest(%(positions)b::int[], %(versions)b::text[], %(rows)b::text[], %(items)b::bytea[],
    %(quoted)b::bytea[]) computed(position, version, csv_rows, item_keys, quoted_keys)
WHERE job_id = %(job)s AND stored.position = computed.position
    AND stored.xmin::text = computed.version AND stored.position = ANY(ARRAY(
    SELECT position FROM recommender_batchlist
    WHERE job_id = %(job)s AND position = ANY(%(positions)b::int[]) FOR UPDATE SKIP LOCKED))"""


class FormattedList(NamedTuple):
    """The computed fields of a BatchList."""

    csv_rows: str
    item_keys: bytes
    quoted_keys: bytes


def compute_shards(job: BatchJob) -> Iterator[None]:
    """Compute each pending shard that no other process holds, and yield after it.

    A shard is held by a session-level lock, so a killed process leaves it pending.
    """
    options = BatchOptions(**job.options)
    shard_size = options.shard_size
    pending = job.lists.filter(csv_rows=None).order_by("position")
    stop = 0
    while filter_unfinished(job.pk).exists():
        position = pending.filter(position__gt=stop).values_list("position", flat=True).first()
        if position is None:
            return
        start = (position - 1) // shard_size * shard_size
        stop = start + shard_size
        with try_lock(f"batch {job.pk} shard {start}") as is_acquired:
            if not is_acquired:
                continue
            shard = pending.filter(position__gt=start, position__lte=stop)
            rows = list(shard.values_list("position", "user_id", RawSQL("xmin::text", [])))
            lists = compute_lists([user_id for _, user_id, _ in rows], options)
            _save_lists(job.pk, {position: version for position, _, version in rows}, lists)
        yield


def compute_lists(user_ids: Sequence[str], options: BatchOptions) -> list[FormattedList]:
    item_filter = ItemFilter(listed_after=options.listed_after)
    query = ListQuery(n=options.n, filter=item_filter, exclude_seen=options.exclude_seen)
    return list(map(_format_list, user_ids, recommend_to_users(user_ids, query), strict=True))


def _format_list(user_id: str, items: list[Item]) -> FormattedList:
    user_cell = escape_formula(user_id)
    text = io.StringIO()
    csv.writer(text).writerows(
        (
            user_cell,
            rank,
            escape_formula(item.item_id),
            f"{item.score:.6g}",
            item.reason.kind,
            escape_formula(item.reason.text),
        )
        for rank, item in enumerate(items, 1)
    )
    item_keys = hash_ids(item.item_id for item in items)
    quoted_keys = hash_ids({item.reason.item_id for item in items} - {None})
    return FormattedList(text.getvalue(), item_keys.tobytes(), quoted_keys.tobytes())


def _save_lists(
    job_id: int, version_by_position: dict[int, str], lists: list[FormattedList]
) -> None:
    params = {
        "job": job_id,
        "positions": list(version_by_position),
        "versions": list(version_by_position.values()),
        "rows": [each.csv_rows for each in lists],
        "items": [each.item_keys for each in lists],
        "quoted": [each.quoted_keys for each in lists],
    }
    with transaction.atomic(), open_cursor() as cursor:
        saved_count = cursor.execute(_SAVE_LISTS, params).rowcount
        # A list that was reset is saved twice.
        done_count = Least(F("done_count") + saved_count, "user_count")
        filter_unfinished(job_id).update(done_count=done_count)
