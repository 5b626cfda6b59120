"""Moves the tasks that release 0.1.0 queued, under keys without a prefix, to the current keys."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from celery import current_app
from django.conf import settings
from redis import Redis

logger = logging.getLogger(__name__)

_TASK_PREFIXES = ("recommender.", "evaluation.")
# Each script queues the message only if it removed it, so concurrent workers move it once.
_MOVE_QUEUED = """
if redis.call('LREM', KEYS[1], 1, ARGV[1]) == 0 then return 0 end
redis.call('RPUSH', KEYS[2], ARGV[1])
return 1"""
_MOVE_UNACKNOWLEDGED = """
if redis.call('HDEL', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call('ZREM', KEYS[2], ARGV[1])
redis.call('RPUSH', KEYS[3], ARGV[2])
return 1"""


def migrate_messages_if_upgraded(**_: object) -> None:
    """A new installation leaves the old keys alone, since another may still be using them."""
    from django.contrib.auth.models import User
    from django.db import connections
    from django.db.migrations.recorder import MigrationRecorder

    upgrades = MigrationRecorder.Migration.objects.filter(
        app="recommender", name__startswith="0010"
    )
    is_upgraded = User.objects.filter(date_joined__lt=upgrades.values("applied")[:1]).exists()
    connections.close_all()  # forked worker processes must not share this connection
    if is_upgraded:
        with current_app.connection_for_write() as broker:
            if message_count := migrate_messages(broker.default_channel):
                logger.warning("Moved %d tasks that the previous release queued", message_count)


def migrate_messages(channel: Any) -> int:
    """Move this product's messages, in order, and leave all others. Return their count."""
    client: Any = Redis(connection_pool=channel.pool)  # adds no prefix
    message_count = 0
    for key in _iter_queue_keys(channel):
        if client.type(key) == b"list":
            new_key = channel.global_keyprefix + key
            for message in filter(_is_own_message, client.lrange(key, 0, -1)):  # newest first
                message_count += client.eval(_MOVE_QUEUED, 2, key, new_key, message)
    if client.type(channel.unacked_key) == b"hash":
        for tag, entry in client.hscan_iter(channel.unacked_key):
            with suppress(ValueError, TypeError):  # another program's entry
                payload, _, queue = json.loads(entry)
                if _is_own_message(message := json.dumps(payload)):
                    new_key = channel.global_keyprefix + queue
                    keys = (channel.unacked_key, channel.unacked_index_key, new_key)
                    message_count += client.eval(_MOVE_UNACKNOWLEDGED, 3, *keys, tag, message)
    return message_count


def _iter_queue_keys(channel: Any) -> Iterator[str]:
    for queue in settings.CELERY_TASK_QUEUES:
        for priority in channel.priority_steps:
            yield f"{queue}{channel.sep}{priority}" if priority else queue


def _is_own_message(message: bytes | str) -> bool:
    try:
        return str(json.loads(message)["headers"]["task"]).startswith(_TASK_PREFIXES)
    except ValueError, KeyError, TypeError:
        return False
