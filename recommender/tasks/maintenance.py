"""Idempotent tasks that maintain the index, the embeddings and the tables."""

from typing import Annotated

from annotated_types import Interval
from celery import shared_task

from recommender.services.db.locks import LockId, is_lock_held

_SCRUB_SECONDS = 45  # of each minute, so that other tasks get the worker in between


@shared_task(name="recommender.compact")
def compact(replacing: Annotated[int | None, Interval(ge=0, le=2**63 - 1)] = None) -> None:
    """Compact if due, or replace the index with id `replacing`, which a web process cannot use."""
    from recommender.services.registry import compaction, text_model, versions
    from recommender.services.training.runs import mark_interrupted_runs_failed

    mark_interrupted_runs_failed()
    versions.prune_local_cache()
    if replacing is None:
        text_model.fetch_text_encoder_hourly()
        compaction.compact_if_due()
    else:
        compaction.compact_index(replacing=replacing)


@shared_task(name="recommender.embed_listings")
def embed_listings() -> int:
    from recommender.services.registry import versions
    from recommender.services.training import embeddings

    versions.prune_local_cache()
    return 0 if is_lock_held(LockId.EMBEDDING) else embeddings.embed_listings()


@shared_task(name="recommender.redact_versions")
def redact_versions() -> None:
    from recommender.services.training import redaction

    redaction.redact_versions()


@shared_task(name="recommender.scrub_deleted_data")
def scrub_deleted_data() -> None:
    from recommender.services.privacy import scrubbing

    scrubbing.run_scrubs(_SCRUB_SECONDS)


@shared_task(name="recommender.clean_up")
def clean_up() -> dict[str, int]:
    from recommender.services import maintenance

    return maintenance.clean_up()
