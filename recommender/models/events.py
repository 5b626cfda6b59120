"""User events, merges of user ids, and erasures."""

# ruff: noqa: DJ001 - unknown is NULL in every column, as it is null in JSON

from typing import ClassVar, Self

from django.db import models
from django.db.models import F, Q
from django.db.models.lookups import Exact

from recommender.core.data.dataset import FEEDBACK_TYPES, EventType
from recommender.models.columns import IdField, TransactionField
from recommender.models.privacy import build_is_erased


class EventQuerySet(models.QuerySet["Event"]):
    def exclude_erased(self) -> Self:
        """Omit the rows that an erasure has yet to delete."""
        return self.filter(~build_is_erased("timestamp"))


class Event(models.Model):
    """Written by `services.ingestion`, which fills the derived columns.

    There are no foreign keys, because an event may arrive before its listing or category.
    """

    id = models.BigAutoField(primary_key=True)
    user_id = IdField()
    timestamp = models.DateTimeField()
    type = models.SmallIntegerField(
        choices=[(kind.value, kind.name.lower().replace("_", " ")) for kind in EventType]
    )
    session_id = IdField(null=True, blank=True)
    item_id = IdField(null=True, blank=True)
    category_id = IdField(null=True, blank=True)
    query = models.TextField(null=True, blank=True)
    filters = models.JSONField(null=True, blank=True)
    amount = models.FloatField(null=True, blank=True)
    event_id = IdField(null=True, blank=True)
    request_id = IdField(null=True, blank=True)

    listing_key = models.BigIntegerField(editable=False)  # hash_id(item_id)
    fingerprint = models.BigIntegerField(editable=False)  # of event_id, or else of the content
    record = models.BinaryField()  # packed by `files.encoding.event_records`
    # Copies for the covering index, whose row size is limited. Both are NULL if they exceed it.
    short_query = models.TextField(null=True, editable=False)
    short_filters = models.TextField(null=True, editable=False)
    txid = TransactionField()

    objects = EventQuerySet.as_manager()

    class Meta:
        indexes: ClassVar = [
            models.Index(fields=["timestamp"], name="event_by_time"),
            models.Index(
                fields=["listing_key", "timestamp"],
                condition=Q(type__in=[EventType.BID.value, EventType.PURCHASE.value]),
                name="trade_by_listing",
            ),
            models.Index(
                fields=["request_id"],
                condition=Q(request_id__isnull=False),
                name="event_by_request",
            ),
            # A dismissal applies long after it has left the user's newest events.
            models.Index(
                fields=["user_id", "timestamp"],
                include=["listing_key", "type"],
                condition=Q(type__in=[member.value for member in FEEDBACK_TYPES]),
                name="feedback_by_user",
            ),
        ]
        constraints: ClassVar = [
            # One index both rejects duplicates and yields a user's newest events, in the
            # engine's order and without scanning impressions. It covers every column of a
            # history, because each of a user's events is on a different heap page.
            models.UniqueConstraint(
                F("user_id"),
                Exact(F("type"), EventType.IMPRESSION.value),
                F("timestamp"),
                F("listing_key"),
                F("fingerprint"),
                include=["type", "record", "short_query", "short_filters"],
                name="event_by_user",
            ),
            models.UniqueConstraint(
                fields=["event_id"], condition=Q(event_id__isnull=False), name="event_by_id"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_type_display()} by {self.user_id}"


class Alias(models.Model):
    """A merge: `from_user_id`'s events dated in (valid_after, valid_until] are `to_user_id`'s.

    One visitor id's intervals never overlap. Reads ignore aliases: they only route late writes.
    """

    id = models.BigAutoField(primary_key=True)
    from_user_id = IdField(db_index=True)
    to_user_id = IdField(db_index=True)
    valid_after = models.DateTimeField(null=True)  # NULL: no lower bound
    valid_until = models.DateTimeField()

    class Meta:
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return f"{self.from_user_id} was {self.to_user_id} until {self.valid_until}"


class Erasure(models.Model):
    """The hash of an erased user's id, kept to reject their old events."""

    user_hash = IdField(primary_key=True)
    erased_until = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.user_hash)
