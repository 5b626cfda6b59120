"""Stores this release's database and model, for later releases to prove that they open them.

python -m tests.upgrade.make_fixture tests/upgrade/releases/VERSION
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import django

RECOMMENDERS = ("hybrid", "tfidf", "lsi", "w2v", "covisit", "taste")
FAR_FUTURE = "2999-01-01"


def make_fixture(output_directory):
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    from auction_recs.embedded.installation import ensure_servers_installed
    from recommender.models import Event, Listing, ModelVersion, Revision, Rule
    from recommender.services.ingestion.file_import import import_paths
    from recommender.services.privacy.users import erase_user, merge_users
    from recommender.services.serving.api_keys import create_api_key
    from tests.support.replays import generate_marketplace, write_marketplace

    items, events = generate_marketplace(0)
    items = [row | {"ends_at": FAR_FUTURE} for row in items]  # so that there is something to serve
    with tempfile.TemporaryDirectory() as files:
        import_paths([write_marketplace(Path(files), items, events)])
    merge_users("u1", "u0")
    erase_user("u2")
    Rule.objects.create(action="block", target="category", target_id="c3")
    call_command("train", f"--recommenders={','.join(RECOMMENDERS)}", verbosity=0)

    output_directory.mkdir(parents=True)
    facts = {
        "key": create_api_key("upgrade", ["read", "write", "erase"]),
        "model_version": ModelVersion.get_active().number,
        "recommenders": RECOMMENDERS,
        "rows": {t._meta.db_table: t.objects.count() for t in (Event, Listing, Revision)},
        "events_of_u0": Event.objects.filter(user_id="u0").count(),
    }
    (output_directory / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    database = connection.settings_dict
    dump = [ensure_servers_installed(settings.CACHE_DIR) / "pg_dump", "--format=custom"]
    source = [f"--host={database['HOST']}", f"--username={database['USER']}", database["NAME"]]
    subprocess.run([*dump, f"--file={output_directory / 'database.dump'}", *source], check=True)
    shutil.make_archive(output_directory / "artifacts", "zip", settings.HOME_DIR / "artifacts")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name one directory that does not exist yet.")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.support.settings"  # a throwaway home
    django.setup()
    make_fixture(Path(sys.argv[1]))
