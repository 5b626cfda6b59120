"""Passes uploaded files from the admin to the importing worker, through the shared storage."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.files import File
from django.core.files.storage import storages
from django.db.models import F
from django.dispatch import receiver
from django.utils import timezone

from recommender.conf import get_settings
from recommender.files.errors import DataError
from recommender.models import Upload
from recommender.models.jobs import describe_exception
from recommender.options import UploadLimits
from recommender.services.db.server import ReadOnlyDatabaseError
from recommender.services.hooks import cleaning_up
from recommender.services.ingestion.rejected_rows import (
    escape_for_postgres,
    store_rejected_rows,
    summarize_report,
)
from recommender.services.registry.store_errors import StoreUnavailableError, convert_store_errors

if TYPE_CHECKING:
    from recommender.services.ingestion.file_import import ImportOptions
    from recommender.services.ingestion.import_report import ImportReport

TABLES = ("categories", "listings", "events")
_MAX_ATTEMPTS = 3  # bounds the redeliveries of a file that kills its worker


@dataclass(frozen=True)
class UploadOptions:
    """The options of `import_data`. The field names are stored as JSON in `Upload.options`."""

    dry_run: bool = False
    close_missing: bool = False
    taken_at: str = ""  # ISO 8601; by default, each file's entry in modified_times
    # Seconds by file name, from the browser. Any other file dates from when it was uploaded.
    modified_times: dict[str, float] = field(default_factory=dict)
    force: bool = False
    shift_to_now: bool = False
    encoding: str = "utf-8"
    date_order: str = ""
    decimal: str = ""
    point_zero: str = ""
    rating_scale: str = ""
    time_zone: str = ""
    renames: dict[str, str] = field(default_factory=dict)
    value_map: dict[str, dict[str, str]] = field(default_factory=dict)


def store_upload(files: Sequence[File[bytes]], options: UploadOptions) -> Upload:
    """Store `files` under a new Upload. The caller queues its import after the commit."""
    names = [Path(file.name or "").name for file in files]
    size = sum(file.size for file in files)
    upload = Upload.objects.create(file_names=names, size=size, options=asdict(options))
    try:
        for name, file in zip(_list_storage_names(upload), files, strict=True):
            storages["artifacts"].delete(name)  # left by a database that was since replaced
            storages["artifacts"].save(name, file)
    except Exception as error:  # noqa: BLE001 - each storage backend has its own exceptions
        mark_upload_failed(upload.pk, f"The files could not be stored: {error}")
        upload.refresh_from_db()
    return upload


def run_import(upload_id: int) -> None:
    """Import the files of `upload_id`. It is idempotent, and skips a finished upload.

    After StoreUnavailableError or ReadOnlyDatabaseError the upload is unfinished: call it again.
    """
    if not Upload.objects.filter(pk=upload_id).mark_running(attempts=F("attempts") + 1):
        return
    upload = Upload.objects.get(pk=upload_id)
    if upload.attempts > _MAX_ATTEMPTS:
        mark_upload_failed(
            upload_id, f"Its worker was stopped {_MAX_ATTEMPTS} times. Try `import_data`."
        )
        return
    Path(settings.HOME_DIR).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"upload-{upload_id}-", dir=settings.HOME_DIR) as directory:
        try:
            _finish_upload(upload, _import_files(upload, Path(directory)), f"{directory}/")
        except DataError as error:
            mark_upload_failed(upload_id, str(error).replace(f"{directory}/", ""))
        except StoreUnavailableError:
            Upload.objects.filter(pk=upload_id).update(attempts=F("attempts") - 1)
            raise
        except ReadOnlyDatabaseError:
            raise
        except Exception as error:
            mark_upload_failed(upload_id, describe_exception(error))
            raise


def mark_upload_failed(upload_id: int, message: str) -> None:
    """Record `message` and delete the files, unless the upload has already finished."""
    if Upload.objects.filter(pk=upload_id).mark_failed(escape_for_postgres(message)):
        _try_discard_files(Upload.objects.get(pk=upload_id))


def delete_upload(upload: Upload) -> None:
    """Delete `upload`, its files and its rejected rows. The imported data stays."""
    _discard_files(upload)
    upload.delete()


def _import_files(upload: Upload, directory: Path) -> ImportReport:
    from recommender.services.ingestion.file_import import import_paths  # imports pyarrow

    upload_options = UploadOptions(**upload.options)
    paths = [directory / name for name in upload.file_names]
    for name, path in zip(_list_storage_names(upload), paths, strict=True):
        with (
            convert_store_errors(),
            storages["artifacts"].open(name) as stored_file,
            path.open("wb") as local_file,
        ):
            shutil.copyfileobj(stored_file, local_file)
        modified_time = upload_options.modified_times.get(path.name, upload.created_at.timestamp())
        os.utime(path, (modified_time, modified_time))
    counts: dict[str, dict[str, int]] = {}

    def record_progress(table: str, row_count: int) -> None:
        counts[table] = {"valid": row_count}
        Upload.objects.filter(pk=upload.pk).filter_unfinished().update(counts=counts)

    options = _build_import_options(upload_options)
    if upload_options.taken_at:
        options = options.with_taken_at(datetime.fromisoformat(upload_options.taken_at))
    elif upload_options.shift_to_now:  # which ignores modification times
        options = options.with_taken_at(upload.created_at)
    return import_paths(paths, options, record_progress)


def _build_import_options(options: UploadOptions) -> ImportOptions:
    from recommender.services.ingestion.file_import import ImportOptions, get_default_read_options

    defaults = get_default_read_options()
    read_options = replace(
        defaults,
        zone=ZoneInfo(options.time_zone) if options.time_zone else defaults.zone,
        encoding=options.encoding,
        date_order=options.date_order or None,
        decimal=options.decimal or None,
        point_zero=options.point_zero or None,
        rating_scale=int(options.rating_scale) if options.rating_scale else None,
        renames=options.renames,
        value_map=options.value_map,
    )
    return ImportOptions(
        shift_to_now=options.shift_to_now,
        dry_run=options.dry_run,
        close_missing=options.close_missing,
        force=options.force,
        read=read_options,
    )


def _finish_upload(upload: Upload, report: ImportReport, path_prefix: str) -> None:
    if report.is_empty and not report.rejects.count:
        raise DataError("The files have no rows.")
    notes = report.list_notes(dry_run=upload.options["dry_run"])
    for file, columns in report.ignored_columns.items():
        notes.append(f"{file.removeprefix(path_prefix)}: ignored the columns {', '.join(columns)}.")
    entries = islice(report.rejects.iter_entries(), get_settings(UploadLimits).upload_kept_rejects)
    if Upload.objects.filter(pk=upload.pk).filter_unfinished().exists():
        upload.rejected_rows.all().delete()  # those of an interrupted attempt
        store_rejected_rows(
            upload, (entry | {"file": entry["file"].removeprefix(path_prefix)} for entry in entries)
        )
    Upload.objects.filter(pk=upload.pk).mark_finished(**summarize_report(report, notes))
    _try_discard_files(upload)


def _list_storage_names(upload: Upload) -> list[str]:
    return [f"upload-{upload.pk}-{index}" for index in range(len(upload.file_names))]


def _try_discard_files(upload: Upload) -> None:
    with suppress(StoreUnavailableError):  # then they are deleted when the upload expires
        _discard_files(upload)


@convert_store_errors()
def _discard_files(upload: Upload) -> None:
    for name in _list_storage_names(upload):
        storages["artifacts"].delete(name)
    for directory in Path(settings.HOME_DIR).glob(
        f"upload-{upload.pk}-*"
    ):  # left by a killed worker
        shutil.rmtree(directory, ignore_errors=True)


@receiver(cleaning_up)
def _delete_expired_uploads(**_: object) -> None:
    retention = timedelta(get_settings(UploadLimits).upload_retention_days)
    for upload in Upload.objects.filter(created_at__lt=timezone.now() - retention):
        delete_upload(upload)
