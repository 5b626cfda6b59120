import os
import time
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.timezone import get_default_timezone

from recommender.files.errors import DataError
from recommender.management.arguments import (
    parse_column_mapping,
    parse_output_path,
)
from recommender.models import BatchJob
from recommender.services.batch.lifecycle import BatchError, BatchOptions

_MAX_ACTIVE_DAYS = 36_500
_PROGRESS_INTERVAL_SECONDS = 5
_MAX_PROCESS_COUNT = 64
_MAX_DEFAULT_PROCESS_COUNT = 4  # each takes memory and a database connection


class Command(BaseCommand):
    help = (
        "Writes the lists of many users to a CSV file, for e-mail or push. They are not logged. "
        "Run an interrupted command again to resume it."
    )
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("output", type=parse_output_path, metavar="OUTPUT.csv")
        add(
            "--users",
            type=Path,
            metavar="FILE",
            help="a table with a user_id column, or one id a line (default: every active user)",
        )
        add("--active-days", type=int, metavar="N", help="only users active in the last N days")
        add("-n", type=int, default=BatchOptions.n, help="listings for each user (default: 20)")
        add("--listed-after", type=_parse_time, metavar="TIME", help="only newer listings")
        add("--exclude-seen", action="store_true", help="omit listings that the user has opened")
        add(
            "--processes",
            type=int,
            default=min(os.process_cpu_count() or 1, _MAX_DEFAULT_PROCESS_COUNT),
            metavar="N",
            help="on this node (default: one for each core, up to 4)",
        )
        add(
            "--map",
            type=parse_column_mapping,
            metavar="user_id=COLUMN",
            help="the column of --users, if it has another name",
        )
        add("--encoding", default="utf-8", help="of --users, such as cp1252 (default: utf-8)")
        add("--point-zero", choices=["drop", "keep"], help="whether the id 12.0 is the id 12")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.services.batch.runner import BatchCallbacks, run_batch  # slow import
        from recommender.tasks.batches import enqueue_batch_task

        batch_options = _build_batch_options(options)
        if not 1 <= (process_count := options["processes"]) <= _MAX_PROCESS_COUNT:
            raise CommandError(
                f"--processes must be from 1 to {_MAX_PROCESS_COUNT}, got {process_count}."
            )
        output_path = _prepare_output_path(options)
        self._started_at = self._reported_at = time.monotonic()
        callbacks = BatchCallbacks(enqueue_batch_task, self._report_start, self._report_progress)
        try:
            job = run_batch(
                output_path,
                batch_options,
                callbacks,
                self._build_user_reader(options),
                process_count,
            )
        except (BatchError, DataError, OSError) as error:
            raise CommandError(error) from error
        self.stdout.write(
            f"Wrote {job.row_count:,} rows for {job.user_count:,} users to {output_path} "
            f"in {time.monotonic() - self._started_at:.1f} s."
        )

    def _build_user_reader(self, options: dict[str, Any]) -> Callable[[], Iterator[str]] | None:
        if not options["users"]:
            return None
        from recommender.files.user_ids import iter_user_ids
        from recommender.services.ingestion.file_import import get_default_read_options

        read_options = replace(
            get_default_read_options(),
            encoding=options["encoding"],
            point_zero=options["point_zero"],
            renames=dict([options["map"]]) if options["map"] else {},
        )
        warn_once = cache(self.stderr.write)  # the file is read twice
        return partial(iter_user_ids, options["users"], read_options, warn_once)

    def _report_start(self, job: BatchJob) -> None:
        verb = "Resuming" if job.done_count else "Starting"
        self.stderr.write(f"{verb} {_format_progress(job)}", style_func=str)

    def _report_progress(self, job: BatchJob) -> None:
        if time.monotonic() >= self._reported_at + _PROGRESS_INTERVAL_SECONDS:
            self._reported_at = time.monotonic()
            self.stderr.write(f"Running {_format_progress(job)}", style_func=str)


def _parse_time(text: str) -> float:
    """Return Unix seconds, from any form that `listed_after` has over HTTP."""
    from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, ValueParser

    try:
        microseconds = ValueParser(time_zone=get_default_timezone()).parse_time(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2027-01-31T14:05Z") from None
    return microseconds / MICROSECONDS_PER_SECOND


def _format_progress(job: BatchJob) -> str:
    return f"job {job.pk}: {job.done_count:,} of {job.user_count:,} users ({job.percent_done}%)."


def _build_batch_options(options: dict[str, Any]) -> BatchOptions:
    from recommender.services.lists import MAX_PAGE_SIZE

    n, active_days = options["n"], options["active_days"]
    if not 1 <= n <= MAX_PAGE_SIZE:
        raise CommandError(f"-n must be from 1 to {MAX_PAGE_SIZE}, got {n}.")
    if active_days is not None and not 1 <= active_days <= _MAX_ACTIVE_DAYS:
        raise CommandError(
            f"--active-days must be from 1 to {_MAX_ACTIVE_DAYS}, got {active_days}."
        )
    return BatchOptions(n, active_days, options["listed_after"], options["exclude_seen"])


def _prepare_output_path(options: dict[str, Any]) -> Path:
    """Return the output path, after checking that the file can be replaced atomically."""
    path = Path(options["output"])
    if path.exists() and not path.is_file():
        raise CommandError(f"OUTPUT.csv must be a regular file, got {path}.")
    if options["users"] and path.resolve() == Path(options["users"]).resolve():
        raise CommandError(f"OUTPUT.csv must differ from --users, got {path} for both.")
    directory = path.resolve().parent
    directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):
        raise CommandError(f"The directory {directory} is not writable.")
    return path
