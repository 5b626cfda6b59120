"""`auction-recs evaluate_related`."""

import csv
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.management.commands.evaluate import format_table, load_replay_data
from evaluation.management.outputs import write_outputs
from evaluation.management.window_arguments import add_window_arguments
from evaluation.related.summary import METRICS, KindSummary, RelatedSummary
from evaluation.replay.protocol import ReplayError, ReplayProtocol, format_timestamp
from evaluation.report.tables import TextTable
from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.files.errors import DataError
from recommender.files.formula_escaping import escape_formula

if TYPE_CHECKING:
    from evaluation.related.evaluator import CaseResult


class Command(BaseCommand):
    help = "Replays sessions, and scores both kinds of related listings beside their baselines."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        add_window_arguments(parser, sample_size=3000, sample_unit="sessions of each kind")

    def handle(self, *args: Any, **options: Any) -> None:
        from evaluation.related.evaluator import replay_related, summarize_results
        from recommender.core.structures.arrays import DAY
        from recommender.core.training.replayer import PointInTimeDataset

        directory = options["data"]
        start = options["test_start"]
        try:
            protocol = ReplayProtocol(test_days=options["test_days"], sample=options["sample"])
            dataset = PointInTimeDataset(load_replay_data(directory))
        except (DataError, ReplayError) as error:
            raise CommandError(error) from error
        stop = start + protocol.test_days * DAY
        parameters = get_settings(Parameters)
        results = list(
            replay_related(dataset, start, stop, parameters, options["sample"], self.stderr.write)
        )
        if not results:
            raise CommandError(
                f"No session has two live listings in the {protocol.test_days} days from "
                f"{format_timestamp(start)}: choose another --test-start."
            )
        summary = RelatedSummary(
            source=directory.resolve().name if directory else "database",
            test_start=format_timestamp(start),
            test_days=protocol.test_days,
            kinds=summarize_results(results),
        )
        for kind, kind_summary in summary["kinds"].items():
            self.stdout.write(
                f"{kind}: {kind_summary['requests']:,} requests, "
                f"{kind_summary['cold_seed_requests']:,} with a cold seed"
            )
            self.stdout.write("\n".join(format_table(_build_table(kind_summary))) + "\n\n")
        write_outputs(options, summary, write_lists=partial(_write_lists, results))


def _build_table(summary: KindSummary) -> TextTable:
    rows = []
    for name, metrics in summary["results"].items():
        interval = summary["lead_intervals"].get(name)
        rows.append(
            [
                name,
                *("-" if value is None else f"{value:.4f}" for value in metrics.values()),
                f"{summary['distinct_listings'][name]:,}",
                f"{interval[0]:+.4f} to {interval[1]:+.4f}" if interval else "-",
            ]
        )
    return TextTable(["", *METRICS, "listings", "lead in recall (95%)"], rows)


def _write_lists(results: list[CaseResult], file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["kind", "recommender", "seed_item_id", "requested_at", "rank", "item_id"])
    for result in results:
        request = escape_formula(result.seed_item_id), format_timestamp(result.time)
        writer.writerows(
            (result.kind, name, *request, rank, escape_formula(item_id))
            for name, item_ids in result.lists.items()
            for rank, item_id in enumerate(item_ids, start=1)
        )
