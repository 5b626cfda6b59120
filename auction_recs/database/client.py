"""`dbshell`, which for the embedded server starts it and uses its own psql."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db.backends.postgresql import client

from auction_recs.embedded.installation import ensure_servers_installed


class DatabaseClient(client.DatabaseClient):
    @classmethod
    def settings_to_cmd_args_env(
        cls, settings_dict: dict[str, Any], parameters: Iterable[str]
    ) -> tuple[list[str], dict[str, str] | None]:
        (executable, *arguments), environment = super().settings_to_cmd_args_env(
            settings_dict, parameters
        )
        if server := settings.EMBEDDED_DATABASE:
            server.start()
            executable = str(ensure_servers_installed(server.cache_directory) / executable)
        return [executable, *arguments], environment
