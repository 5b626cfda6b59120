"""The sentences that summarise an import."""

from recommender.files.rejects.collector import RejectionCollector
from recommender.services.ingestion.import_report import ImportReport


def test_notes_state_each_non_zero_count(tmp_path):
    report = ImportReport(
        RejectionCollector(tmp_path), closed_count=1200, reopened_count=1, pending_count=2
    )
    assert report.list_notes(dry_run=False) == [
        "Closed 1,200 listings that the snapshot lacks.",
        "Reopened 1 listing that an earlier snapshot had closed.",
        "Kept 2 listings pending: not served until a row with a title arrives.",
    ]
    assert all(note.startswith("Would ") for note in report.list_notes(dry_run=True))
    assert ImportReport(RejectionCollector(tmp_path)).list_notes(dry_run=False) == []
