"""Publishes a fresh index of the live model, for every process to map in place of its own."""

import logging
from typing import NamedTuple

from recommender.conf import get_settings
from recommender.core.data.dataset import Dataset
from recommender.core.model.artifacts import ArtifactError
from recommender.models import ModelVersion, PublishedIndex
from recommender.options import CompactionOptions
from recommender.services.changefeed.backlog import has_more_rows, is_cursor_invalid
from recommender.services.changefeed.stored_dataset import load_bounded_dataset
from recommender.services.db.locks import LockId, acquire_lock, is_lock_held
from recommender.services.db.server import require_writable_database
from recommender.services.db.sql import open_cursor
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.artifact_types import IndexArtifact, ModelArtifact
from recommender.services.registry.format_migration import migrate_models
from recommender.services.registry.text_model import is_text_model_outdated

logger = logging.getLogger(__name__)

_SERVED = """
WITH live AS (SELECT max(number) AS number FROM recommender_modelversion WHERE is_active)
SELECT number, (SELECT coalesce(max(id), 0) FROM recommender_publishedindex_v2
    WHERE version_id IS NOT DISTINCT FROM live.number) FROM live"""


class ServableModel(NamedTuple):
    artifact: ModelArtifact
    number: int | None  # None for the untrained model
    problem: str  # why it is not the model that was asked for


def get_served_ids() -> tuple[int | None, int]:
    """Return the active version's number, and the id of its newest index or 0."""
    with open_cursor() as cursor:
        version, index = cursor.execute(_SERVED, prepare=True).fetchall()[0]
    return version, index


def compact_index(*, replacing: int | None = None) -> PublishedIndex | None:
    """Publish an index after any other compaction, unless that superseded the id `replacing`."""
    require_writable_database()
    with acquire_lock(LockId.COMPACTION):
        if replacing is not None and get_served_ids()[1] not in {replacing, 0}:
            return None
        migrate_models()  # a node of the previous release may have trained one
        version = ModelVersion.get_active()
        model = load_best_model(version)
        dataset, cursor, _ = load_bounded_dataset()
        index = publish_index(version, model, dataset, cursor)
    versions.prune_versions()
    return index


def publish_index(
    version: ModelVersion | None, model: ServableModel, dataset: Dataset, cursor: str
) -> PublishedIndex:
    """Build and store an index of `dataset` for `version`. The caller holds LockId.COMPACTION."""
    index = IndexArtifact.build(model.artifact, dataset)
    with acquire_lock(LockId.STORING, shared=True):
        return PublishedIndex.objects.create(
            version=version,
            model_number=model.number,
            problem=model.problem,
            text_model=index.text_model_name,
            cursor=cursor,
            artifact=artifact_store.store_artifact(index, artifact_store.INDEX_KIND),
        )


def compact_if_due() -> PublishedIndex | None:
    if is_lock_held(LockId.TRAINING) or is_lock_held(LockId.COMPACTION):
        return None  # either ends by publishing an index
    index = PublishedIndex.objects.filter(pk=get_served_ids()[1]).first()
    if index and not (
        _is_due(index.cursor)
        or _can_restore_model(index)
        or is_text_model_outdated(index.text_model)
    ):
        return None
    return compact_index(replacing=index.pk if index else 0)


def load_model(version: ModelVersion) -> ModelArtifact:
    """Load the artifact of `version` or, if that is unreadable, the copy in its index."""
    try:
        return artifact_store.fetch_artifact(ModelArtifact, version.artifact)
    except ArtifactError:
        if (index := version.indexes.filter(model_number=version.number).first()) is None:
            raise
        return artifact_store.fetch_artifact(IndexArtifact, index.artifact).model_artifact


def _can_restore_model(index: PublishedIndex) -> bool:
    """Return whether `index` has a substitute for a model that has become readable again."""
    if index.version is None or index.model_number == index.version.number:
        return False
    try:
        load_model(index.version)
    except ArtifactError:
        return False
    return True


def _is_due(cursor: str) -> bool:
    thresholds = get_settings(CompactionOptions)
    return (
        is_cursor_invalid(cursor)
        or has_more_rows(thresholds.compact_after_listings, "listing", cursor)
        or has_more_rows(0, "deletion", cursor)  # the index still holds its text
        or has_more_rows(thresholds.compact_after_events, "event", cursor)
    )


def load_best_model(active: ModelVersion | None) -> ServableModel:
    """Return the newest readable model up to `active`, or the untrained one if `active` is None.

    Raise ArtifactError if none is readable. This node may be looking at the wrong store, so it must
    not replace the model that the others serve.
    """
    if active is None:
        return ServableModel(ModelArtifact(), None, "")
    problem = ""
    for version in [active, *ModelVersion.list_earlier()]:
        try:
            model = load_model(version)
        except ArtifactError as error:
            logger.error("%s cannot be read: %s", version, error)
            problem = problem or f"{version} cannot be read ({error}). Run `auction-recs train`."
        else:
            problem = problem and f"{problem} {version} is the fallback."
            return ServableModel(model, version.number, problem)
    raise ArtifactError(problem)
