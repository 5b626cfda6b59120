"""Measures the rows written since a cursor, without loading them."""

from recommender.services.changefeed.changes import get_current_cursor
from recommender.services.changefeed.position import IS_TXID_LOCAL, IS_TXID_REACHED, FeedPosition
from recommender.services.db.sql import open_snapshot


def is_cursor_invalid(cursor: str) -> bool:
    """Return whether the database was restored, or its times shifted, since the stored `cursor`."""
    return not FeedPosition.parse_stored(cursor).can_advance_to(
        FeedPosition.parse(get_current_cursor())
    )


def build_changed_condition(cursor: str) -> str:
    """Return an SQL condition for the rows written since `cursor`, which must be valid."""
    position = FeedPosition.parse(cursor)
    running = ",".join(map(str, position.running_txids))
    is_later = f"txid >= '{position.xmax}' AND {IS_TXID_REACHED} OR txid = ANY('{{{running}}}')"
    return f"(({is_later}) AND {IS_TXID_LOCAL})"


def has_more_rows(limit: int, table: str, since: str | None = None) -> bool:
    """Return whether `table` has more than `limit` rows, or has since the cursor `since`."""
    condition = build_changed_condition(since) if since else "true"
    with open_snapshot() as database:
        # Statistics on transaction ids are always stale.
        database.execute(f"SET LOCAL jit = off; SET LOCAL enable_seqscan = {not since}")
        query = f"SELECT FROM recommender_{table} WHERE {condition} OFFSET {limit} LIMIT 1"
        return database.execute(query).rowcount > 0
