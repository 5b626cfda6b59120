"""The row counts of an import."""

from dataclasses import dataclass, field
from pathlib import Path

from recommender.files.rejects.collector import RejectionCollector


@dataclass
class RowCount:
    """The field names are stored as JSON in `Upload.counts`."""

    valid: int = 0  # rows; for listings, distinct ids
    changed: int = 0  # of those, new or changed; always 0 for events in a dry run


@dataclass
class ImportReport:
    rejects: RejectionCollector
    categories: RowCount = field(default_factory=RowCount)
    listings: RowCount = field(default_factory=RowCount)
    events: RowCount = field(default_factory=RowCount)
    closed_count: int = 0
    reopened_count: int = 0  # closed by an earlier snapshot and named in this one
    pending_count: int = 0  # listings whose rows are stored until a row with a title arrives
    time_offset: int = 0  # seconds
    ignored_columns: dict[str, list[str]] = field(default_factory=dict)  # by file
    skipped_paths: list[Path] = field(default_factory=list)  # in a directory, and not read

    @property
    def counts(self) -> dict[str, RowCount]:
        return {"categories": self.categories, "listings": self.listings, "events": self.events}

    @property
    def is_empty(self) -> bool:
        """Whether no row was loaded and no listing was closed."""
        row_count = sum(count.valid for count in self.counts.values()) + self.pending_count
        return not (row_count or self.closed_count)

    @property
    def error_message(self) -> str:
        return "No row could be used." if self.is_empty and self.rejects.count else ""

    def list_notes(self, *, dry_run: bool) -> list[str]:
        """Return a note on the closed, reopened and pending listings, and each skipped path."""
        close, reopen = ("Would close", "Would reopen") if dry_run else ("Closed", "Reopened")
        keep = "Would keep" if dry_run else "Kept"
        notes = (
            (close, self.closed_count, "that the snapshot lacks"),
            (reopen, self.reopened_count, "that an earlier snapshot had closed"),
            (keep, self.pending_count, "pending: not served until a row with a title arrives"),
        )
        return [
            f"{verb} {count:,} {'listing' if count == 1 else 'listings'} {detail}."
            for verb, count, detail in notes
            if count
        ] + [
            f"Skipped {path}. To import it, name it items, events or categories, or pass its path."
            for path in self.skipped_paths
        ]
