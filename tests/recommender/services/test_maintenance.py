"""The scheduled clean-up, and the default schedules."""

from importlib import import_module

import pytest
from django.apps import apps
from django_celery_beat.models import PeriodicTask

from auction_recs.celery import app
from recommender.models import Event, TrainingRun
from recommender.services.hooks import cleaning_up
from recommender.services.maintenance import clean_up
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.registry.compaction import compact_index
from tests.support.seeded_site import (
    is_served,
)

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def test_clean_up_runs_every_step_even_if_one_fails(seeded_site, options, store):
    def raise_error(**_):
        raise RuntimeError("broken step")

    options(EVENT_RETENTION_DAYS=1.5)
    for directory in ("v2-index-orphan", "someone-elses"):
        (store / directory).mkdir(parents=True)
    killed = TrainingRun.objects.create(message="Saving")
    cleaning_up.connect(raise_error)
    with pytest.raises(ExceptionGroup):
        clean_up()
    cleaning_up.disconnect(raise_error)
    killed.refresh_from_db()
    assert (killed.status, killed.message[:19]) == ("failed", "Saving: Interrupted")
    assert Event.objects.count() == 160
    assert [directory.name for directory in store.iterdir()] == ["someone-elses"]
    (store / "someone-elses").rmdir()


def test_a_deletion_notice_is_kept_only_until_every_index_is_past_it(seeded_site, train):
    train()
    delete_listings(item_id="0-0")
    assert clean_up()["deletions"] == 0
    assert not is_served("0-0")
    compact_index()
    assert clean_up()["deletions"] == 1
    assert not is_served("0-0")


def test_every_default_schedule_names_a_task_and_keeps_an_operators_edit():
    create_schedules = import_module("recommender.migrations.0002_model_versions").create_schedules
    create_schedules(apps, None)
    PeriodicTask.objects.filter(name="Retrain").update(enabled=False)
    create_schedules(apps, None)
    app.loader.import_default_modules()
    assert PeriodicTask.objects.count() >= 6
    assert set(PeriodicTask.objects.values_list("task", flat=True)) <= set(app.tasks)
    assert not PeriodicTask.objects.get(name="Retrain").enabled
