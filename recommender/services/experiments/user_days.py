"""Counts of lists and outcomes by experiment, user and day, which follow erasures and merges."""

# ruff: noqa: S608 - SQL is built from constants, never from input

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Any

from django.db.models import Exists, F, OuterRef
from django.dispatch import receiver
from django.utils import timezone

from recommender.models import ImpressionTotal
from recommender.models.experiments import Experiment, Tally
from recommender.services.analytics.attribution import OUTCOMES_JOIN_SQL
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import IMPRESSIONS_LOCK, lock_transaction, open_cursor
from recommender.services.db.user_rows import USER_IMPRESSIONS
from recommender.services.signals import times_shifted, user_erased, users_merged

COUNT_COLUMNS = ("lists", "untrained", "clicked", "bid", "purchased")

_INSERT_SQL = f"""
INSERT INTO recommender_tally AS stored
    (experiment_id, user_id, day, arm, first_shown_at, {", ".join(COUNT_COLUMNS)})"""
_ON_CONFLICT_SQL = """
ON CONFLICT (experiment_id, user_id, day, arm) DO UPDATE SET
    first_shown_at = least(stored.first_shown_at, excluded.first_shown_at),"""
_KEEP_LARGER_COUNTS_SQL = ", ".join(
    f"{column} = greatest(stored.{column}, excluded.{column})" for column in COUNT_COLUMNS
)
_ADD_COUNTS_SQL = ", ".join(
    f"{column} = stored.{column} + excluded.{column}" for column in COUNT_COLUMNS
)
# The subqueries hide the day from the planner, which would read all of a sparse one for each user.
_IS_COUNTED = """experiment_id = %(experiment)s
    AND shown_at >= (SELECT %(start)s) AND shown_at < (SELECT %(start)s + interval '24 hours')"""
_BATCH_LIST_COUNT = 1000
_USER_BATCHES_SQL = f"""
SELECT array_agg(user_id) FROM (
    SELECT user_id, div(sum(count(*)) OVER (ORDER BY user_id), %(batch_size)s) AS batch_number
    FROM recommender_impression WHERE {_IS_COUNTED} AND user_id IS NOT NULL GROUP BY user_id
) users GROUP BY batch_number ORDER BY batch_number"""
# A count never decreases, so it survives the deletion of its impressions, events and listings.
_AGGREGATE_DAY_SQL = f"""{_INSERT_SQL}
SELECT experiment_id, user_id, %(day)s, arm, min(shown_at), count(*),
    count(*) FILTER (WHERE fallback = 'untrained'),
    sum(clicked::int), sum(bid::int), sum(purchased::int)
FROM unnest(%(users)s::text[]) batch (batch_user_id),
    LATERAL (SELECT * FROM recommender_impression
        WHERE user_id = batch_user_id AND ({USER_IMPRESSIONS.flag}) = ANY('{{f,t}}')
            AND {_IS_COUNTED} OFFSET 0) shown,
    {OUTCOMES_JOIN_SQL}
WHERE {build_not_erased_condition("shown", "shown_at")}
GROUP BY experiment_id, user_id, arm ORDER BY user_id, arm
{_ON_CONFLICT_SQL} {_KEEP_LARGER_COUNTS_SQL}
WHERE {" OR ".join(f"excluded.{column} > stored.{column}" for column in COUNT_COLUMNS)}"""
_MERGE_USERS_SQL = f"""
WITH moved AS (
    DELETE FROM recommender_tally WHERE user_id = %(from)s AND first_shown_at <= %(until)s
    RETURNING *) {_INSERT_SQL}
SELECT experiment_id, %(to)s, day, arm, first_shown_at, {", ".join(COUNT_COLUMNS)} FROM moved
{_ON_CONFLICT_SQL} {_ADD_COUNTS_SQL}"""


def iterate_day_starts(since: datetime, until: datetime) -> Iterator[datetime]:
    """Yield the start of each UTC day that overlaps the period from `since` to `until`."""
    day_start = datetime.combine(since.astimezone(UTC).date(), time(), UTC)
    while day_start <= until:
        yield day_start
        day_start += timedelta(1)


def aggregate_user_days(experiment_id: int, since: datetime, until: datetime) -> None:
    """Recount the days from `since` to `until`.

    Merges and erasures need the lock, so a day is scanned without it and counted in batches.
    """
    for start in iterate_day_starts(since, until):
        params = {"experiment": experiment_id, "day": start.date(), "start": start}
        with open_cursor() as cursor:
            cursor.execute(_USER_BATCHES_SQL, params | {"batch_size": _BATCH_LIST_COUNT})
            batches = cursor.fetchall()
        for (user_ids,) in batches:
            with lock_transaction(IMPRESSIONS_LOCK, shared=True) as cursor:
                cursor.execute("SET LOCAL jit = off")
                cursor.execute(_AGGREGATE_DAY_SQL, params | {"users": user_ids})


def export_user_days(account: str) -> list[dict[str, Any]]:
    """Return the counts of the user `account`, for their data export."""
    user_days = Tally.objects.filter(user_id=account).order_by("first_shown_at")
    fields = ("experiment_id", "arm", "day", "first_shown_at", *COUNT_COLUMNS)
    return [dict(row) for row in user_days.values(*fields)]


def _invalidate_results(user_id: str) -> None:
    experiment_ids = Tally.objects.filter(user_id=user_id).values("experiment_id")
    Experiment.objects.filter(pk__in=experiment_ids).update(outdated_at=timezone.now())


@receiver(user_erased)
def _delete_user_days(user_id: str, **_: object) -> None:
    with lock_transaction(IMPRESSIONS_LOCK):
        _invalidate_results(user_id)
        Tally.objects.filter(user_id=user_id).delete()


@receiver(users_merged)
def _merge_user_days(
    from_user_id: str, to_user_id: str, valid_until: datetime, **_: object
) -> None:
    with lock_transaction(IMPRESSIONS_LOCK) as cursor:
        _invalidate_results(from_user_id)
        cursor.execute(
            _MERGE_USERS_SQL, {"from": from_user_id, "to": to_user_id, "until": valid_until}
        )


@receiver(times_shifted)
def _shift_experiments(seconds: int, **_: object) -> None:
    """Shift experiments by `seconds`, and delete the counts that can be rebuilt on the new days."""
    rolled_up = ImpressionTotal.objects.filter(
        experiment_id=OuterRef("experiment_id"), day=OuterRef("day")
    )
    Tally.objects.exclude(Exists(rolled_up)).delete()
    shift = timedelta(seconds=seconds)
    Experiment.objects.update(
        started_at=F("started_at") + shift, ends_at=F("ends_at") + shift, counted_at=None
    )
