"""Which model version is live: activation, rollback and pruning."""

from django.db.models import Max
from django.utils import timezone

from recommender.conf import get_settings
from recommender.core.model.artifacts import ArtifactError
from recommender.models import ModelVersion, PublishedIndex, TrainingRun, TrainingStage
from recommender.options import VersionRetention
from recommender.services.db.locks import LockId, is_lock_held, try_lock
from recommender.services.db.server import require_writable_database
from recommender.services.db.sql import ACTIVATION_LOCK, lock_transaction
from recommender.services.registry import artifact_store
from recommender.services.registry.artifact_types import ModelArtifact
from recommender.services.registry.embedding_table import keep_partitions
from recommender.services.registry.format_migration import delete_format_1_artifacts
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.registry.version_errors import VersionError, VersionSupersededError


def activate_version(
    version: ModelVersion, index: PublishedIndex, *, replacing: ModelVersion | None
) -> None:
    """Save and activate `version` and `index`, unless `replacing` is no longer active."""
    with lock_transaction(ACTIVATION_LOCK):
        active = ModelVersion.get_active()
        if active != replacing:
            raise VersionSupersededError(f"{active} was made live in the meantime, and stays so.")
        _set_active(version)
        index.version = version
        index.model_number = version.number
        index.save()


def roll_back(number: int | None = None) -> ModelVersion:
    """Activate version `number`, by default that of `ModelVersion.find_rollback_target`."""
    with lock_transaction(ACTIVATION_LOCK):
        if number is None:
            version = ModelVersion.find_rollback_target()
        else:
            version = ModelVersion.objects.filter(pk=number).first()
        if version is None:
            kept = ", ".join(map(str, ModelVersion.objects.values_list("pk", flat=True))) or "none"
            requested = "earlier version" if number is None else f"version {number}"
            raise VersionError(f"There is no {requested}. Versions kept: {kept}.")
        try:
            artifact_store.fetch_artifact(ModelArtifact, version.artifact)
        except (ArtifactError, StoreUnavailableError) as error:
            raise VersionError(f"{version} cannot be served: {error}") from error
        if version.activated_at and not version.rolled_back_at:
            ModelVersion.objects.filter(
                activated_at__gt=version.activated_at, rolled_back_at=None
            ).update(rolled_back_at=timezone.now())
        _set_active(version)
    return version


def replace_artifact(version: ModelVersion, artifact: artifact_store.ArtifactRef) -> None:
    """Give `version` a new `artifact`. The next `prune_versions` deletes the previous one."""
    with lock_transaction(ACTIVATION_LOCK):  # a concurrent rollback saves every field
        ModelVersion.objects.filter(pk=version.pk).update(artifact=artifact)


def prune_versions() -> int:
    """Delete old versions, superseded indexes, and whatever a killed run left in the store.

    Return the number of deleted artifacts. Do nothing while another process is storing one.
    """
    require_writable_database()  # a standby may lack the rows of the newest artifacts
    with try_lock(LockId.STORING) as is_acquired:
        if not is_acquired:
            return 0
        with lock_transaction(ACTIVATION_LOCK):
            _delete_old_rows()
        keep_partitions({version.training_number for version in ModelVersion.objects.all()})
        names = _load_artifact_names()
        artifact_store.evict_cached(keep=names)
        return artifact_store.delete_unreferenced(names) + delete_format_1_artifacts(names)


def prune_local_cache() -> None:
    """Delete this node's copies of the artifacts that any node has pruned."""
    if artifact_store.has_cache() and not is_lock_held(LockId.STORING):
        artifact_store.evict_cached(keep=_load_artifact_names())


def _load_artifact_names() -> set[str]:
    models = (ModelVersion, PublishedIndex, TrainingStage)
    rows = (row for model in models for row in model.objects.only("artifact"))
    return {row.artifact["name"] for row in rows if row.artifact}


def _set_active(version: ModelVersion) -> None:
    ModelVersion.objects.filter(is_active=True).update(is_active=False)
    version.is_active = True
    version.activated_at = timezone.now()
    version.rolled_back_at = None
    version.save()


def _delete_old_rows() -> None:
    TrainingStage.objects.exclude(run__status=TrainingRun.Status.RUNNING).delete()
    active = ModelVersion.get_active()
    previous = ModelVersion.find_rollback_target()
    indexed_numbers = {version.number for version in (active, previous) if version}
    newest = ModelVersion.objects.values("pk")[: get_settings(VersionRetention).keep_versions]
    ModelVersion.objects.exclude(pk__in=indexed_numbers).exclude(pk__in=newest).delete()
    indexes = PublishedIndex.objects.order_by()
    retained = indexes.filter(version__in=indexed_numbers) if active else indexes
    indexes.exclude(
        pk__in=retained.values("version").annotate(last=Max("pk")).values("last")
    ).delete()
