"""Imports the files of `up --data`, unless they are unchanged since the last import."""

import json
from itertools import chain
from pathlib import Path

from django.core.management import CommandError, call_command
from django.db import connection

from auction_recs.embedded.startup_progress import StartupProgress
from auction_recs.home import write_private_file
from evaluation.demo import has_marketplace_data
from recommender.files.readers.discovery import is_named_for_table
from recommender.models import Site


def import_if_changed(
    source: Path, *, shift_to_now: bool, home: Path, progress: StartupProgress
) -> None:
    """Import `source`, unless its fingerprint equals the one stored in `home`."""
    if Site.get_current().is_demo:
        raise CommandError(
            "The database holds the demo, whose storefront shows histories to anyone. "
            "Set AUCTION_RECS_HOME to another directory (or DATABASE_URL to another database)."
        )
    fingerprint_path = home / "imported.json"
    fingerprint = _fingerprint_source(source, shift_to_now)
    if (
        fingerprint_path.exists()
        and fingerprint_path.read_text() == fingerprint
        and has_marketplace_data()
    ):
        progress.report_step(f"{source} is unchanged since it was imported")
        return
    progress.report_step(f"Importing {source}")
    call_command(
        "import_data", str(source), shift_to_now=shift_to_now, show_status=progress.report_detail
    )
    write_private_file(fingerprint_path, fingerprint)


def _fingerprint_source(source: Path, shift_to_now: bool) -> str:
    entries = sorted(source.iterdir()) if source.is_dir() else [source]
    partitions = (entry.rglob("*") for entry in entries if is_named_for_table(entry))
    files = [*entries, *sorted(chain.from_iterable(partitions))]
    return json.dumps(
        {
            "database": [connection.settings_dict[part] for part in ("HOST", "PORT", "NAME")],
            "files": [
                [str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns]
                for file in files
                if file.is_file()
            ],
            "shift_to_now": shift_to_now,
        }
    )
