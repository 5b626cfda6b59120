"""`auction-recs evaluate`."""

import shutil
import tempfile
from argparse import ArgumentTypeError
from dataclasses import fields, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from evaluation.management.outputs import add_output_arguments, write_outputs
from evaluation.replay.protocol import (
    ALL_RECOMMENDERS,
    CLOCKS,
    LARGE_LOG_EVENT_COUNT,
    RECOMMENDER_GROUPS,
    SLOW_RECOMMENDERS,
    ReplayError,
    ReplayProtocol,
    expand_groups,
)
from evaluation.replay.summary import ReplaySummary
from evaluation.report import conclusions, html, tables
from evaluation.report.csv_export import ListWriter
from evaluation.runs import lifecycle
from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.files.errors import DataError

if TYPE_CHECKING:
    from recommender.core.data.dataset import Dataset


_INTEGER_OPTIONS = {
    "--test-days": f"length of the test period (default: {ReplayProtocol.test_days})",
    "--refit-days": "days between retrainings (default: train once, at the test start)",
    "--min-sessions": "exclude users with fewer sessions in the period before the test",
    "--max-sessions": "exclude users with more sessions in that period",
    "--period-days": f"length of that period (default: {ReplayProtocol.period_days})",
    "--sample": "number of users to sample, stratified by activity",
    "--seed": "random seed for the sample and the bootstrap",
}


def parse_timestamp(text: str) -> float:
    """Parse an ISO 8601 date or time to Unix seconds. The site's time zone is the default."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2027-01-31") from None
    return (parsed if parsed.tzinfo else timezone.make_aware(parsed)).timestamp()


class Command(BaseCommand):
    help = "Replays a data directory, or else the database, and scores each recommender."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "data", nargs="?", type=Path, metavar="DATA", help="a data directory; needs no database"
        )
        parser.add_argument(
            "--test-start",
            type=parse_timestamp,
            metavar="DATE",
            help="default: the test ends with the last full day of events",
        )
        parser.add_argument(
            "--clock", choices=CLOCKS, help="when requests are made (default: session)"
        )
        parser.add_argument(
            "--exclude-seen",
            action="store_true",
            help="omit from each list the listings on which the user has an earlier event",
        )
        parser.add_argument(
            "--recommenders",
            type=lambda text: expand_groups(text.split(",")),
            metavar="A,B",
            help=f"any of {', '.join(ALL_RECOMMENDERS)}, "
            f"or the groups {', '.join(RECOMMENDER_GROUPS)}",
        )
        for flag, help_text in _INTEGER_OPTIONS.items():
            parser.add_argument(flag, type=int, metavar="N", help=help_text)
        add_output_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        data_directory = options["data"]
        # Lists are buffered, so that a failed run does not overwrite an earlier run's file.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as lists_buffer:
            try:
                protocol = _build_protocol(options)
                lists_file = lists_buffer if options["lists"] else None
                protocol, summary = self._run_replay(
                    data_directory, protocol, lists_file, omit_slow=not options["recommenders"]
                )
            except (DataError, ReplayError) as error:
                raise CommandError(error) from error
            if not data_directory:
                run = lifecycle.create_run(protocol, get_settings(Parameters))
                lifecycle.complete_run(run.pk, summary)
            self._print_summary(summary)
            lists_buffer.seek(0)
            write_outputs(
                options,
                summary,
                write_lists=partial(shutil.copyfileobj, lists_buffer),
                render_report=partial(html.render_report, summary),
            )

    def _run_replay(
        self,
        data_directory: Path | None,
        protocol: ReplayProtocol,
        lists_file: IO[str] | None,
        *,
        omit_slow: bool,
    ) -> tuple[ReplayProtocol, ReplaySummary]:
        """Return the protocol that ran, and its summary. `omit_slow` applies to a large log."""
        from rich.console import Console
        from rich.progress import Progress

        from evaluation.replay.aggregation import summarize_outcomes
        from evaluation.replay.plan import ReplayPlan
        from evaluation.replay.runner import ReplayCallbacks, run_replay
        from recommender.core.training.replayer import PointInTimeDataset

        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task_id = progress.add_task("", total=None)

            def report_stage(description: str) -> None:
                progress.update(task_id, description=description)
                if not console.is_terminal:
                    self.stderr.write(f"{progress.tasks[0].percentage:3.0f}% {description}")

            report_stage("Loading the dataset")
            dataset = load_replay_data(data_directory)
            if omit_slow and len(dataset.events) >= LARGE_LOG_EVENT_COUNT:
                protocol = self._omit_slow_recommenders(protocol)
            plan = ReplayPlan.build(PointInTimeDataset(dataset), protocol, get_settings(Parameters))
            progress.update(task_id, total=plan.request_count)
            callbacks = ReplayCallbacks(
                on_stage=report_stage,
                on_request=lambda: progress.advance(task_id),
                on_list=ListWriter(lists_file, dataset.user_ids).write_list if lists_file else None,
            )
            outcomes = run_replay(plan, callbacks)
            report_stage("Bootstrapping confidence intervals")
            source = data_directory.resolve().name if data_directory else lifecycle.DATABASE_SOURCE
            return protocol, summarize_outcomes(plan, outcomes, source)

    def _omit_slow_recommenders(self, protocol: ReplayProtocol) -> ReplayProtocol:
        self.stderr.write(
            f"Omitting {', '.join(SLOW_RECOMMENDERS)}, which are slow from "
            f"{LARGE_LOG_EVENT_COUNT:,} events. Name them in --recommenders to include them."
        )
        names = tuple(name for name in protocol.recommenders if name not in SLOW_RECOMMENDERS)
        return replace(protocol, recommenders=names)

    def _print_summary(self, summary: ReplaySummary) -> None:
        lines = [
            conclusions.describe_scope(summary),
            "",
            *format_table(tables.build_overview_table(summary)),
            "",
            *format_table(tables.build_variety_table(summary)),
            "",
            *conclusions.describe_fallbacks(summary),
            conclusions.describe_winner(summary),
        ]
        self.stdout.write("\n".join(lines))


def format_table(table: tables.TextTable) -> list[str]:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in [table.header, *table.rows]
    ]


def _build_protocol(options: dict[str, Any]) -> ReplayProtocol:
    values = {field.name: options[field.name] for field in fields(ReplayProtocol)}
    return ReplayProtocol(**{name: value for name, value in values.items() if value is not None})


def load_replay_data(data_directory: Path | None) -> Dataset:
    from recommender.files.folder import read_log
    from recommender.services.changefeed.stored_dataset import load_dataset
    from recommender.services.ingestion.file_import import get_default_read_options

    return (
        read_log(data_directory, get_default_read_options())
        if data_directory
        else load_dataset()[0]
    )
