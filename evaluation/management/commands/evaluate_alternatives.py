"""`auction-recs evaluate_alternatives`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.alternatives import report
from evaluation.alternatives.summary import AlternativesSummary, CaseList, NoCasesError
from evaluation.management.outputs import add_output_arguments, write_outputs
from evaluation.report.markdown import format_markdown_table
from recommender.files.errors import DataError


class Command(BaseCommand):
    help = "Evaluate sir and nuq on a data directory's judgments, searches and clicks."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "data", type=Path, metavar="DATA", help="a data directory; needs no database"
        )
        add_output_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            summary, lists = _run_evaluation(options["data"], self.stderr.write)
        except (DataError, NoCasesError) as error:
            raise CommandError(error) from error
        for section in report.build_sections(summary):
            table = format_markdown_table(section.table)
            self.stdout.write(f"{section.heading}\n\n{table}\n{section.conclusion}\n\n")
        write_outputs(
            options,
            summary,
            write_lists=partial(report.write_lists, lists),
            render_report=partial(report.render_html_report, summary),
        )


def _run_evaluation(
    directory: Path, report_progress: Callable[[str], object]
) -> tuple[AlternativesSummary, list[CaseList]]:
    from evaluation.alternatives.evaluator import AlternativesEvaluator
    from recommender.files.folder import read_judgments, read_log
    from recommender.files.schema import JUDGMENTS
    from recommender.files.sources import open_sources
    from recommender.services.ingestion.file_import import get_default_read_options

    evaluator = AlternativesEvaluator.from_settings(report_progress)
    read_options = get_default_read_options()
    has_judgments = any(
        source.header.schema is JUDGMENTS for source in open_sources([directory], read_options)
    )
    judgments = read_judgments(directory, read_options) if has_judgments else []
    return evaluator.run(read_log(directory, read_options), judgments, directory.resolve().name)
