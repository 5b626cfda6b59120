"""A rollback returns to the model that was live before, from the command and the console."""

import re

import pytest
from django.core.management import call_command

from recommender.admin.base import reverse_admin_url
from recommender.models import ModelVersion, PublishedIndex
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.artifact_types import ModelArtifact


@pytest.fixture
def publish_version(db):
    """Return a function that activates a new version and prunes, as a training or rebuild does."""
    artifact = artifact_store.store_artifact(ModelArtifact(), artifact_store.MODEL_KIND)

    def publish(*, is_rebuild=False):
        active = ModelVersion.get_active()
        refresh_of = active.training_number if is_rebuild else None
        version = ModelVersion(artifact=artifact, refresh_of=refresh_of)
        versions.activate_version(version, PublishedIndex(artifact=artifact), replacing=active)
        versions.prune_versions()
        return version

    return publish


@pytest.fixture(params=["command", "console"])
def roll_back(request, admin_client):
    """Return a function that rolls back without a number, and returns the active version."""

    def call():
        if request.param == "command":
            call_command("rollback")
        else:
            page = admin_client.get(reverse_admin_url("modelversion_changelist")).text
            admin_client.post(re.search(r'action="([^"]+)".*Roll back to version', page)[1])
        return ModelVersion.get_active()

    return call


def test_rollback_skips_a_model_that_was_rolled_back(publish_version, roll_back):
    first, second, _ = (publish_version() for _ in range(3))
    assert roll_back() == second
    publish_version()
    assert roll_back() == second
    publish_version(is_rebuild=True)
    assert roll_back() == first
    assert ModelVersion.find_rollback_target() is None


def test_rollback_skips_rebuilds_of_the_live_model_and_pruning_keeps_its_target(
    publish_version, roll_back, options
):
    options(KEEP_VERSIONS=1)
    publish_version()
    previous = publish_version(is_rebuild=True)
    publish_version()
    for _ in range(3):
        latest = publish_version(is_rebuild=True)
    assert list(ModelVersion.objects.all()) == [latest, previous]
    assert previous.indexes.exists()
    assert roll_back() == previous


def test_rollback_undoes_a_rebuild_if_there_is_no_other_model(publish_version):
    first, _ = publish_version(), publish_version()
    versions.roll_back()
    publish_version(is_rebuild=True)
    assert versions.roll_back() == first


def test_rollback_undoes_the_activation_of_a_rolled_back_version(publish_version):
    _, second = publish_version(), publish_version()
    versions.roll_back()
    third = publish_version()
    assert versions.roll_back(second.number).rolled_back_at is None
    assert versions.roll_back() == third
