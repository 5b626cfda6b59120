"""Widens an index while lists are served and events arrive. If interrupted, it can be run again."""

from typing import Any

from django.db import migrations, models
from django.db.models import F
from django.db.models.lookups import Exact

COPY_TEXTS = """
UPDATE recommender_event SET short_query = query, short_filters = filters::text
WHERE id >= %s AND id < %s AND short_query IS NULL AND short_filters IS NULL
    AND (query IS NOT NULL OR filters IS NOT NULL)
    AND coalesce(octet_length(query), 0) + coalesce(octet_length(filters::text), 0) <= 500"""
AT_ONCE = 50_000


def copy_texts(_apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        stop = 0
        while True:
            cursor.execute("SELECT min(id) FROM recommender_event WHERE id >= %s", [stop])
            if (start := cursor.fetchone()[0]) is None:
                return
            stop = start + AT_ONCE
            cursor.execute(COPY_TEXTS, [start, stop])


def rebuilt(include: str) -> tuple[str, ...]:
    return (
        "DROP INDEX CONCURRENTLY IF EXISTS event_by_user_new",
        f"""CREATE UNIQUE INDEX CONCURRENTLY event_by_user_new ON recommender_event
        (user_id, (type = 6), timestamp, listing_key, fingerprint) {include}""",
        # Sent together, these two are one transaction.
        "DROP INDEX event_by_user; ALTER INDEX event_by_user_new RENAME TO event_by_user",
    )


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("recommender", "0008_short_texts")]

    operations = [
        migrations.RunPython(copy_texts, migrations.RunPython.noop),
        migrations.RunSQL(
            rebuilt("INCLUDE (type, record, short_query, short_filters)"),
            rebuilt(""),
            state_operations=[
                migrations.RemoveConstraint("event", "event_by_user"),
                migrations.AddConstraint(
                    "event",
                    models.UniqueConstraint(
                        F("user_id"),
                        Exact(F("type"), 6),
                        F("timestamp"),
                        F("listing_key"),
                        F("fingerprint"),
                        include=["type", "record", "short_query", "short_filters"],
                        name="event_by_user",
                    ),
                ),
            ],
        ),
        migrations.RunSQL("VACUUM ANALYZE recommender_event", migrations.RunSQL.noop),
    ]
