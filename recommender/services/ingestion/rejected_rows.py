"""Stores rejected rows in the database, where every node's erasures and takedowns reach them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import batched, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.utils import timezone

from recommender.files.rejects.collector import RejectedEntry
from recommender.files.rejects.id_matching import (
    RejectedCells,
    extract_ids,
    is_plain_event,
    parse_cell_time,
)
from recommender.files.schema import EXPORTED_AT
from recommender.models import Erasure, RejectedRow, Upload
from recommender.services.db.sql import USERS_LOCK, lock_transaction, open_cursor
from recommender.services.privacy.hashing import hash_text
from recommender.services.privacy.tombstones import load_tombstones

if TYPE_CHECKING:
    from recommender.services.ingestion.import_report import ImportReport

_BATCH_SIZE = 2000
_MAX_USER_ID_LENGTH = 500  # fits in an index entry


def summarize_report(report: ImportReport, notes: Iterable[str]) -> dict[str, Any]:
    """Return the field values of the Upload that `report` describes."""
    return {
        "status": Upload.Status.FAILED if report.error_message else Upload.Status.DONE,
        "message": escape_for_postgres("\n".join(filter(None, [report.error_message, *notes]))),
        "counts": {table: asdict(count) for table, count in report.counts.items()},
        "rejected": report.rejects.count,
    }


def record_command_import(paths: Sequence[Path], report: ImportReport, *, dry_run: bool) -> Upload:
    """Store the rejected rows of `import_data` under a new, finished Upload."""
    upload = Upload.objects.create(
        file_names=[escape_for_postgres(str(path)) for path in paths],
        options={"dry_run": dry_run},
        finished_at=timezone.now(),
        **summarize_report(report, report.list_notes(dry_run=dry_run)),
    )
    store_rejected_rows(upload, report.rejects.iter_entries())
    return upload


def store_rejected_rows(upload: Upload, entries: Iterable[RejectedEntry]) -> None:
    """Store `entries`, except those that an erasure or a takedown covers.

    Each batch is its own transaction.
    """
    for batch in batched(entries, _BATCH_SIZE, strict=False):
        # The lock orders the batch before or after a concurrent erasure.
        with lock_transaction(USERS_LOCK, shared=True):
            kept = _exclude_erased(batch)
            rows = RejectedRow.objects.bulk_create([_build_row(upload, entry) for entry in kept])
        # After the commit, so that a concurrent takedown either finds these rows or is found.
        taken_down_pks = [row.pk for row in compress(rows, _match_tombstones(kept))]
        RejectedRow.objects.filter(pk__in=taken_down_pks).delete()


def escape_for_postgres(text: str) -> str:
    """Escape NUL and lone surrogates, which PostgreSQL refuses in text."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _exclude_erased(entries: Sequence[RejectedEntry]) -> list[RejectedEntry]:
    """Drop the rows of erased users whatever their timestamp, which may be the invalid cell."""
    user_ids = [extract_ids(entry["row"], "user_id") - {""} for entry in entries]
    ids_by_hash = {
        hash_text(escape_for_postgres(user_id)): user_id for user_id in set[str]().union(*user_ids)
    }
    erased_ids = {ids_by_hash[digest] for digest in Erasure.objects.in_bulk(ids_by_hash)}
    return [entry for entry, ids in zip(entries, user_ids, strict=True) if not ids & erased_ids]


def _match_tombstones(entries: Sequence[RejectedEntry]) -> list[bool]:
    """Return whether each row names a listing or seller taken down since the row's date."""
    rows: list[RejectedCells] = [
        {} if is_plain_event(entry["row"]) else entry["row"] for entry in entries
    ]
    item_ids = [set(map(escape_for_postgres, extract_ids(row, "item_id"))) - {""} for row in rows]
    seller_ids = [
        set(map(escape_for_postgres, extract_ids(row, "seller_id"))) - {""} for row in rows
    ]
    with open_cursor() as cursor:
        item_times, seller_times = load_tombstones(
            cursor, set[str]().union(*item_ids), set[str]().union(*seller_ids)
        )
    matches = []
    for entry, items, sellers in zip(entries, item_ids, seller_ids, strict=True):
        times = [*map(item_times.get, items), *map(seller_times.get, sellers)]
        takedown_time = max(filter(None, times), default=None)
        matches.append(takedown_time is not None and _parse_row_time(entry) <= takedown_time)
    return matches


def _parse_row_time(entry: RejectedEntry) -> int:
    row = entry["row"]
    text = row.get("valid_from") or row.get("updated_at") or row.get(EXPORTED_AT)
    return parse_cell_time(text, entry["dialect"])


def _build_row(upload: Upload, entry: RejectedEntry) -> RejectedRow:
    row = entry["row"]
    return RejectedRow(
        upload=upload,
        file=escape_for_postgres(entry["file"]),
        line=entry["line"],
        field=entry["field"] or "",
        message=escape_for_postgres(entry["message"]),
        row=escape_for_postgres(json.dumps(row, ensure_ascii=False)),
        dialect=entry["dialect"],
        user_id=escape_for_postgres(str(row.get("user_id") or "").strip()[:_MAX_USER_ID_LENGTH]),
    )
