"""`auction-recs compile_kernels`."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import ProgrammingError
from psycopg.errors import UndefinedColumn, UndefinedTable


class Command(BaseCommand):
    help = "Compiles what serving needs, so that a new release's web processes start at once."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.core.structures.compiled import CACHE_DIRECTORY
        from recommender.services.replication.warmup import warm_up_published_index

        try:
            warm_up_published_index()
        except ProgrammingError as error:
            if not isinstance(error.__cause__, UndefinedTable | UndefinedColumn):
                raise
            message = "The database lacks this release's tables. Run `auction-recs migrate` first."
            raise CommandError(message) from error
        self.stdout.write(f"The kernels are in {CACHE_DIRECTORY}.")
