"""`auction-recs train`."""

import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import TrainingRun


def parse_name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


class Command(BaseCommand):
    help = "Trains a model version on the stored log, and makes it live."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add(
            "--recommenders",
            type=parse_name_list,
            metavar="A,B",
            help="besides those in use (default: all of them on a small log, no other on a large)",
        )
        add("--if-stale", action="store_true", help="do nothing if the live model is up to date")
        add("--gated", action="store_true", help="keep the live model if the new is clearly worse")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.services.training.retraining import TrainingRequest, run_training

        try:
            RECOMMENDERS.validate_names(options["recommenders"] or ())
        except ValueError as error:
            raise CommandError(error) from error
        started_at = time.monotonic()

        def report_progress(stage: str) -> None:
            if options["verbosity"]:
                self.stderr.write(f"{time.monotonic() - started_at:6.1f} s  {stage}", str)

        request = TrainingRequest(
            **{name: options[name] for name in ("recommenders", "gated", "if_stale")}
        )
        run = run_training(request, report_progress)
        if run.status != TrainingRun.Status.ACTIVATED and not (
            request.if_stale and run.status == TrainingRun.Status.SKIPPED
        ):
            raise CommandError(f"{run.get_status_display()}. {run.message}")
        self.stdout.write(run.message)
