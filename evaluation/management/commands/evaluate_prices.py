"""`auction-recs evaluate_prices`."""

import csv
from functools import partial
from math import isnan
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.alternatives.summary import NoCasesError
from evaluation.management.commands.evaluate import parse_timestamp
from evaluation.management.outputs import add_output_arguments, write_outputs
from recommender.files.errors import DataError
from recommender.files.formula_escaping import escape_formula

if TYPE_CHECKING:
    from evaluation.prices.evaluator import PriceEvaluation, PriceScores


class Command(BaseCommand):
    help = "Evaluate price estimates on a data directory's sold lots."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "data", type=Path, metavar="DATA", help="a data directory; needs no database"
        )
        parser.add_argument(
            "--test-start",
            type=parse_timestamp,
            required=True,
            metavar="DATE",
            help="train on the sales before it, and score the rest",
        )
        add_output_arguments(
            parser, has_report=False, csv_option=("--predictions", "write every estimate")
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from evaluation.prices.evaluator import evaluate_prices
        from recommender.files.folder import read_log
        from recommender.services.ingestion.file_import import get_default_read_options

        try:
            dataset = read_log(options["data"], get_default_read_options())
            evaluation = evaluate_prices(dataset, options["test_start"])
        except (DataError, NoCasesError) as error:
            raise CommandError(error) from error
        self.stdout.write(_format_scores(evaluation.scores))
        write_outputs(
            options | {"lists": options["predictions"]},
            evaluation.scores,
            write_lists=partial(_write_predictions, evaluation),
        )


def _format_scores(scores: PriceScores) -> str:
    headline = (
        f"Median error {_format_error(scores['median_error'])} and coverage "
        f"{scores['coverage']:.1%} on {scores['cases']:,} sales, of which "
        f"{scores['unanswered']:,} got no estimate. Trained on {scores['training_sales']:,}."
    )
    category_error = _format_error(scores["category_median_error"])
    lines = [headline, f"The category's median price: {category_error}."]
    if scores["start_price_cases"]:
        lines.append(
            f"On the {scores['start_price_cases']:,} with a start price: "
            f"{_format_error(scores['start_price_median_error'])}, and "
            f"{_format_error(scores['scaled_start_price_median_error'])} by scaling it."
        )
    return "\n".join(lines)


def _format_error(error: float | None) -> str:
    return "unknown" if error is None else f"{error:.3f}"


def _write_predictions(evaluation: PriceEvaluation, file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["item_id", "estimate", "low", "high"])
    ranges = evaluation.ranges
    columns = (ranges.estimate.tolist(), ranges.low.tolist(), ranges.high.tolist())
    for item_id, *prices in zip(evaluation.item_ids, *columns, strict=True):
        writer.writerow(
            [escape_formula(item_id), *("" if isnan(each) else each for each in prices)]
        )
