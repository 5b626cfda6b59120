"""Installation-wide state."""

from django.db import models


class Site(models.Model):
    """A single row."""

    id = models.SmallIntegerField(primary_key=True, default=1, editable=False)
    time_offset = models.BigIntegerField(
        null=True, blank=True, help_text="Seconds that --shift-to-now has added to every time."
    )
    is_demo = models.BooleanField(default=False)

    def __str__(self) -> str:
        return "Site"

    @classmethod
    def get_current(cls) -> Site:
        return cls.objects.get_or_create(pk=1)[0]
