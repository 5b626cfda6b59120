"""Removes the files that imports leave on a node: old rejects files and staging directories."""

import fcntl
import json
import logging
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, transaction
from django.dispatch import receiver

from recommender.core.structures.arrays import DAY
from recommender.files.rejects.collector import RejectedEntry
from recommender.models import Upload
from recommender.services.hooks import cleaning_up
from recommender.services.ingestion.rejected_rows import store_rejected_rows

logger = logging.getLogger(__name__)
_MAX_STAGING_AGE = 2 * DAY  # longer than any import runs


@receiver(cleaning_up)
def migrate_rejects_files(**_: object) -> None:
    """Move the JSON Lines files of `rejects/`, which earlier releases wrote, to the database.

    A file that cannot be moved is logged and left for the next call.
    """
    for path in sorted(Path(settings.HOME_DIR).glob("rejects/rejects-*.jsonl")):
        try:
            _migrate_file(path)
        except FileNotFoundError, BlockingIOError:
            continue  # another process on this node is moving it
        except DatabaseError, OSError:
            logger.exception("Could not move %s to the database", path)


def _migrate_file(path: Path) -> None:
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        written_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        with transaction.atomic():
            # An interrupted attempt left these.
            Upload.objects.filter(file_names=[path.name], created_at=written_at).delete()
            upload = Upload.objects.create(
                file_names=[path.name],
                options={"dry_run": False},
                status=Upload.Status.DONE,
                message="The rejected rows of an earlier import_data, whose counts were not kept.",
                rejected=sum(1 for _ in file),
                finished_at=written_at,
            )
            Upload.objects.filter(pk=upload.pk).update(created_at=written_at)  # for retention
        file.seek(0)
        store_rejected_rows(upload, _parse_entries(file))
        path.unlink()


def _parse_entries(lines: Iterable[bytes]) -> Iterator[RejectedEntry]:
    for line in lines:
        with suppress(ValueError):  # a killed importer's last line is incomplete
            if not (entry := json.loads(line)).get("erased"):
                yield entry | {"row": entry["row"] or {}, "dialect": ""}


@receiver(cleaning_up)
def _delete_stale_staging(**_: object) -> None:
    for directory in Path(settings.HOME_DIR).glob("staging-*"):  # left by a killed import
        with suppress(FileNotFoundError):
            if directory.stat().st_mtime < time.time() - _MAX_STAGING_AGE:
                shutil.rmtree(directory, ignore_errors=True)
