"""`auction-recs clear_embeddings`."""

from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand


class Command(BaseCommand):
    help = "Removes every listing's own embedding, so that another encoder's can be sent."

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.services.ingestion.embedding_store import clear_embeddings

        self.stdout.write(f"Removed {clear_embeddings():,} embeddings.")
        call_command("compact", stdout=self.stdout, stderr=self.stderr)
