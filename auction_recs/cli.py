"""The `auction-recs` command."""

import os
import sys
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.fast_exit import skip_final_collection
from recommender.option_parsing import PREFIX
from recommender.services.registry.store_errors import StoreUnavailableError

# These commands must not trigger an automatic migration.
SCHEMA_COMMANDS = {"makemigrations", "migrate", "showmigrations", "sqlmigrate"}
HELP_ARGUMENTS: tuple[list[str], ...] = ([], ["help"], ["--help"], ["-h"])


def main() -> None:
    if sys.argv[1:2] == ["version"] or "--version" in sys.argv:  # Django would print its own
        sys.stdout.write(f"auction-recs {version('auction-recs')}\n")
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "auction_recs.settings")
    if sys.argv[1:] in HELP_ARGUMENTS:
        # The list of commands depends on no setting, and parsing one would import pydantic.
        for name in [name for name in os.environ if name.startswith(PREFIX)]:
            del os.environ[name]
    if SCHEMA_COMMANDS.intersection(sys.argv[1:2]):
        os.environ["AUCTION_RECS_AUTO_MIGRATE"] = "false"
    if sys.argv[1:2] != ["shell"]:
        skip_final_collection()
    try:
        execute_from_command_line(sys.argv)
    except (
        EmbeddedServerError,
        ImproperlyConfigured,
        OperationalError,
        StoreUnavailableError,
    ) as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"Database error: {error}" if isinstance(error, OperationalError) else str(error))
