from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.core.recommenders.registry import RECOMMENDERS


class Command(BaseCommand):
    help = "Prints the list that a user would be served now, with reasons. It is not logged."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user_id")
        parser.add_argument("--recommender", choices=RECOMMENDERS)
        parser.add_argument("-n", type=int, default=20, help="how many listings (20)")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.services.lists import (  # slow import
            FALLBACK_DESCRIPTIONS,
            MAX_PAGE_SIZE,
            ListQuery,
        )
        from recommender.services.serving.pipeline import recommendations

        if not 1 <= options["n"] <= MAX_PAGE_SIZE:
            raise CommandError(f"-n must be from 1 to {MAX_PAGE_SIZE}, got {options['n']}.")
        result = recommendations(
            ListQuery(options["user_id"], options["n"], options["recommender"] or "", record=False)
        )
        self.stdout.write(f"{result.recommender}, model version {result.model_version or 'none'}")
        if result.fallback:
            self.stdout.write(f"Fallback: {FALLBACK_DESCRIPTIONS[result.fallback]}.")
        if not result.items:
            self.stdout.write("No listing is live.")
        for rank, item in enumerate(result.items, 1):
            line = f"{rank:3}. {item.item_id}  {item.title}  ({item.reason.text})"
            # A title may contain terminal escape sequences.
            self.stdout.write(
                "".join(character if character.isprintable() else " " for character in line)
            )
