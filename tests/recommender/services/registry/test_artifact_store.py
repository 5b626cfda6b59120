import shutil

import numpy as np
import pytest
from django.core.files.storage import storages

from recommender.core.index.vocabulary import Vocabulary
from recommender.core.model.artifacts import ArtifactError
from recommender.services.registry import artifact_store

pytestmark = pytest.mark.usefixtures("fresh_runtime")

VALUE = Vocabulary(idf=np.arange(10_000, dtype=np.float32))


@pytest.fixture
def cache(settings, tmp_path, monkeypatch):
    """The local cache directory of a remote store."""
    in_memory = {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    settings.STORAGES = settings.STORAGES | {"artifacts": in_memory}
    settings.HOME_DIR = tmp_path
    monkeypatch.setattr(artifact_store, "_PART_BYTES", 4096)
    return tmp_path / "artifact-cache"


def test_a_damaged_cache_is_fetched_again_and_a_damaged_store_is_refused(cache):
    ref = artifact_store.store_artifact(VALUE, artifact_store.MODEL_KIND)
    (cache / ref["name"] / "a.idf.npy").write_bytes(b"spoiled")
    np.testing.assert_array_equal(artifact_store.fetch_artifact(Vocabulary, ref).idf, VALUE.idf)
    shutil.rmtree(cache)
    storages["artifacts"].delete(f"{ref['name']}/zip.00003")
    with pytest.raises(ArtifactError):
        artifact_store.fetch_artifact(Vocabulary, ref)


def test_the_cache_and_the_store_are_pruned(cache):
    refs = [artifact_store.store_artifact(VALUE, artifact_store.INDEX_KIND) for _ in range(5)]
    assert len(list(cache.iterdir())) == 3
    assert artifact_store.delete_unreferenced({refs[0]["name"]}) == 4
    assert len(artifact_store.fetch_artifact(Vocabulary, refs[0])) == len(VALUE)
