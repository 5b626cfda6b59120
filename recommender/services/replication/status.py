"""The health of a process's replica."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IndexStatus:
    is_loaded: bool = False
    version: int | None = None  # of the served model; None if it is untrained
    index_lag_seconds: float = 0.0  # since the start of the last completed synchronization
    model_age_seconds: float | None = None
    text_model: str | None = None  # the name of the index's text encoder
    is_store_unavailable: bool = False  # at the last attempt to load or publish an index
    error: str = ""  # empty only while all of the live model is served, from a complete index
