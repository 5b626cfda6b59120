"""One Redis database serves several Celery applications and installations."""

import runpy
from datetime import timedelta

import pytest
from celery import Celery
from django.contrib.auth.models import User
from django.utils import timezone

from auction_recs.broker.unprefixed_messages import migrate_messages_if_upgraded
from auction_recs.celery import app
from tests.support.processes import REPOSITORY_ROOT, purge_task_queues

SETTINGS_PATH = REPOSITORY_ROOT / "auction_recs" / "settings.py"


@pytest.fixture
def unprefixed_app(settings):
    """Another application on the same database. Release 0.1.0 used the same keys."""
    purge_task_queues()
    with Celery(broker=settings.CELERY_BROKER_URL, set_as_current=False) as other_app:
        yield other_app
    purge_task_queues()


def receive_tasks(celery_app, queue="default", **transport_options):
    """Empty `queue`, and return the name and arguments of each task."""
    tasks = []
    with celery_app.connection_for_read(transport_options=transport_options) as broker:
        while message := broker.default_channel.basic_get(queue):
            tasks.append((message.headers["task"], *message.payload[0]))
            message.ack()
    return tasks


def test_another_application_keeps_its_queued_and_running_tasks(unprefixed_app):
    for number in (1, 2):
        unprefixed_app.send_task("shop.send_mail", [number], queue="default")
    app.send_task("recommender.count_traffic")
    with unprefixed_app.connection_for_read() as broker:
        running = broker.default_channel.basic_get("default")
        with app.connection_for_read(transport_options={"visibility_timeout": 0}) as own_broker:
            own_broker.default_channel.qos.restore_visible()
        running.ack()
    assert receive_tasks(app) == [("recommender.count_traffic",)]
    assert receive_tasks(unprefixed_app) == [("shop.send_mail", 2)]


def test_installations_get_different_prefixes_and_nodes_the_same(monkeypatch):
    def derive_prefix(**environment):
        with monkeypatch.context() as patch:
            for name, value in (environment | {"BROKER_URL": "redis://localhost"}).items():
                patch.setenv(name, value)
            options = runpy.run_path(SETTINGS_PATH)["CELERY_BROKER_TRANSPORT_OPTIONS"]
        return options["global_keyprefix"]

    first = derive_prefix(DATABASE_URL="postgres://localhost/recs", AUCTION_RECS_HOME="/a")
    assert first == derive_prefix(DATABASE_URL="postgres://pooler/recs", AUCTION_RECS_HOME="/b")
    others = {
        derive_prefix(DATABASE_URL="postgres://localhost/staging"),
        derive_prefix(DATABASE_URL="postgres://other/recs", AUCTION_RECS_BROKER_PREFIX="other:"),
        derive_prefix(AUCTION_RECS_HOME="/a"),
        derive_prefix(AUCTION_RECS_HOME="/b"),
    }
    assert len(others - {first}) == 4


def test_upgrade_moves_the_queued_and_interrupted_tasks(unprefixed_app, transactional_db):
    for number in (1, 2, 3):
        unprefixed_app.send_task("recommender.import_upload", [number], queue="default")
    unprefixed_app.send_task("shop.send_mail", queue="default")
    unprefixed_app.send_task("recommender.retrain", queue="training", priority=3)
    with unprefixed_app.connection_for_read() as broker:
        broker.default_channel.basic_get("default")
        broker.default_channel.do_restore = False  # as if its worker were killed
    User.objects.create(username="new")
    migrate_messages_if_upgraded()
    assert receive_tasks(app) == []  # a new installation takes nothing

    User.objects.create(username="old", date_joined=timezone.now() - timedelta(days=30))
    app.send_task("recommender.import_upload", [4])
    for _ in range(2):
        migrate_messages_if_upgraded()
    assert receive_tasks(app) == [("recommender.import_upload", number) for number in (1, 2, 3, 4)]
    assert receive_tasks(app, "training") == [("recommender.retrain",)]
    assert receive_tasks(unprefixed_app) == [("shop.send_mail",)]
