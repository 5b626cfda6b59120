"""Builds rows for listings, and reads back what is stored."""

import os
import time
from datetime import datetime

from recommender.models import Listing, Revision
from recommender.services.ingestion.file_import import ImportOptions, import_paths
from tests.support.marketplace_files import write_csv

HOUR = 3600
# These record when and how rows arrived, which is not part of a listing's state.
ARRIVAL_COLUMNS = ("id", "txid", "posted_at", "sent_closed_at", "written_at", "writes")


def get_time(*, hours=0, seconds=0):
    """Return whole epoch seconds, relative to now."""
    return int(time.time()) + hours * HOUR + seconds


def list_states(model, ignored=ARRIVAL_COLUMNS):
    rows = model.objects.order_by("item_id", "valid_from").values()
    return [{name: value for name, value in row.items() if name not in ignored} for row in rows]


def list_all_states():
    return list_states(Listing), list_states(Revision)


def list_live_ids():
    return set(Listing.objects.live().values_list("item_id", flat=True))


def get_field(name, item_id="lot"):
    value = getattr(Listing.objects.get(pk=item_id), name)
    return value.timestamp() if isinstance(value, datetime) else value


def write_items(path, rows, modified_at=None):
    """Write `rows` as CSV, where a value of None clears its field."""
    cleared = [" ".join(name for name, value in row.items() if value is None) for row in rows]
    write_csv(path, [row | {"clear": names} for row, names in zip(rows, cleared, strict=True)])
    if modified_at is not None:
        os.utime(path, (modified_at, modified_at))
    return path


def import_items(path, rows, modified_at=None, **options):
    return import_paths([write_items(path, rows, modified_at)], ImportOptions(**options))
