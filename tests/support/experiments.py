"""Experiments with synthetic traffic."""

from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from recommender.models import Experiment, Impression
from recommender.services.experiments.assignment import running_experiments
from recommender.services.experiments.results import refresh_results
from recommender.services.runtime.process import get_runtime

BATCH_SIZE = 500
DEFAULT_ARMS = [("old", "lastitems", 50, {}), ("new", "tfidf", 50, {})]


def create_draft_experiment(name="Words", arms=DEFAULT_ARMS, **fields):
    experiment = Experiment.objects.create(name=name, **{"salt": 1} | fields)
    for arm, recommender, share, overrides in arms:
        experiment.arms.create(name=arm, recommender=recommender, share=share, overrides=overrides)
    return experiment


def create_started_experiment(*args, days_ago=0, **fields):
    experiment = create_draft_experiment(*args, **fields)
    start = timezone.now() - timedelta(days_ago)
    Experiment.objects.filter(pk=experiment.pk).update(
        started_at=start, ends_at=start + timedelta(experiment.days)
    )
    get_runtime().table_caches.refresh(running_experiments)
    return Experiment.objects.get(pk=experiment.pk)


def record_traffic(api, experiment, served_lists, **fields):
    """Store `served_lists`, each a tuple (user id, arm, days ago, *attributed event types)."""
    impressions = []
    events = []
    now = timezone.now()
    for user_id, arm, days_ago, *event_types in served_lists:
        request_id = uuid4().hex
        shown_at = now - timedelta(days_ago)
        impressions.append(
            Impression(
                request_id=request_id,
                user_id=user_id,
                shown_at=shown_at,
                latency_ms=1,
                experiment_id=experiment and experiment.pk,
                arm=arm,
                **{"item_ids": ["lot"], "endpoint": "recommendations"} | fields,
            )
        )
        event = {"user_id": user_id, "item_id": "lot", "request_id": request_id}
        events += [
            event | {"type": event_type, "timestamp": shown_at.timestamp() + index}
            for index, event_type in enumerate(event_types)
        ]
    Impression.objects.bulk_create(impressions)
    for offset in range(0, len(events), BATCH_SIZE):
        api.post_rows("events", *events[offset : offset + BATCH_SIZE])


def make_arm_traffic(arm, user_count, click_count, days_ago=1):
    return [(f"{arm}{n}", arm, days_ago, *["view"] * (n < click_count)) for n in range(user_count)]


def compute_results(experiment):
    refresh_results(experiment.pk, recount_all_days=True)
    experiment.refresh_from_db()
    return experiment.results
