"""Replays of the stored dataset, split into shards that Celery workers evaluate in parallel."""
