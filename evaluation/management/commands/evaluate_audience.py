"""`auction-recs evaluate_audience`."""

import csv
from collections.abc import Mapping
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.management.commands.evaluate import format_table, load_replay_data
from evaluation.management.outputs import write_outputs
from evaluation.management.window_arguments import add_window_arguments
from evaluation.replay.protocol import ReplayError, ReplayProtocol, format_timestamp
from evaluation.report.tables import TextTable
from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.files.errors import DataError
from recommender.files.formula_escaping import escape_formula

if TYPE_CHECKING:
    from evaluation.audience.evaluator import CaseResult


class Command(BaseCommand):
    help = "Replays new listings, and scores `audience` beside the visitors of their category."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        add_window_arguments(parser, sample_size=400, sample_unit="listings")

    def handle(self, *args: Any, **options: Any) -> None:
        from evaluation.audience.evaluator import replay_cases, sample_cases, summarize_results
        from recommender.core.structures.arrays import DAY
        from recommender.core.training.replayer import PointInTimeDataset

        try:
            protocol = ReplayProtocol(test_days=options["test_days"], sample=options["sample"])
            data = load_replay_data(options["data"])
        except (DataError, ReplayError) as error:
            raise CommandError(error) from error
        dataset = PointInTimeDataset(data)
        start = options["test_start"]
        cases = sample_cases(dataset, start, start + protocol.test_days * DAY, options["sample"])
        if not cases:
            raise CommandError(
                f"No listing that was posted in the {protocol.test_days} days from "
                f"{format_timestamp(start)} has a returning user: choose another --test-start."
            )
        results = list(replay_cases(dataset, cases, start, get_settings(Parameters)))
        summary = summarize_results(results)
        self.stdout.write(f"{len(results):,} listings")
        self.stdout.write("\n".join(format_table(_build_table(summary))))
        write_outputs(options, summary, write_lists=partial(_write_lists, results, data.user_ids))


def _build_table(summary: dict[str, Any]) -> TextTable:
    rows = []
    for name, metrics in summary["results"].items():
        cells = [name]
        for metric, value in metrics.items():
            interval = summary["lead_intervals"].get(name, {}).get(metric)
            cells += [f"{value:.4f}", "{:+.4f} to {:+.4f}".format(*interval) if interval else "-"]
        rows.append(cells)
    metric_names = next(iter(summary["results"].values()))
    return TextTable(["", *(cell for name in metric_names for cell in (name, "lead (95%)"))], rows)


def _write_lists(results: list[CaseResult], user_ids: Mapping[int, str], file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["recommender", "item_id", "requested_at", "rank", "user_id"])
    for case, users_by_name in results:
        request = escape_formula(case.item_id), format_timestamp(case.time)
        writer.writerows(
            (name, *request, rank, escape_formula(user_ids[user]))
            for name, users in users_by_name.items()
            for rank, user in enumerate(users.tolist(), start=1)
        )
