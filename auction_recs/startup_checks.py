"""Refuses to start `up`, a web process or a worker on a server that cannot support it."""

import sys
from collections.abc import Callable
from contextlib import suppress

from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, connections

from auction_recs.broker.requirements import check_broker_version
from auction_recs.database.requirements import check_database


def _check_database_if_reachable() -> None:
    with suppress(OperationalError):
        check_database()
    connections.close_all()  # forked processes must not share this connection


# Each raises ImproperlyConfigured. An unreachable server passes, because service resumes with it.
_CHECKS: tuple[Callable[[], None], ...] = (_check_database_if_reachable, check_broker_version)


def check_services(**_: object) -> None:
    """Exit with the cause if a check fails. Celery would only log an exception, and continue."""
    try:
        for check in _CHECKS:
            check()
    except ImproperlyConfigured as error:
        sys.exit(str(error))
