"""`auction-recs migrate`: Django's, resumed whenever a migration's lock timeout expires."""

from functools import partial
from typing import Any

from django.core.management.base import CommandError
from django.core.management.commands import migrate
from django.db import connections

from recommender.services.db.schema_locks import SchemaLockError, retry_on_lock_timeout


class Command(migrate.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        apply_migrations = partial(super().handle, *args, **options)
        try:
            retry_on_lock_timeout(connections[options["database"]], apply_migrations)
        except SchemaLockError as error:
            raise CommandError(str(error)) from error
