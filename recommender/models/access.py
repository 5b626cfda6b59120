"""API keys and their scopes."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Scope(models.TextChoices):
    READ = "read"
    WRITE = "write"
    ERASE = "erase"
    AUDIENCE = "audience"
    TRACK = "track"  # makes a key publishable, and excludes the other scopes


class ApiKey(models.Model):
    """Created by `services.serving.api_keys`. Only the key's prefix and hash are stored."""

    name = models.CharField(max_length=200)
    prefix = models.CharField(max_length=12, editable=False, help_text="How the key begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The hash of the admin form submission that created the key, which makes it idempotent.
    submission_digest = models.CharField(
        max_length=64, null=True, blank=True, unique=True, editable=False
    )
    scopes = ArrayField(models.CharField(max_length=10, choices=Scope))
    rate_limit = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="Requests a second in each web process. Empty: the site's limit. 0: no limit.",
    )
    origins = ArrayField(
        models.TextField(),
        db_default=[],
        blank=True,
        help_text="For a publishable key: the sites whose pages may use it, such as "
        "https://shop.example, separated by commas.",
    )
    is_signed_only = models.BooleanField(
        "signed visitors only",
        db_default=False,
        help_text="For a publishable key: accept only the user ids that your backend has signed.",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @property
    def is_publishable(self) -> bool:
        return Scope.TRACK in self.scopes
