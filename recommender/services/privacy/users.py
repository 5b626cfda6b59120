"""Merges, exports and erases users."""

# ruff: noqa: S608 - statements are built from constants, never from input

from datetime import datetime
from typing import Any

from django.db.models import Q
from django.utils import timezone

from recommender.core.data.dataset import EventType
from recommender.core.structures.hashing import hash_id
from recommender.files.errors import DataError
from recommender.files.schema import EVENT_FIELDS, EVENT_TYPES
from recommender.models import Alias, BatchList, Erasure, Event, Impression, PrivacyAction, Scrub
from recommender.services.analytics.impressions import export_impressions
from recommender.services.db.server import require_writable_database
from recommender.services.db.sql import USERS_LOCK, Cursor, lock_transaction
from recommender.services.db.user_rows import USER_EVENTS, USER_IMPRESSIONS
from recommender.services.experiments.user_days import export_user_days
from recommender.services.privacy.audit import record_action
from recommender.services.privacy.hashing import hash_text
from recommender.services.privacy.id_validation import validate_id
from recommender.services.privacy.scrubbing import finish_scrubs, start_scrub
from recommender.services.signals import user_erased, users_merged

_IMPRESSION = EventType.IMPRESSION.value
# Comparing with _IMPRESSION lets the subquery use the unique index, which has that expression.
_DROP_SHARED_EVENTS = f"""
DELETE FROM recommender_event visitor WHERE {USER_EVENTS.range_condition} AND EXISTS (
    SELECT FROM recommender_event account
    WHERE account.user_id = %(to)s
        AND (account.type = {_IMPRESSION}) = (visitor.type = {_IMPRESSION})
        AND account.timestamp = visitor.timestamp
        AND account.listing_key = visitor.listing_key AND account.fingerprint = visitor.fingerprint
    OFFSET 0)"""
# A record begins with its user's key. The txid stays, so followers count no event twice.
_MOVE_EVENTS = f"""
UPDATE recommender_event SET user_id = %(to)s, record = overlay(record PLACING %(key)s FROM 1)
WHERE {USER_EVENTS.range_condition}"""
_ERASURE_STEPS = (Scrub.Step.USER_EVENTS, Scrub.Step.USER_IMPRESSIONS, Scrub.Step.REJECTED_ROWS)
_SAVE_ERASURES = """
INSERT INTO recommender_erasure AS stored (user_hash, erased_until)
SELECT * FROM unnest(%s::text[], %s::timestamptz[])
ON CONFLICT (user_hash) DO UPDATE
SET erased_until = greatest(stored.erased_until, excluded.erased_until)"""


def merge_users(from_user_id: str, to_user_id: str, merged_at: datetime | None = None) -> int:
    """Move the visitor's events dated up to `merged_at` to the account, and return their count.

    Late events dated up to then follow. Later ones start a new history under the visitor id,
    because the next person may be using the same browser. `merged_at` defaults to now; with it,
    a repeated call changes nothing.
    """
    visitor_id = validate_id("from_user_id", from_user_id)
    account_id = validate_id("to_user_id", to_user_id)
    pending_erasures = Scrub.objects.filter(user_id__in=[visitor_id, account_id])
    moved_count = 0
    while True:
        # A pending erasure covers rows by user id and time, so none may move in or out of it.
        finish_scrubs(pending_erasures)
        with lock_transaction(USERS_LOCK) as cursor:
            if pending_erasures.exists():
                continue
            batch_count, is_complete = _merge_batch(cursor, visitor_id, account_id, merged_at)
        moved_count += batch_count
        if is_complete:
            return moved_count


def _merge_batch(
    cursor: Cursor, visitor_id: str, account_id: str, merged_at: datetime | None
) -> tuple[int, bool]:
    """Merge up to `merged_at` or, for a long history, up to an earlier time.

    Return the number of moved events, and whether the merge is complete.
    """
    # The reverse of an earlier merge would give the account's history to the visitor id.
    reverse_aliases = Alias.objects.filter(from_user_id=account_id, to_user_id=visitor_id)
    if visitor_id == account_id or reverse_aliases.exists():
        return 0, True
    valid_after = _load_history_start(visitor_id)
    if merged_at and valid_after and merged_at <= valid_after:
        _check_merge_is_repeat(visitor_id, account_id, merged_at)
        return 0, True
    merge_end = merged_at or _load_history_end(cursor, visitor_id)
    if valid_after:
        merge_end = max(merge_end, valid_after)
    valid_until = min(
        rows.find_batch_end(cursor, visitor_id, valid_after, merge_end)
        for rows in (USER_EVENTS, USER_IMPRESSIONS)
    )
    params = {
        "user": visitor_id,
        "to": account_id,
        "after": None,
        "until": valid_until,
        "key": hash_id(account_id).to_bytes(8, "little", signed=True),
    }
    cursor.execute(_DROP_SHARED_EVENTS, params)
    moved_count = cursor.execute(_MOVE_EVENTS, params).rowcount
    _redirect_aliases(visitor_id, account_id, valid_until)
    _save_alias(visitor_id, account_id, valid_after, valid_until)
    users_merged.send(
        Alias, from_user_id=visitor_id, to_user_id=account_id, valid_until=valid_until
    )
    return moved_count, valid_until == merge_end


def export_user(user_id: str, *, actor: str = "") -> dict[str, Any]:
    """Return all that is stored under `user_id`, oldest first, and the ids merged into it.

    What a merge has moved from `user_id` to an account is that account's, and is left out.
    Raise ReadOnlyDatabaseError if the export cannot be recorded in the audit log.
    """
    user_id = validate_id("user_id", user_id)
    require_writable_database()
    events = Event.objects.exclude_erased().filter(user_id=user_id).order_by("timestamp", "id")
    rows = [row | {"type": EVENT_TYPES[row["type"]]} for row in events.values(*EVENT_FIELDS)]
    batch_lists = BatchList.objects.filter(user_id=user_id).exclude(csv_rows=None)
    record_action(PrivacyAction.Kind.EXPORT, "user_id", user_id, actor, len(rows))
    return {
        "user_id": user_id,
        "merged_user_ids": list(load_merged_ids(user_id)),
        "events": rows,
        "impressions": export_impressions(user_id),
        "experiment_days": export_user_days(user_id),
        "batch_lists": list(batch_lists.values_list("csv_rows", flat=True)),
    }


def has_user_data(user_id: str) -> bool:
    """Return whether `export_user` would return anything for `user_id`."""
    return (
        Event.objects.exclude_erased().filter(user_id=user_id).exists()
        or Impression.objects.exclude_erased().filter(user_id=user_id).exists()
        or BatchList.objects.filter(user_id=user_id).exclude(csv_rows=None).exists()
        or bool(load_merged_ids(user_id) or export_user_days(user_id))
    )


def erase_user(user_id: str, *, actor: str = "") -> int:
    """Erase what `export_user` returns for `user_id`, and return the number of erased events.

    Readers exclude the rows from now on, and a scrub deletes those beyond the first batch.
    An id that was merged into `user_id` keeps the history that it has had since.
    """
    user_id = validate_id("user_id", user_id)
    event_count = Event.objects.exclude_erased().filter(user_id=user_id).count()
    with lock_transaction(USERS_LOCK) as cursor:
        history_end = _load_history_end(cursor, user_id)
        merge_times = load_merged_ids(user_id)
        end_times = merge_times | {user_id: history_end}
        cursor.execute(_SAVE_ERASURES, [list(map(hash_text, end_times)), list(end_times.values())])
        Alias.objects.filter(to_user_id=user_id).delete()
        action = record_action(PrivacyAction.Kind.ERASURE, "user_id", user_id, actor, event_count)
        scrub = Scrub.objects.create(
            action=action,
            steps=list(_ERASURE_STEPS),
            until=history_end,
            user_id=user_id,
            merged_user_ids=list(merge_times),
        )
        user_erased.send(Erasure, user_id=user_id, erased_until=history_end)
    start_scrub(scrub)
    return event_count


def load_merged_ids(account_id: str) -> dict[str, datetime]:
    """Return the ids merged into `account_id`, sorted, each with the time of its last merge."""
    aliases = Alias.objects.filter(to_user_id=account_id).order_by("from_user_id", "valid_until")
    return dict(aliases.values_list("from_user_id", "valid_until"))


def _load_history_start(user_id: str) -> datetime | None:
    """Return the time up to which the events of `user_id` are already merged or erased."""
    aliases = Alias.objects.filter(from_user_id=user_id)
    erasures = Erasure.objects.filter(user_hash=hash_text(user_id))
    times = [
        *aliases.order_by("-valid_until").values_list("valid_until", flat=True)[:1],
        *erasures.values_list("erased_until", flat=True),
    ]
    return max(times, default=None)


def _load_history_end(cursor: Cursor, user_id: str) -> datetime:
    """Return now, or the time of the user's last event if its sender's clock was ahead."""
    now = timezone.now()
    return max(now, USER_EVENTS.find_last_time(cursor, user_id) or now)


def _build_starts_before_filter(time: datetime) -> Q:
    return Q(valid_after__isnull=True) | Q(valid_after__lt=time)


def _check_merge_is_repeat(visitor_id: str, account_id: str, merged_at: datetime) -> None:
    """Raise DataError if a later merge has given the events at `merged_at` to another account."""
    covering = Alias.objects.filter(
        _build_starts_before_filter(merged_at), from_user_id=visitor_id, valid_until__gt=merged_at
    )
    if covering.exclude(to_user_id=account_id).exists():
        raise DataError(
            f"timestamp {merged_at.isoformat()} precedes a merge of from_user_id into another "
            "account, which already has these events. Send a visitor id's merges in time order."
        )


def _redirect_aliases(old_account_id: str, new_account_id: str, valid_until: datetime) -> None:
    """Point the aliases of `old_account_id` at `new_account_id` for times up to `valid_until`."""
    aliases = Alias.objects.filter(
        _build_starts_before_filter(valid_until), to_user_id=old_account_id
    )
    for alias in aliases.filter(valid_until__gt=valid_until):
        _save_alias(alias.from_user_id, new_account_id, alias.valid_after, valid_until)
        alias.valid_after = valid_until
        alias.save()
    ended = Alias.objects.filter(to_user_id=old_account_id, valid_until__lte=valid_until)
    ended.update(to_user_id=new_account_id)


def _save_alias(
    visitor_id: str, account_id: str, valid_after: datetime | None, valid_until: datetime
) -> None:
    """Extend the adjacent alias of the same two ids, or else create one."""
    user_ids = {"from_user_id": visitor_id, "to_user_id": account_id}
    aliases = Alias.objects.filter(**user_ids)
    if not (
        valid_after and aliases.filter(valid_until=valid_after).update(valid_until=valid_until)
    ):
        Alias.objects.create(valid_after=valid_after, valid_until=valid_until, **user_ids)
