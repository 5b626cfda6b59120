"""Checks that the broker has the commands that kombu sends."""

from celery import current_app
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from redis import RedisError

MIN_REDIS_VERSION = (6, 2)  # for ZRANGE BYSCORE and ZADD GT. Every Valkey reports 7.2 or later.


def check_broker_version() -> None:
    """Raise ImproperlyConfigured if the broker is too old. An unreachable broker passes."""
    if settings.EMBEDDED_BROKER:
        return
    try:
        with current_app.connection_for_write() as broker:
            channel = broker.transport.create_channel(broker.transport)  # without retries
            try:
                version = str(channel.client.info("server").get("redis_version", ""))
            finally:
                channel.close()
    except RedisError, OSError:  # unreachable, or INFO is disabled
        return
    if version and tuple(map(int, version.split(".")[:2])) < MIN_REDIS_VERSION:
        min_version = ".".join(map(str, MIN_REDIS_VERSION))
        raise ImproperlyConfigured(
            f"The broker at BROKER_URL must be Valkey, or Redis {min_version} or newer, "
            f"got {version}."
        )
