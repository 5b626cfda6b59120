"""Writes the lists of a batch job to its file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recommender.core.structures.arrays import Keys
from recommender.models import BatchJob, Erasure
from recommender.services.batch.lifecycle import BatchError, BatchOptions, filter_unfinished
from recommender.services.batch.shards import CSV_HEADER, compute_lists
from recommender.services.privacy.hashing import hash_text
from recommender.services.serving.bulk_lists import find_withdrawn_keys


def write_output(job: BatchJob) -> int:
    """Replace the file of `job` atomically, and return its row count, without the header."""
    path = Path(job.output_path)
    partial_path = path.with_name(f".{path.name}.partial")
    row_count = 0
    try:
        with partial_path.open("w", encoding="utf-8", newline="") as file:
            file.write(CSV_HEADER)
            for csv_rows, item_count in _iter_current_lists(job):
                file.write(csv_rows)
                row_count += item_count
        if not filter_unfinished(job.pk).exists():
            raise BatchError(f"{job} was cancelled, so {path} is unchanged.")
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
    return row_count


def _iter_current_lists(job: BatchJob) -> Iterator[tuple[str, int]]:
    """Yield each user's CSV rows and their count.

    A list is computed here if a worker still holds its shard, or if one of its listings has
    ended, or been blocked or taken down, since it was stored.
    """
    options = BatchOptions(**job.options)
    for start in range(0, job.user_count, options.shard_size):
        shard = job.lists.filter(position__gt=start, position__lte=start + options.shard_size)
        fields = ("user_id", "csv_rows", "item_keys", "quoted_keys")
        lists = list(shard.order_by("position").values_list(*fields, named=True))
        erased_ids = _find_erased_ids(job, [each.user_id for each in lists])
        lists = [each for each in lists if each.user_id not in erased_ids]
        withdrawn_keys, unquotable_keys = find_withdrawn_keys(
            _decode_keys(b"".join(each.item_keys for each in lists)),
            _decode_keys(b"".join(each.quoted_keys for each in lists)),
        )
        outdated_ids = [
            each.user_id
            for each in lists
            if each.csv_rows is None
            or not withdrawn_keys.isdisjoint(_decode_keys(each.item_keys).tolist())
            or not unquotable_keys.isdisjoint(_decode_keys(each.quoted_keys).tolist())
        ]
        list_by_user = dict(zip(outdated_ids, compute_lists(outdated_ids, options), strict=True))
        for stored in lists:
            current = list_by_user.get(stored.user_id, stored)
            yield current.csv_rows or "", len(_decode_keys(current.item_keys))


def _find_erased_ids(job: BatchJob, user_ids: list[str]) -> set[str]:
    """An erasure cannot delete the lists that `create_job` has yet to commit."""
    id_by_hash = {hash_text(user_id): user_id for user_id in user_ids}
    erasures = Erasure.objects.filter(user_hash__in=id_by_hash, erased_until__gte=job.created_at)
    return {id_by_hash[user_hash] for user_hash in erasures.values_list("user_hash", flat=True)}


def _decode_keys(packed: bytes | memoryview) -> Keys:
    return np.frombuffer(packed, np.int64).copy()  # kernels are compiled for writable arrays
