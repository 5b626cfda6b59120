import os
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from recommender.models import BatchJob
from recommender.services.batch.lifecycle import is_interrupted

_NICENESS = 10  # a web server on this node takes precedence


class Command(BaseCommand):
    help = "Computes shards of a running recommend_batch job. That command starts this one itself."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job_id", type=int, metavar="JOB")

    def handle(self, *args: Any, **options: Any) -> None:
        job = BatchJob.objects.filter(pk=options["job_id"]).first()
        if job is None:
            raise CommandError(f"JOB must be the number of a batch job, got {options['job_id']}.")
        os.nice(_NICENESS)
        from recommender.services.batch.shards import compute_shards  # slow import

        for _ in compute_shards(job):
            if is_interrupted(job):
                return
