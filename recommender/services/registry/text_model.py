"""Provides the pretrained text encoder that the settings name, from this node's cache."""

import logging
import math
import shutil
import time
from collections.abc import Callable
from functools import lru_cache

from recommender.core.model.artifacts import ArtifactError, load_artifact
from recommender.core.vectors.text_encoder import TextEncoder
from recommender.services.registry.text_model_cache import (
    cache_text_model,
    get_cache_directory,
    get_text_model_name,
)

logger = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 3600


def load_text_encoder(fallback: TextEncoder | None = None) -> TextEncoder | None:
    """Map the configured encoder from the cache, or else return `fallback`. Never download.

    Return None if the text model is off.
    """
    if (name := get_text_model_name()) is None:
        return None
    try:
        return load_artifact(TextEncoder, get_cache_directory(name))
    except ArtifactError:
        return fallback


def is_text_model_outdated(name_in_use: str) -> bool:
    """Return whether this node can replace `name_in_use`, "" for none, by the configured model."""
    if (name := get_text_model_name()) is None:
        return bool(name_in_use)
    return name != name_in_use and load_text_encoder() is not None


def fetch_text_encoder(report: Callable[[str], object] = logger.info) -> TextEncoder | None:
    """Like `load_text_encoder`, but first fill the cache. `report` receives the outcome."""
    name = get_text_model_name()
    if name is not None and get_cache_directory(name).exists() and load_text_encoder() is None:
        shutil.rmtree(get_cache_directory(name), ignore_errors=True)  # it is damaged
    cache_text_model(report)
    return load_text_encoder()


def fetch_text_encoder_hourly() -> None:
    """For a frequent task, which must not wait for a failing download on every run."""
    _fetch_once_per_interval(math.floor(time.monotonic() / _RETRY_INTERVAL_SECONDS))


@lru_cache(1)
def _fetch_once_per_interval(_interval_number: int) -> None:
    fetch_text_encoder()
