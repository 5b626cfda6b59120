import shutil
import subprocess
from pathlib import Path

import pytest
from django.db import connection

from auction_recs.embedded.installation import ensure_servers_installed


@pytest.fixture
def release_directory():
    return Path(__file__).parent / "releases" / "0.1.0"


@pytest.fixture
def restored_environment(release_directory, transactional_db, settings, tmp_path):
    """The environment of a node whose database and store are the release's."""
    host, home = connection.settings_dict["HOST"], tmp_path / "home"
    url = f"postgres://postgres@/restored?host={host}"
    shutil.unpack_archive(release_directory / "artifacts.zip", home / "artifacts")
    connection.cursor().execute("CREATE DATABASE restored")
    try:
        restore = [ensure_servers_installed(settings.CACHE_DIR) / "pg_restore", "--no-owner"]
        subprocess.run(
            [*restore, f"--dbname={url}", release_directory / "database.dump"], check=True
        )
        yield {"AUCTION_RECS_HOME": str(home), "DATABASE_URL": url}
    finally:
        connection.cursor().execute("DROP DATABASE restored WITH (FORCE)")
