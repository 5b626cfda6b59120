"""`auction-recs compact`."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser


class Command(BaseCommand):
    help = "Publishes a fresh index of the live model, without retraining."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--if-due", action="store_true", help="only after many changes")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.core.model.artifacts import ArtifactError
        from recommender.services.registry.compaction import compact_if_due, compact_index
        from recommender.services.registry.text_model import fetch_text_encoder

        fetch_text_encoder(lambda message: self.stderr.write(message, str))
        try:
            index = compact_if_due() if options["if_due"] else compact_index()
        except (ArtifactError, OSError) as error:
            raise CommandError(f"No index was published: {error}") from error
        self.stdout.write(f"{index} is published." if index else "No compaction is due.")
        if index and index.problem:
            self.stderr.write(index.problem)
