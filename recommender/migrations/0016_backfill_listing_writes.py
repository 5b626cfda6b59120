"""Gives stored listings their field times, and applies the stored bids and purchases to them.

Lists and writes are served meanwhile. If it is interrupted, it can be run again.
"""

# ruff: noqa: S608 - statements are put together from constants, never from input

from typing import Any

from django.db import migrations, models

REVISED_FIELDS = (
    *("title", "category_id", "listed_at", "ends_at", "closed_at", "price", "start_price"),
    *("quantity", "seller_id", "format", "condition", "location", "seller_rating", "attributes"),
    *("promoted_until", "updated_at"),
)
MASK_FIELDS = (*REVISED_FIELDS, "buy_now_price", "url", "image_url")
DATED, UNDATED, PROVISIONAL = 3, 4, 5
BATCH_SIZE = 2000
# No item_id is empty, so '' precedes the first.
BATCH_END = """
SELECT max(item_id) FROM (
    SELECT item_id FROM recommender_listing WHERE item_id > %s ORDER BY item_id LIMIT %s) batch"""
IN_BATCH = "{0}.item_id > %(after)s AND {0}.item_id <= %(last)s"


def build_mask(condition: str) -> str:
    bits = enumerate(MASK_FIELDS)
    return " + ".join(f"({condition.format(name)})::int * {1 << bit}" for bit, name in bits)


# A state counts as having written the fields in which it differs from the one before. If its
# updated_at is later than its start, a row then confirmed all of it.
BACKFILL_WRITES = f"""
WITH state AS (
    SELECT id, item_id, valid_from, NULL::timestamptz AS posted_at, {", ".join(REVISED_FIELDS)},
        NULL::float8 AS buy_now_price, NULL AS url, NULL AS image_url
    FROM recommender_revision stored WHERE {IN_BATCH.format("stored")}
    UNION ALL SELECT NULL, item_id, valid_from, posted_at, {", ".join(MASK_FIELDS)}
    FROM recommender_listing stored WHERE {IN_BATCH.format("stored")}
), compared AS (
    SELECT id, item_id, valid_from, updated_at,
        count(*) OVER (PARTITION BY item_id) AS state_count,
        CASE WHEN valid_from IS NOT NULL THEN {DATED}
            WHEN posted_at IS NOT NULL AND updated_at IS NULL THEN {PROVISIONAL}
            ELSE {UNDATED} END AS kind,
        coalesce(valid_from, CASE WHEN updated_at IS NULL THEN posted_at END, '1900-01-01 UTC') AS start,
        lead(valid_from) OVER states AS next_start,
        {build_mask("{0} IS DISTINCT FROM lag({0}) OVER states")} AS changed_mask,
        {build_mask("{0} IS NOT NULL")} AS known_mask,
        listed_at > lag(listed_at) OVER states AS is_relisted,
        row_number() OVER states > 1 AND (price IS DISTINCT FROM lag(price) OVER states
            OR lag(format) OVER states IN ('fixed_price', 'dutch')) AS restarts_bids,
        row_number() OVER states > 1 AND (
            (lag(quantity) OVER states = 1 OR lag(format) OVER states IN ('english', 'reserve')) IS NOT TRUE
            OR closed_at IS NULL AND lag(closed_at) OVER states IS NOT NULL) AS restarts_sales
    FROM state WINDOW states AS (PARTITION BY item_id ORDER BY valid_from NULLS FIRST, id)
), windowed AS (
    SELECT *, (updated_at > start AND (updated_at >= next_start) IS NOT TRUE) IS TRUE AS is_confirmed,
        max(valid_from) FILTER (WHERE is_relisted) OVER states AS relisted_at,
        max(valid_from) FILTER (WHERE restarts_bids) OVER states AS bids_after,
        max(valid_from) FILTER (WHERE restarts_sales) OVER states AS sales_after
    FROM compared WINDOW states AS (PARTITION BY item_id ORDER BY valid_from NULLS FIRST, id)
), backfill AS (
    SELECT id, item_id, relisted_at,
        CASE WHEN is_confirmed THEN updated_at ELSE start END AS written_at,
        CASE WHEN is_confirmed THEN format('[[%%s,%%s,%%s],[0,{DATED},%%s]]',
            (extract(epoch FROM updated_at - start) * 1000000)::bigint, kind, changed_mask, known_mask)
            ELSE format('[[0,%%s,%%s]]', kind, changed_mask) END AS writes,
        CASE WHEN (bids_after <= relisted_at) IS NOT TRUE
            THEN bids_after + interval '1 microsecond' END AS bids_from,
        CASE WHEN (sales_after <= relisted_at) IS NOT TRUE
            THEN sales_after + interval '1 microsecond' END AS sales_from
    FROM windowed WHERE state_count > 1 OR is_confirmed OR kind = {PROVISIONAL}
), revisions AS (
    UPDATE recommender_revision stored SET (written_at, writes, relisted_at, bids_from, sales_from)
        = (new.written_at, new.writes, new.relisted_at, new.bids_from, new.sales_from)
    FROM backfill new WHERE stored.id = new.id AND stored.written_at IS NULL
        AND {IN_BATCH.format("stored")}
)
UPDATE recommender_listing stored SET (written_at, writes, relisted_at, bids_from, sales_from)
    = (new.written_at, new.writes, new.relisted_at, new.bids_from, new.sales_from)
FROM backfill new WHERE new.id IS NULL AND stored.item_id = new.item_id AND stored.written_at IS NULL
    AND {IN_BATCH.format("stored")}"""

APPLY_TRADES = f"""
WITH outcome AS (
    SELECT key,
        max(amount) FILTER (WHERE type = 4 AND (amount <= price) IS NOT TRUE
            AND (format IN ('fixed_price', 'dutch')) IS NOT TRUE
            AND timestamp >= coalesce(bids_from, listed_at, '-infinity')) AS top_bid,
        min(timestamp) FILTER (WHERE type = 5 AND (format IN ('english', 'reserve') OR quantity = 1)
            AND (timestamp >= least(ends_at, closed_at)) IS NOT TRUE
            AND timestamp >= coalesce(sales_from, listed_at, '-infinity')) AS sold_at
    FROM recommender_event JOIN recommender_listing listing ON key = listing_key
    WHERE type IN (4, 5) AND {IN_BATCH.format("listing")} GROUP BY key
)
UPDATE recommender_listing stored
SET top_bid = outcome.top_bid, sold_at = outcome.sold_at
FROM outcome WHERE stored.key = outcome.key AND {IN_BATCH.format("stored")}
    AND (stored.top_bid, stored.sold_at) IS DISTINCT FROM (outcome.top_bid, outcome.sold_at)"""
# A new txid tells running processes to look at the row again.
ANNOUNCE_SOLD_OUT = f"""
UPDATE recommender_listing stored SET txid = DEFAULT
WHERE quantity = 0 AND (least(ends_at, closed_at) <= now()) IS NOT TRUE
    AND {IN_BATCH.format("stored")}"""

# The time of a deletion was not stored, so it counts from now.
ADD_TOMBSTONES = """
INSERT INTO recommender_tombstone (key, taken_down_at)
SELECT key, now() FROM recommender_deletion deleted
WHERE NOT EXISTS (SELECT FROM recommender_listing WHERE key = deleted.key)
ON CONFLICT DO NOTHING"""

DROP_INDEX = "DROP INDEX CONCURRENTLY IF EXISTS trade_by_listing"
CREATE_INDEX = """
CREATE INDEX CONCURRENTLY trade_by_listing ON recommender_event (listing_key, timestamp)
WHERE type IN (4, 5)"""


def backfill_listings(_apps: Any, editor: Any) -> None:
    """Commit each batch, since a write to a listing waits for the lock on its row."""
    after = ""
    with editor.connection.cursor() as cursor:
        while last := cursor.execute(BATCH_END, [after, BATCH_SIZE]).fetchone()[0]:
            for statement in (BACKFILL_WRITES, APPLY_TRADES, ANNOUNCE_SOLD_OUT):
                cursor.execute(statement, {"after": after, "last": last})
            after = last
        cursor.execute(ADD_TOMBSTONES)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("recommender", "0015_listing_writes")]

    operations = [
        migrations.RunSQL(
            [DROP_INDEX, CREATE_INDEX],
            [DROP_INDEX],
            state_operations=[
                migrations.AddIndex(
                    "event",
                    models.Index(
                        fields=["listing_key", "timestamp"],
                        condition=models.Q(type__in=[4, 5]),
                        name="trade_by_listing",
                    ),
                )
            ],
        ),
        migrations.RunPython(backfill_listings, migrations.RunPython.noop),
    ]
