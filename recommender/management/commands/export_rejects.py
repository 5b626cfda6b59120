"""`auction-recs export_rejects`."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.models import Upload
from recommender.services.ingestion.rejects_export import stream_rejects_csv


class Command(BaseCommand):
    help = "Writes an import's rejected rows as a CSV file to correct and pass to import_data."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("upload_id", type=int, metavar="ID", help="as import_data or the Uploads page shows")
        add("output_path", type=Path, metavar="OUTPUT.csv", help="a file that does not exist yet")

    def handle(self, *args: Any, upload_id: int, output_path: Path, **_: Any) -> None:
        if (upload := Upload.objects.filter(pk=upload_id).first()) is None:
            raise CommandError(f"No import has the ID {upload_id}. It may have expired.")
        try:
            # Exclusive, to keep corrections in an earlier export; private, as it has user ids.
            with open(output_path, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.writelines(stream_rejects_csv(upload))
        except OSError as error:
            raise CommandError(f"Cannot write {output_path}: {error.strerror}.") from error
        self.stdout.write(f"{output_path}: {upload.rejected_rows.count():,} rows")
