"""Categories, listings and their revisions."""

# ruff: noqa: DJ001 - unknown is NULL in every column, as it is null in JSON

from datetime import datetime
from typing import Any, ClassVar, Self

from django.db import models
from django.db.models import Func, Q
from django.utils import timezone
from pgvector.django import VectorField

from recommender.core.structures.hashing import hash_id
from recommender.models.columns import IdField, TransactionField


class Category(models.Model):
    category_id = IdField(primary_key=True)
    parent_id = IdField(null=True, blank=True)
    name = models.TextField()
    txid = TransactionField()

    class Meta:
        verbose_name_plural = "categories"

    def __str__(self) -> str:
        return self.name


class ListingState(models.Model):
    """The versioned fields of a listing. An unknown value is NULL."""

    class Format(models.TextChoices):
        ENGLISH = "english"
        RESERVE = "reserve"
        FIXED_PRICE = "fixed_price"
        DUTCH = "dutch"

    title = models.TextField()
    category_id = IdField(null=True, blank=True)
    seller_id = IdField(null=True, blank=True)
    listed_at = models.DateTimeField(null=True, blank=True)
    ends_at = models.DateTimeField(null=True, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    promoted_until = models.DateTimeField(null=True, blank=True)
    price = models.FloatField(null=True, blank=True)
    start_price = models.FloatField(null=True, blank=True)
    sold_price = models.FloatField(null=True, blank=True)
    quantity = models.FloatField(null=True, blank=True)
    seller_rating = models.FloatField(null=True, blank=True)
    format = models.TextField(null=True, blank=True, choices=Format)
    condition = models.TextField(null=True, blank=True)
    location = models.TextField(null=True, blank=True)
    latitude = models.FloatField(null=True, blank=True)
    longitude = models.FloatField(null=True, blank=True)
    attributes = models.JSONField(null=True, blank=True)
    updated_at = models.DateTimeField(null=True, blank=True)
    # When the state began: its updated_at or, for a change sent without one, its arrival.
    valid_from = models.DateTimeField(null=True, blank=True)

    # The field writes up to the next state, in the format of `files.merging.write_encoding`.
    written_at = models.DateTimeField(null=True, editable=False)
    writes = models.TextField(null=True, editable=False)
    # The remaining fields are derived from the writes by `files.merging.listing_history`.
    has_default_listed_at = models.BooleanField(null=True, editable=False)
    missing_since = models.DateTimeField(null=True, editable=False)  # closed by a snapshot
    relisted_at = models.DateTimeField(null=True, editable=False)
    # Earlier bids and purchases do not count, nor do those before listed_at.
    bids_from = models.DateTimeField(null=True, editable=False)
    sales_from = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.title

    def format_attributes(self) -> list[tuple[str, str]]:
        """Return (name, text) pairs for display, sorted by name. A list is joined with commas."""
        return sorted(
            (name, ", ".join(value) if isinstance(value, list) else value)
            for name, value in (self.attributes or {}).items()
        )


_CLOSING_TIMES = ("closed_at", "missing_since", "sold_at")


class ListingQuerySet(models.QuerySet["Listing"]):
    def live(self, at: datetime | None = None) -> Self:
        """Keep the listings that are for sale at `at`, by default now."""
        at = at or timezone.now()
        return self.exclude(Q(listed_at__gte=at) | Q(quantity=0) | _build_ended_condition(at))

    def filter_ended(self, at: datetime) -> Self:
        """Keep the listings that had ended or closed by `at`."""
        return self.filter(_build_ended_condition(at))


def _build_ended_condition(at: datetime) -> Q:
    return Q(*((f"{name}__lte", at) for name in ("ends_at", *_CLOSING_TIMES)), _connector=Q.OR)


class Listing(ListingState):
    """A listing's current state."""

    item_id = IdField(primary_key=True)
    key = models.BigIntegerField(unique=True, editable=False)  # hash_id(item_id)
    buy_now_price = models.FloatField(null=True, blank=True)
    url = models.TextField(null=True, blank=True)
    image_url = models.TextField(null=True, blank=True)
    # The arrival of the request that created it, or the time of a later write over HTTP.
    posted_at = models.DateTimeField(null=True, editable=False)
    # Set by `services.db.trade_outcomes` when a bid raises the price or a purchase closes the lot.
    top_bid = models.FloatField(null=True, editable=False)
    sold_at = models.DateTimeField(null=True, editable=False)
    # The closed_at as sent, if it was slightly in the future and was clamped. Identifies a retry.
    sent_closed_at = models.DateTimeField(null=True, editable=False)
    txid = TransactionField()

    objects = ListingQuerySet.as_manager()

    class Meta:
        indexes: ClassVar = [
            models.Index(fields=["seller_id"], name="listing_by_seller"),
            models.Index(fields=["listed_at"], name="listing_by_time"),
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.key = hash_id(self.item_id)
        super().save(*args, **kwargs)

    @property
    def current_price(self) -> float | None:
        """The price as served: the highest bid, where the site has sent no later price."""
        return max(
            (price for price in (self.price, self.top_bid) if price is not None), default=None
        )

    @property
    def effective_closed_at(self) -> datetime | None:
        """When the site, a snapshot or a purchase closed it."""
        return min(filter(None, (getattr(self, name) for name in _CLOSING_TIMES)), default=None)

    def load_content(self) -> ListingContent:
        """Return the description and the embedding, which are None if the listing has none."""
        return ListingContent.objects.filter(key=self.key).first() or ListingContent(key=self.key)

    def get_status(self) -> str:
        """Return live, upcoming, closed, ended or sold out."""
        now = timezone.now()
        if (closed_at := self.effective_closed_at) and closed_at <= now:
            return "closed"
        if self.ends_at and self.ends_at <= now:
            return "ended"
        if self.quantity == 0:
            return "sold out"
        return "upcoming" if self.listed_at and self.listed_at >= now else "live"


class LargeFields(models.Model):
    description = models.TextField(null=True)  # plain text
    embedding = VectorField(null=True)  # as the site sent it
    sketch = models.BinaryField(null=True)  # of `embedding`: see `core.data.embedding_sketch`

    class Meta:
        abstract = True


class ListingContent(LargeFields):
    """The large fields of a listing that has any. Lists never read them, nor do bids copy them."""

    key = models.BigIntegerField(primary_key=True)  # Listing.key

    class Meta:
        default_permissions = ()
        indexes: ClassVar = [
            models.Index(
                Func("embedding", function="vector_dims"),
                condition=Q(embedding__isnull=False),
                name="listingcontent_by_dimension",
            )
        ]

    def __str__(self) -> str:
        return str(self.key)


class Revision(ListingState, LargeFields):
    """A superseded state of a listing, which held from `valid_from` until the next one.

    A NULL `description` or `sketch` means the next state's value, and an empty one means none.
    """

    id = models.BigAutoField(primary_key=True)
    item_id = IdField()

    class Meta:
        indexes: ClassVar = [models.Index(fields=["item_id"], name="revision_by_listing")]


class Deletion(models.Model):
    """Notifies running processes that a listing was deleted."""

    key = models.BigIntegerField(primary_key=True)
    txid = TransactionField()

    def __str__(self) -> str:
        return str(self.key)


class PendingListing(models.Model):
    """The writes of a listing whose first row with a title has yet to arrive."""

    key = models.BigIntegerField(primary_key=True)
    item_id = IdField()
    written_at = models.DateTimeField()
    writes = models.TextField()
    sent_closed_at = models.DateTimeField(null=True)  # as in Listing

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.item_id)


class Tombstone(models.Model):
    """The latest takedown of a listing or a seller. See `services.privacy.tombstones`."""

    key = models.BigIntegerField(primary_key=True)
    taken_down_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.key)


class LatestSnapshot(models.Model):
    """A single row: the full snapshot that was taken last."""

    id = models.SmallIntegerField(primary_key=True, default=1, editable=False)
    taken_at = models.DateTimeField()
    keys = models.BinaryField()  # of the listings that it names, as little-endian int64

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Snapshot of {self.taken_at}"
