"""The jobs of `recommend_batch`, with their progress. Only that command starts one."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from recommender.admin.base import FORM_METHODS, ReadOnlyAdmin, Route, reverse_admin_url
from recommender.models import BatchJob
from recommender.services.batch import lifecycle
from recommender.services.batch.lifecycle import RESUME_HOURS, BatchOptions

_MAX_JOB_COUNT = 100


class _JobRow(NamedTuple):
    job: BatchJob
    is_interrupted: bool
    arguments: list[str]


@admin.register(BatchJob)
class BatchJobAdmin(ReadOnlyAdmin):
    has_default_views = False

    def get_routes(self) -> dict[str, Route]:
        view = "view_batchjob"
        return {
            "changelist": Route("", self.show_jobs, [view]),
            "cancel": Route(
                "<int:object_id>/cancel/", self.cancel_job, [view, "change_batchjob"], FORM_METHODS
            ),
        }

    def show_jobs(self, request: HttpRequest) -> HttpResponse:
        rows = [
            _JobRow(job, lifecycle.is_interrupted(job), _format_arguments(job))
            for job in BatchJob.objects.all()[:_MAX_JOB_COUNT]
        ]
        return self.render_page(
            request,
            "batch_jobs",
            "Batch jobs",
            rows=rows,
            resume_hours=RESUME_HOURS,
            is_busy=any(row.job.is_unfinished for row in rows),
        )

    def cancel_job(self, request: HttpRequest, object_id: int) -> HttpResponse:
        job = self.get_object_or_404(request, object_id)
        jobs_url = reverse_admin_url("batchjob_changelist")
        if request.method != "POST":
            return self.render_confirmation(
                request,
                f"Cancel {str(job).lower()}?",
                effect="Its command stops without writing the file, and its lists are deleted.",
                button="Cancel the job",
                cancel_url=jobs_url,
            )
        if lifecycle.finish_job(job.pk, BatchJob.Status.CANCELLED, message=""):
            self.log_admin_action(request, f"Cancelled {job}")
        else:
            self.message_user(request, f"{job} has already ended.")
        return redirect(jobs_url)


def _format_arguments(job: BatchJob) -> list[str]:
    options = BatchOptions(**job.options)
    arguments = [f"-n {options.n}"]
    if options.users_digest:
        arguments.append("--users FILE")
    if options.active_days:
        arguments.append(f"--active-days {options.active_days}")
    if options.listed_after is not None:
        listed_after = datetime.fromtimestamp(options.listed_after, UTC)
        arguments.append(f"--listed-after {listed_after:%Y-%m-%dT%H:%M:%SZ}")
    if options.exclude_seen:
        arguments.append("--exclude-seen")
    return arguments
