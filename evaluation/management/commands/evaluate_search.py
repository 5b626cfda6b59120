"""`auction-recs evaluate_search`."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.alternatives.summary import NoCasesError
from evaluation.management.outputs import add_output_arguments, write_outputs
from evaluation.search.summary import METRIC, QuerySplit, SearchSummary
from recommender.files.errors import DataError
from recommender.files.formula_escaping import escape_formula


class Command(BaseCommand):
    help = "Evaluate search on a data directory's judgments, by NDCG@10."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "data", type=Path, metavar="DATA", help="a data directory; needs no database"
        )
        parser.add_argument(
            "--split",
            choices=("test", "training"),
            default="test",
            help="the queries to score; tune on training (default: %(default)s)",
        )
        add_output_arguments(parser, has_report=False)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            summary, lists = _run_evaluation(options["data"], options["split"], self.stderr.write)
        except (DataError, NoCasesError) as error:
            raise CommandError(error) from error
        self.stdout.write(
            f"NDCG@10 {summary['results']['search'][METRIC]:.4f} on {summary['queries']:,} "
            f"{summary['split']} queries, of which {summary['empty_lists']:,} found nothing."
        )
        write_outputs(options, summary, write_lists=partial(_write_lists, lists))


def _run_evaluation(
    directory: Path, split: QuerySplit, report_progress: Callable[[str], object]
) -> tuple[SearchSummary, dict[str, list[str]]]:
    from evaluation.alternatives.evaluator import AlternativesEvaluator
    from evaluation.search.evaluator import evaluate_search
    from recommender.files.folder import read_judgments, read_log
    from recommender.services.ingestion.file_import import get_default_read_options

    read_options = get_default_read_options()
    judgments = read_judgments(directory, read_options)
    dataset = read_log(directory, read_options)
    trainer = AlternativesEvaluator.from_settings(report_progress)
    return evaluate_search(trainer, dataset, judgments, directory.resolve().name, split)


def _write_lists(lists: dict[str, list[str]], file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["query", "rank", "item_id"])
    for query, item_ids in lists.items():
        writer.writerows(
            (escape_formula(query), rank, escape_formula(item_id))
            for rank, item_id in enumerate(item_ids, start=1)
        )
