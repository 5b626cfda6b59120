"""The audit log of takedowns, exports and erasures, and the deletions that they left pending."""

from typing import ClassVar

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from recommender.models.columns import IdField


class PrivacyAction(models.Model):
    """A takedown, an export or an erasure. The id that it was for is stored only as a hash."""

    class Kind(models.TextChoices):
        TAKEDOWN = "takedown"
        EXPORT = "export"
        ERASURE = "erasure"

    kind = models.TextField(choices=Kind)
    actor = models.TextField(db_default="")  # an API key or a staff user; empty for a Python call
    id_field = models.TextField()  # item_id, seller_id or user_id
    id_hash = models.TextField()  # SHA-256, in hexadecimal
    row_count = models.BigIntegerField(default=0)  # listings for a takedown, otherwise events
    requested_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)  # NULL while its Scrub exists

    class Meta:
        ordering: ClassVar = ["-id"]
        default_permissions = ("view",)
        indexes: ClassVar = [
            models.Index(fields=["requested_at"], name="privacy_action_by_time"),
            models.Index(fields=["id_hash"], name="privacy_action_by_id"),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} by {self.id_field}"


class Scrub(models.Model):
    """Rows that readers already exclude, and that `services.privacy.scrubbing` has yet to delete.

    It is deleted after its last step, and the ids that it holds with it.
    """

    class Step(models.TextChoices):
        """In order of priority. The last three scan a whole table."""

        LISTINGS = "listings"
        USER_EVENTS = "user_events"
        USER_IMPRESSIONS = "user_impressions"
        EMBEDDINGS = "embeddings"
        BATCH_LISTS = "batch_lists"
        REJECTED_ROWS = "rejected_rows"
        IMPRESSION_ITEMS = "impression_items"

    action = models.OneToOneField(PrivacyAction, models.PROTECT, null=True)  # NULL for retention
    created_at = models.DateTimeField(default=timezone.now)
    steps = ArrayField(models.TextField(choices=Step))  # the remaining ones, in order
    position = models.BigIntegerField(null=True)  # the first step's checkpoint; NULL at its start
    until = models.DateTimeField()  # later events and impressions are kept
    user_id = IdField(null=True)
    merged_user_ids = ArrayField(models.TextField(), default=list)
    seller_id = IdField(null=True)
    item_ids = ArrayField(models.TextField(), default=list)

    class Meta:
        default_permissions = ()
        indexes: ClassVar = [
            models.Index(
                fields=["user_id"], condition=Q(user_id__isnull=False), name="scrub_by_user"
            )
        ]

    def __str__(self) -> str:
        return f"Scrub {self.pk}"


def build_is_erased(time_field: str) -> Exists:
    """Return whether a pending erasure covers a row, which has a user_id and `time_field`."""
    return Exists(
        Scrub.objects.filter(user_id=OuterRef("user_id"), until__gte=OuterRef(time_field))
    )
