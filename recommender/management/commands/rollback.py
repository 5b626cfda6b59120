"""`auction-recs rollback`."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser


class Command(BaseCommand):
    help = "Makes an earlier model version live again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "number",
            nargs="?",
            type=int,
            help="of the version (default: the model that was live before the current one)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.services.registry.version_errors import VersionError
        from recommender.services.registry.versions import roll_back

        try:
            self.stdout.write(f"{roll_back(options['number'])} is live.")
        except VersionError as error:
            raise CommandError(error) from error
