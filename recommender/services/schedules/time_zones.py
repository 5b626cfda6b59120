"""A crontab follows AUCTION_RECS_TIME_ZONE, unless an operator gave it a time zone."""

from functools import cache
from zoneinfo import available_timezones

from django.conf import settings
from django.db.models.signals import post_save
from django.dispatch import receiver
from django_celery_beat.models import CrontabSchedule

from recommender.models import FixedTimeZone


@cache
def list_time_zones() -> list[str]:
    return sorted(available_timezones())


def apply_site_time_zone() -> None:
    """Only beat calls this. A command may be run from a shell that lacks the site's settings."""
    following = CrontabSchedule.objects.filter(fixed_time_zone=None)
    following.exclude(timezone=settings.TIME_ZONE).update(timezone=settings.TIME_ZONE)


def pin_time_zone(crontab: CrontabSchedule) -> None:
    FixedTimeZone.objects.get_or_create(crontab=crontab)


@receiver(post_save, sender=CrontabSchedule)
def _pin_other_time_zone(instance: CrontabSchedule, **_: object) -> None:
    if str(instance.timezone) != settings.TIME_ZONE:
        pin_time_zone(instance)
