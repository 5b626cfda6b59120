"""Converts stored models from artifact format 1 to format 2. Indexes are built again instead.

Format 1 indexes keep a table and a name prefix of their own. During a rolling upgrade, old and new
nodes therefore neither read nor prune each other's.
"""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from recommender.core.model.artifacts import ROOT_NAME, ArtifactError, read_manifest, write_manifest
from recommender.models import ModelVersion
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.db.sql import open_cursor
from recommender.services.registry import artifact_store, format_1
from recommender.services.registry.artifact_store import MODEL_KIND, ArtifactRef

logger = logging.getLogger(__name__)

_FORMAT_1_PREFIXES = ("model-", "index-")
_RENAMES_BY_FIELDS = {frozenset(renames): renames for renames in format_1.FIELD_NAMES.values()}
_INDEX_REFS = """
SELECT artifact FROM recommender_publishedindex WHERE model_number = %s ORDER BY id DESC"""
# The migration dates every row, and a running old node publishes new ones.
_IS_FORMAT_1_IN_USE = """
SELECT EXISTS (SELECT FROM recommender_publishedindex WHERE built_at > now() - interval '1 day')"""


def migrate_models() -> None:
    """Convert each version that has format 1. The caller holds LockId.COMPACTION.

    An unreadable one is recovered from the copy in its index, if there is one.
    """
    for version in filter_format_1_versions():
        with acquire_lock(LockId.STORING, shared=True):
            refs = (_convert_model(ref) for ref in (version.artifact, *_load_index_refs(version)))
            if ref := next(filter(None, refs), None):
                ModelVersion.objects.filter(pk=version.pk).update(artifact=ref)


def delete_format_1_artifacts(referenced_names: set[str]) -> int:
    """Delete them once no old node has published an index for a day. Return their count."""
    with open_cursor() as cursor:
        if cursor.execute(_IS_FORMAT_1_IN_USE).fetchall()[0][0]:
            return 0
        cursor.execute("DELETE FROM recommender_publishedindex")
    return artifact_store.delete_unreferenced(referenced_names, _FORMAT_1_PREFIXES)


def filter_format_1_versions() -> QuerySet[ModelVersion]:
    return ModelVersion.objects.filter(artifact__name__startswith=_FORMAT_1_PREFIXES[0])


def has_format_1_index() -> bool:
    with open_cursor() as cursor:
        return bool(cursor.execute("SELECT FROM recommender_publishedindex LIMIT 1").rowcount)


def _load_index_refs(version: ModelVersion) -> list[ArtifactRef]:
    with open_cursor() as cursor:
        return [ref for (ref,) in cursor.execute(_INDEX_REFS, [version.pk], binary=True)]


def _convert_model(ref: ArtifactRef) -> ArtifactRef | None:
    """Return a format 2 copy of the model in the model or index `ref`; None if it is unreadable."""
    try:
        with artifact_store.open_directory(ref) as source_directory:
            root = read_manifest(source_directory, expected_version=1)
        if "snapshot" in root:
            root = {"model": root["snapshot"]["model"], "clusters": root["clusters"]}
        write_copy = partial(_write_copy, root, source_directory)
        return artifact_store.store_directory(write_copy, MODEL_KIND)
    except ArtifactError as error:
        logger.error("%s was not converted to the current format: %s", ref["name"], error)
        return None


def _write_copy(root: Any, source_directory: Path, output_directory: Path) -> None:
    def convert_node(node: Any, path: str) -> Any:
        if isinstance(node, list):
            return [convert_node(item, f"{path}.{index}") for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"array"}:
            source = source_directory / Path(node["array"]).name
            shutil.copyfile(source, output_directory / f"{path}.npy")
            return {"array": f"{path}.npy"}
        return {
            name: convert_node(item, f"{path}.{name}") for name, item in _rename_keys(node).items()
        }

    output_directory.mkdir(parents=True)
    write_manifest(convert_node(root, ROOT_NAME), output_directory)


def _rename_keys(node: dict[str, Any]) -> dict[str, Any]:
    renames = _RENAMES_BY_FIELDS.get(frozenset(node), {})
    if renames is format_1.FIELD_NAMES["Ranker"]:
        node = node | {
            "features": [format_1.FEATURE_NAMES.get(name, name) for name in node["features"]],
            "sources": [format_1.GENERATOR_NAMES.get(name, name) for name in node["sources"]],
            "validation": {
                format_1.VALIDATION_KEYS.get(key, key): recall
                for key, recall in node["validation"].items()
            },
        }
    return {renames.get(name, name): item for name, item in node.items()}
