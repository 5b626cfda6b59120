"""Finds the rejected rows that pending erasures and takedowns cover."""

import json
from collections.abc import Iterable, Iterator, Sequence

from recommender.files.parsing.values import to_microseconds
from recommender.files.rejects.id_matching import (
    Takedowns,
    escape_json_string,
    is_row_of_user,
    parse_cell_time,
)
from recommender.models import Erasure, RejectedRow, Scrub
from recommender.services.privacy.hashing import hash_text


class RejectedRowFilter:
    def __init__(self, scrubs: Sequence[Scrub]) -> None:
        self._takedowns = Takedowns(
            item_ids=frozenset(item_id for scrub in scrubs for item_id in scrub.item_ids),
            seller_ids=frozenset(scrub.seller_id for scrub in scrubs if scrub.seller_id),
        )
        self._user_ids = {scrub.user_id for scrub in scrubs if scrub.user_id}
        visitor_ids = {
            hash_text(user_id): user_id for scrub in scrubs for user_id in scrub.merged_user_ids
        }
        self._merge_times = {
            visitor_ids[digest]: erasure.erased_until
            for digest, erasure in Erasure.objects.in_bulk(visitor_ids).items()
        }
        self._escaped_ids = {
            user_id: escape_json_string(user_id)
            for user_id in (*self._user_ids, *self._merge_times)
        }

    def matches_row(self, row: RejectedRow) -> bool:
        if self._takedowns and self._takedowns.matches_row(json.loads(row.row)):
            return True
        if not row.user_id:
            return any(
                escaped_id in row.row and is_row_of_user(user_id, json.loads(row.row))
                for user_id, escaped_id in self._escaped_ids.items()
            )
        if row.user_id in self._user_ids:
            return True
        return row.user_id in self._merge_times and not self._is_after_merge(row)

    def _is_after_merge(self, row: RejectedRow) -> bool:
        """Return whether `row` belongs to the history that its visitor id has had since."""
        merged_at = self._merge_times[row.user_id]
        # A row that was imported before the merge precedes it, whatever its timestamp.
        if row.field == "timestamp" or row.upload.created_at <= merged_at:
            return False
        time = parse_cell_time(json.loads(row.row).get("timestamp"), row.dialect)
        return time > to_microseconds(merged_at)


def exclude_scrubbed_rows(rows: Iterable[RejectedRow]) -> Iterator[RejectedRow]:
    """Yield those of `rows` that no pending erasure or takedown covers."""
    scrubs = Scrub.objects.filter(steps__contains=[Scrub.Step.REJECTED_ROWS])
    row_filter = RejectedRowFilter(list(scrubs))
    return (row for row in rows if not row_filter.matches_row(row))
