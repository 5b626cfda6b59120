"""`auction-recs import_data`."""

import time
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.files.errors import DataError
from recommender.management.arguments import parse_column_mapping
from recommender.services.ingestion.rejected_rows import record_command_import
from recommender.services.ingestion.temporary_files import migrate_rejects_files

if TYPE_CHECKING:
    from recommender.services.ingestion.import_report import ImportReport, RowCount

DECIMAL_MARKS = {"point": ".", "comma": ","}
_SECONDS_PER_DAY = 86_400


def parse_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except KeyError, OSError:
        raise ArgumentTypeError(f"{name!r} is not a zone such as Europe/Helsinki") from None


def parse_timestamp(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("expected an ISO 8601 time, such as 2027-01-02T03:00Z") from None


@contextmanager
def _show_spinner() -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the spinner's text."""
    from rich.console import Console

    with Console(stderr=True).status("Reading") as status:
        yield status.update


class Command(BaseCommand):
    help = "Loads categories, items and events from CSV, TSV, JSON Lines, Parquet or Excel files."
    stealth_options = ("show_status",)  # replaces the spinner, for a caller that draws its own bar

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a data directory")
        for flag, help_text in {
            "--shift-to-now": "move all times so that the last event is now",
            "--dry-run": "check the files and store nothing",
            "--close-missing": "take the items as a full snapshot, and close the other listings",
            "--force": "accept a snapshot that looks truncated",
        }.items():
            add(flag, action="store_true", help=help_text)
        add(
            "--map",
            action="append",
            default=[],
            type=parse_column_mapping,
            metavar="FIELD=COLUMN",
            help="read a field from a column of another name; TABLE.FIELD limits it to one table",
        )
        add(
            "--map-value",
            action="append",
            default=[],
            metavar="FIELD:SOURCE=VALUE",
            help="replace a value, such as type:saved=watch; an empty VALUE means no value",
        )
        add(
            "--taken-at",
            type=parse_timestamp,
            metavar="TIME",
            help="when the files were exported: the date of item rows without updated_at, and of "
            "the snapshot for --close-missing (default: the items file's modification time)",
        )
        add("--encoding", default="utf-8", help="of text files, such as cp1252 (default: utf-8)")
        add("--date-order", choices=["dmy", "mdy"], help="how to read 01/02/2027")
        add("--decimal", choices=list(DECIMAL_MARKS), help="the decimal mark, for 1,234 and 1.234")
        add("--point-zero", choices=["drop", "keep"], help="whether the id 12.0 is the id 12")
        add(
            "--rating-scale",
            type=int,
            choices=[1, 5, 10, 100],
            help="the highest seller_rating (default: inferred from the ratings)",
        )
        add("--time-zone", type=parse_time_zone, help="of times without one (default: the site's)")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.files.parsing.value_map import parse_value_map
        from recommender.services.ingestion.file_import import (
            ImportOptions,
            get_default_read_options,
            import_paths,
        )

        try:
            value_map = parse_value_map(options["map_value"])
        except DataError as error:
            raise CommandError(error) from error
        defaults = get_default_read_options()
        read_options = replace(
            defaults,
            zone=options["time_zone"] or defaults.zone,
            encoding=options["encoding"],
            date_order=options["date_order"],
            decimal=DECIMAL_MARKS.get(options["decimal"]),
            point_zero=options["point_zero"],
            renames=dict(options["map"]),
            value_map=value_map,
            rating_scale=options["rating_scale"],
        )
        flags = ("shift_to_now", "dry_run", "close_missing", "force")
        import_options = ImportOptions(**{flag: options[flag] for flag in flags}, read=read_options)
        if taken_at := options["taken_at"]:
            import_options = import_options.with_taken_at(taken_at)
        migrate_rejects_files()
        started_at = time.monotonic()
        show_status = options.get("show_status")
        try:
            with nullcontext(show_status) if show_status else _show_spinner() as set_status:
                report = import_paths(
                    options["paths"],
                    import_options,
                    lambda table, row_count: set_status(f"{row_count:,} {table}"),
                )
        except DataError as error:
            raise CommandError(error) from error
        self._print_report(report, import_options.dry_run, time.monotonic() - started_at)
        if report.rejects.count:
            upload = record_command_import(options["paths"], report, dry_run=import_options.dry_run)
            self.stderr.write(
                f"Rejected rows: {report.rejects.count:,}. To correct them and import them again: "
                f"auction-recs export_rejects {upload.pk} rejects.csv"
            )
        if report.error_message:
            raise CommandError(report.error_message)

    def _print_report(self, report: ImportReport, dry_run: bool, elapsed_seconds: float) -> None:
        def format_count(name: str, count: RowCount) -> str:
            changed = "" if dry_run else f" ({count.changed:,} new or changed)"
            return f"{count.valid:,} {name}{changed}"

        tables = (format_count(name, count) for name, count in report.counts.items())
        verb = "Checked, without storing," if dry_run else "Imported"
        self.stdout.write(f"{verb} {', '.join(tables)} in {elapsed_seconds:.1f} s.")
        if report.time_offset:
            self.stdout.write(
                f"Times are shifted by {report.time_offset / _SECONDS_PER_DAY:,.1f} days."
            )
        for note in report.list_notes(dry_run=dry_run):
            self.stdout.write(note)
        for file, columns in report.ignored_columns.items():
            self.stdout.write(f"{file}: ignored the columns {columns} (see --map).")
        for rejection in report.rejects.first_rejections:
            self.stderr.write(str(rejection))
