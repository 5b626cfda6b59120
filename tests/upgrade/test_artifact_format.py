"""Format 1 models are converted whole, and an old node's indexes are left alone meanwhile."""

import json
import shutil
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
from django.db import connection

from recommender.core.model.collaborative_model import PurchasePatterns
from recommender.models import ModelVersion, PublishedIndex
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.artifact_types import IndexArtifact, ModelArtifact
from recommender.services.registry.compaction import compact_index, get_served_ids
from recommender.services.registry.upgrade import migrate_artifacts
from tests.support.api import ApiClient

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def run_sql(statement, params=()):
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(params=["local", "remote"])
def format_1_refs(request, release_directory, settings, tmp_path):
    """The released model and index by kind, stored as release 0.1.0 stores them."""
    settings.HOME_DIR = tmp_path
    store = {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    if request.param == "local":
        store = settings.STORAGES["artifacts"] | {"OPTIONS": {"location": tmp_path / "store"}}
    settings.STORAGES = settings.STORAGES | {"artifacts": store}
    with zipfile.ZipFile(release_directory / "artifacts.zip") as archive:
        archive.extractall(tmp_path / "release")
    refs = {}
    for source in (tmp_path / "release").iterdir():
        kind = source.name.split("-")[0]
        refs[kind] = artifact_store.store_directory(
            lambda target, source=source: shutil.copytree(source, target), kind
        )
    version = ModelVersion.objects.create(is_active=True, artifact=refs["model"])
    run_sql(
        "INSERT INTO recommender_publishedindex"
        " (version_id, model_number, problem, built_at, cursor, artifact)"
        " VALUES (%s, %s, '', now(), 'origin/1:1:', %s)",
        [version.pk, version.pk, json.dumps(refs["index"])],
    )
    yield refs
    run_sql("DELETE FROM recommender_publishedindex")


def list_arrays(value):
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value) if field.init]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [array for item in value for array in list_arrays(item)]
    return []


def list_stored_arrays(ref):
    with artifact_store.open_directory(ref) as directory:
        return [np.load(path).tobytes() for path in Path(directory).glob("*.npy")]


def list_converted_arrays(ref):
    """Return the sorted arrays of `ref`, with the defaults of the fields that format 1 lacks."""
    return sorted([*list_stored_arrays(ref), *list_arrays(PurchasePatterns())])


def test_every_array_of_the_model_is_converted_and_the_index_is_built_again(format_1_refs):
    rows = ({"item_id": item_id, "title": f"{item_id} 7"} for item_id in ("red", "green", "blue"))
    ApiClient().post_rows("items", *rows)
    migrate_artifacts()
    version, index = ModelVersion.objects.get(), PublishedIndex.objects.get()
    assert (index.version, index.model_number) == (version, version.pk)
    arrays = list_arrays(artifact_store.fetch_artifact(ModelArtifact, version.artifact))
    assert sorted(arrays) == list_converted_arrays(format_1_refs["model"])

    listing_index = artifact_store.fetch_artifact(IndexArtifact, index.artifact).state.index
    assert len(listing_index) == 3
    # The stored vocabulary has no single characters, which must not count as the rarest terms.
    code = listing_index.title_terms.get_codes(["7"])
    assert listing_index.count_listings(code) == 3
    assert 0 < listing_index.vocabulary.get_idf(code) < listing_index.vocabulary.idf[-1]
    migrate_artifacts()
    assert ModelVersion.objects.get().artifact == version.artifact
    assert PublishedIndex.objects.get() == index


def test_a_new_node_publishes_beside_an_old_nodes_index_and_deletes_it_a_day_later(format_1_refs):
    old_rows = run_sql("SELECT * FROM recommender_publishedindex")
    assert get_served_ids()[1] == 0
    index = compact_index()
    assert (index.problem, index.model_number) == ("", ModelVersion.objects.get().pk)
    assert not index.artifact["name"].startswith(("index-", "model-"))  # which an old node prunes
    assert run_sql("SELECT * FROM recommender_publishedindex") == old_rows
    assert list_stored_arrays(format_1_refs["index"])

    run_sql("UPDATE recommender_publishedindex SET built_at = now() - interval '25 hours'")
    assert versions.prune_versions() == len(format_1_refs)
    assert not run_sql("SELECT * FROM recommender_publishedindex")
    assert artifact_store.fetch_artifact(IndexArtifact, index.artifact).state.model.ranker.network


def test_a_damaged_model_is_recovered_from_its_index(format_1_refs, caplog):
    ModelVersion.objects.update(artifact=format_1_refs["model"] | {"checksum": "0"})
    migrate_artifacts()
    assert "was not converted" in caplog.text
    recovered = artifact_store.fetch_artifact(ModelArtifact, ModelVersion.objects.get().artifact)
    assert sorted(list_arrays(recovered)) == list_converted_arrays(format_1_refs["model"])
    assert PublishedIndex.objects.get().problem == ""
