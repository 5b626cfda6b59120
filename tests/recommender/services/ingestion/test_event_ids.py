"""An event that is not stored is reported."""

import pytest

from recommender.files.folder import read_log
from recommender.models import Event
from recommender.services.ingestion.file_import import import_paths
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.privacy.users import erase_user, merge_users
from tests.support.marketplace_files import START, write_csv

pytestmark = pytest.mark.django_db
VIEW = {"event_id": "e1", "user_id": "ann", "timestamp": START, "item_id": "lot"}
CHANGES = [
    {},
    {"item_id": "other"},
    {"user_id": "bob"},
    {"timestamp": START + 1},
    {},
    {"amount": 5},
]
ROWS = [VIEW | change for change in CHANGES]
CONFLICT_INDEXES = [1, 2, 3, 5]


def test_different_events_with_one_id_are_rejected_in_any_batching():
    result = ingest_events(ROWS)
    assert result.accepted == 2
    assert [(row.index, row.field) for row in result.rejected] == [
        (index, "event_id") for index in CONFLICT_INDEXES
    ]
    assert [index for index, row in enumerate(ROWS) if ingest_events([row]).rejected] == (
        CONFLICT_INDEXES
    )
    assert Event.objects.values_list("user_id", "item_id").get() == ("ann", "lot")


def test_files_report_the_same_lines_with_and_without_a_database(tmp_path):
    write_csv(tmp_path / "events.csv", ROWS)
    report, rejections = import_paths([tmp_path]), []
    assert len(read_log(tmp_path, reject=rejections.append).events) == 1
    lines = [index + 2 for index in CONFLICT_INDEXES]
    assert [row.index for row in report.rejects.first_rejections] == lines
    assert [row.index for row in rejections] == lines
    assert (report.events.valid, report.events.changed) == (2, 1)


def test_a_retry_is_no_conflict_without_a_timestamp_or_after_a_merge():
    row = VIEW | {"timestamp": None, "filters": {"size": "M"}}
    assert ingest_events([row]).accepted == ingest_events([row]).accepted == 1
    merge_users("ann", "account")
    assert ingest_events([row]).accepted == 1
    assert Event.objects.get().user_id == "account"


def test_an_erased_users_old_events_are_rejected_without_their_content():
    erase_user("ann")
    view = VIEW | {"event_id": None}
    result = ingest_events([view, view | {"user_id": "bob"}, view])
    assert [(row.index, row.field, row.row) for row in result.rejected] == [
        (0, "user_id", None),
        (2, "user_id", None),
    ]
    assert result.accepted == Event.objects.count() == 1
