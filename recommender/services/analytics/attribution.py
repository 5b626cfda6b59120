"""Attributes events to impressions, and rolls old impressions up into daily totals."""

# ruff: noqa: S608 - statements are built from constants, never from input

from datetime import UTC, timedelta

from django.dispatch import receiver
from django.utils import timezone

from recommender.conf import get_settings
from recommender.core.data.dataset import NON_INTERACTION_TYPES, EventType
from recommender.options import ImpressionRetention
from recommender.services.db.sql import IMPRESSIONS_LOCK, lock_transaction
from recommender.services.hooks import cleaning_up, rolling_up

_ROLL_UP_BATCH_SIZE = 2000

# Joins to Impression rows aliased `shown`, and adds clicked_ids, clicked, bid and purchased.
# A click is an interaction that has the list's request_id and one of its item_ids. That user's
# events on the listing in the next 14 days count too, because a bid page seldom has the request_id.
OUTCOMES_JOIN_SQL = f"""LATERAL (
    SELECT array_agg(DISTINCT click.item_id) AS clicked_ids, count(*) > 0 AS clicked,
        count(*) FILTER (WHERE later.type = {EventType.BID.value}) > 0 AS bid,
        count(*) FILTER (WHERE later.type = {EventType.PURCHASE.value}) > 0 AS purchased
    FROM recommender_event click JOIN recommender_event later
        ON later.user_id = click.user_id AND later.listing_key = click.listing_key
        AND (later.type = {EventType.IMPRESSION.value}) IS FALSE
        AND later.timestamp BETWEEN click.timestamp AND click.timestamp + interval '14 days'
        AND coalesce(later.request_id, click.request_id) = click.request_id
    WHERE click.request_id = shown.request_id AND click.item_id = ANY(shown.item_ids)
        AND click.type NOT IN {tuple(map(int, NON_INTERACTION_TYPES))}
) outcome"""

_GROUP_COLUMNS = "day, endpoint, placement, recommender, experiment_id, arm"
_ROLL_UP_SQL = f"""
WITH shown AS (
    DELETE FROM recommender_impression WHERE request_id IN (
        SELECT request_id FROM recommender_impression WHERE shown_at < %s
        ORDER BY shown_at LIMIT {_ROLL_UP_BATCH_SIZE})
    RETURNING *, (shown_at AT TIME ZONE 'UTC')::date AS day)
INSERT INTO recommender_impressiontotal
    ({_GROUP_COLUMNS}, lists, fallbacks, latency_ms, clicked, bid, purchased)
SELECT {_GROUP_COLUMNS}, count(*), count(*) FILTER (WHERE fallback <> ''), sum(latency_ms),
    sum(clicked::int), sum(bid::int), sum(purchased::int)
FROM shown, {OUTCOMES_JOIN_SQL} GROUP BY {_GROUP_COLUMNS}
RETURNING lists"""


@receiver(cleaning_up)
def roll_up_impressions(**_: object) -> int:
    """Replace whole days of expired impressions with totals, and return the impression count.

    A day may get several rows of totals, one from each batch.
    """
    if not (days := get_settings(ImpressionRetention).impression_retention_days):
        return 0
    rolling_up.send(None)
    cutoff = (timezone.now() - timedelta(days)).astimezone(UTC)
    midnight = cutoff.replace(hour=0, minute=0, second=0, microsecond=0)
    impression_count = 0
    while True:
        # Otherwise its row locks could deadlock with those of a merge or a scrub.
        with lock_transaction(IMPRESSIONS_LOCK, shared=True) as cursor:
            cursor.execute("SET LOCAL jit = off")
            totals = cursor.execute(_ROLL_UP_SQL, [midnight]).fetchall()
        if not totals:
            return impression_count
        impression_count += sum(list_count for (list_count,) in totals)
