from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.files.errors import DataError
from recommender.services.serving.api_keys import create_api_key


class Command(BaseCommand):
    help = "Makes an API key and prints it. It is stored as a hash, so it is shown only this once."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="who or what the key is for")
        parser.add_argument(
            "--scopes",
            default="read",
            help="any of read,write,erase,audience (read); or track alone, for a publishable key",
        )
        parser.add_argument(
            "--origins",
            default="",
            help="for a publishable key: the sites that may use it, such as https://shop.example",
        )
        parser.add_argument(
            "--signed-only",
            action="store_true",
            help="for a publishable key: accept only the user ids that your backend has signed",
        )
        parser.add_argument(
            "--rate-limit", type=int, metavar="N", help="requests a second in each web process"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            key = create_api_key(
                options["name"],
                options["scopes"].replace(",", " ").split(),
                rate_limit=options["rate_limit"],
                origins=options["origins"].replace(",", " ").split(),
                is_signed_only=options["signed_only"],
            )
        except DataError as error:
            raise CommandError(error) from error
        self.stdout.write(key)
