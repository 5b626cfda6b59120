"""Reads one user's events or impressions by time, so that they can be changed in batches."""

# ruff: noqa: S608 - statements are built from constants, never from input

from dataclasses import dataclass
from datetime import datetime

from recommender.core.data.dataset import EventType
from recommender.services.db.sql import Cursor

BATCH_SIZE = 2000
# The subqueries hide the values from the planner, which would scan the table for a heavy user.
_USER = "user_id = (SELECT %(user)s::text)"
_AFTER = "(SELECT coalesce(%(after)s::timestamptz, '-infinity'))"
_UNTIL = "(SELECT coalesce(%(until)s::timestamptz, 'infinity'))"


@dataclass(frozen=True)
class UserRows:
    """A table with an index on (user_id, `flag`, `time_column`), where `flag` is a boolean."""

    table: str
    flag: str
    time_column: str

    @property
    def range_condition(self) -> str:
        """SQL for the rows of %(user)s dated in (%(after)s, %(until)s]. NULL is no bound."""
        return f"""{_USER} AND ({self.flag}) = ANY('{{f,t}}')
            AND {self.time_column} > {_AFTER} AND {self.time_column} <= {_UNTIL}"""

    def find_batch_end(
        self, cursor: Cursor, user_id: str, after: datetime | None, until: datetime
    ) -> datetime:
        """Return `until`, or an earlier time that leaves about BATCH_SIZE rows after `after`."""
        time = self._find_time(cursor, "min", f"OFFSET {BATCH_SIZE - 1}", user_id, after)
        return min(time or until, until)

    def find_last_time(self, cursor: Cursor, user_id: str) -> datetime | None:
        return self._find_time(cursor, "max", "DESC", user_id, None)

    def _find_time(
        self, cursor: Cursor, aggregate: str, clause: str, user_id: str, after: datetime | None
    ) -> datetime | None:
        """Aggregate one time for each value of the flag. `clause` follows the sort column."""
        query = f"""
            SELECT {aggregate}(time) FROM unnest('{{f,t}}'::boolean[]) flag, LATERAL (
                SELECT {self.time_column} AS time FROM {self.table}
                WHERE {_USER} AND ({self.flag}) = flag AND {self.time_column} > {_AFTER}
                ORDER BY {self.time_column} {clause} LIMIT 1) found"""
        cursor.execute(query, {"user": user_id, "after": after})
        time: datetime | None = cursor.fetchall()[0][0]
        return time


USER_EVENTS = UserRows("recommender_event", f"type = {EventType.IMPRESSION.value}", "timestamp")
USER_IMPRESSIONS = UserRows("recommender_impression", "sightings IS NULL", "shown_at")
