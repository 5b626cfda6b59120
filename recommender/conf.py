"""Cached access to the options dataclasses, such as those of `recommender.options`."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from recommender.option_parsing import read_options

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def get_settings[Options: DataclassInstance](options_class: type[Options]) -> Options:
    """Return `options_class` filled from `settings.AUCTION_RECS`, then from the environment."""
    options: Options = _read_cached(options_class)
    return options


@cache
def _read_cached(options_class: Any) -> Any:
    return read_options(options_class, settings.AUCTION_RECS)


@receiver(setting_changed)
def _clear_cache(**_: object) -> None:
    _read_cached.cache_clear()
