"""The Celery application: `celery -A auction_recs worker`."""

import os

from celery import Celery, signals
from django.conf import settings

from auction_recs.broker.task_leases import RenewDeliveries
from auction_recs.broker.unprefixed_messages import migrate_messages_if_upgraded
from auction_recs.fast_exit import skip_final_collection
from auction_recs.startup_checks import check_services

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "auction_recs.settings")

app = Celery("auction_recs", task_cls="auction_recs.broker.exclusive_task:ExclusiveTask")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.steps["consumer"].add(RenewDeliveries)
app.set_default()  # for threads other than the one that imported this


def _start_embedded_broker(**_: object) -> None:
    if settings.EMBEDDED_BROKER:
        settings.EMBEDDED_BROKER.start()


for signal in (signals.before_task_publish, signals.beat_init, signals.worker_init):
    signal.connect(_start_embedded_broker)
for signal in (signals.beat_init, signals.worker_init):
    signal.connect(skip_final_collection)
signals.worker_init.connect(check_services)
signals.worker_ready.connect(migrate_messages_if_upgraded)
