"""Access to the index that this process serves, which is at most a second behind the database."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection

from recommender.services.replication.replica import Replica
from recommender.services.replication.status import IndexStatus
from recommender.services.runtime.process import get_runtime, replace_runtime
from recommender.services.runtime.synonyms import get_synonyms

logger = logging.getLogger(__name__)


@contextmanager
def live() -> Iterator[Replica]:
    """Lock and yield the replica, with its `engine`, `alternatives`, `version` and `catch_up()`.

    Row numbers are valid only inside the block. Only committed writes are replicated, so a test
    needs `transactional_db`.
    """
    synchronizer = get_runtime().synchronizer
    synonyms = get_synonyms()
    while True:
        replica = synchronizer.get_replica()
        with replica.lock:
            if replica is synchronizer.replica:  # or else it was swapped during the lock wait
                replica.index.synonyms = synonyms
                yield replica
                return


def start_synchronization() -> None:
    """Load and warm up the index, and synchronize it in the background, as a web process does."""
    synchronizer = get_runtime().synchronizer
    synchronizer.start()
    try:
        synchronizer.get_replica()
    except Error as error:
        logger.error("The index will be loaded once the database is available: %s", error)
        with suppress(Error):
            connection.close()


def get_status() -> IndexStatus:
    """Return the status of this process's replica, without querying the database."""
    return get_runtime().synchronizer.get_status()


def reset_runtime() -> None:
    """Stop this process's background threads, and discard its index and caches."""
    get_runtime().stop()
    replace_runtime()
