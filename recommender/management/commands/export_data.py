"""`auction-recs export_data`."""

from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.services.ingestion.file_export import export_tables


class Command(BaseCommand):
    help = "Writes categories, items and events as CSV files that import_data reads back."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("output_directory", type=Path, metavar="DIR")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            counts = export_tables(options["output_directory"])
        except OSError as error:
            raise CommandError(f"Cannot write to {options['output_directory']}: {error}") from error
        for path, count in counts.items():
            self.stdout.write(f"{path}: {count:,} rows")
