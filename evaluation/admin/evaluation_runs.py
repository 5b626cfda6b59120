"""Admin views that start, monitor, compare, cancel and export evaluation runs."""

from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header

from evaluation import tasks
from evaluation.admin.forms import EvaluationRunForm
from evaluation.models import EvaluationRun
from evaluation.replay.summary import HEADLINE_METRIC, ReplaySummary
from evaluation.report import conclusions, html, tables
from evaluation.report.csv_export import write_results
from evaluation.runs import lifecycle
from recommender.admin import cells
from recommender.admin.base import POST_METHODS, BaseAdmin, Route

_URL_NAME_PREFIX = "evaluation_evaluationrun"
_MAX_COMPARISON_LINKS = 5


@admin.register(EvaluationRun)
class EvaluationRunAdmin(BaseAdmin):
    form = EvaluationRunForm
    list_display = ["__str__", "render_status", "format_scope", "format_best_recall", "created_at"]
    list_filter = ["status"]
    search_fields = ["name"]
    actions = ["compare_selected"]
    fieldsets = [
        (None, {"fields": ["name", "recommenders"]}),
        ("Test", {"fields": ["test_start", "test_days", "clock", "exclude_seen", "refit_days"]}),
        ("Users", {"fields": ["min_sessions", "max_sessions", "period_days", "sample", "seed"]}),
        ("Engine", {"fields": ["changes"]}),
    ]
    template_directory = "admin/evaluation"
    add_form_template = "admin/evaluation/start_run.html"
    empty_message = "A run replays the stored events, and scores each recommender on them."

    @admin.display(description="status", ordering="status")
    def render_status(self, run: EvaluationRun) -> str:
        is_running = run.status == EvaluationRun.Status.RUNNING
        state = cells.render_state(run.status, note=f"{run.percent_done}%" if is_running else "")
        return cells.render_polled(f"status-{run.pk}", state, is_busy=run.is_unfinished)

    @admin.display(description="test")
    def format_scope(self, run: EvaluationRun) -> str:
        return conclusions.describe_scope(run.summary) if run.summary else ""

    @admin.display(description=f"best {HEADLINE_METRIC}")
    def format_best_recall(self, run: EvaluationRun) -> str:
        if not run.summary:
            return ""
        name = conclusions.rank_without_fallbacks(run.summary)[0]
        return f"{name}, {tables.format_metric(run.summary['results'][name][HEADLINE_METRIC])}"

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save()
        transaction.on_commit(partial(tasks.enqueue_run, obj.pk))

    def response_add(self, request: HttpRequest, obj: EvaluationRun, *_: Any) -> HttpResponse:
        if self.has_view_permission(request, obj):
            return _redirect_to_view("change", obj.pk)
        response: HttpResponse = super().response_add(request, obj)
        return response

    def delete_model(self, request: HttpRequest, obj: EvaluationRun) -> None:
        self.delete_queryset(request, EvaluationRun.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[EvaluationRun]) -> None:
        run_ids = list(queryset.values_list("pk", flat=True))
        for run_id in run_ids:
            lifecycle.cancel_run(run_id)
        EvaluationRun.objects.filter(pk__in=run_ids).delete()

    def get_routes(self) -> dict[str, Route]:
        view = ["evaluation.view_evaluationrun"]
        cancel = [*view, "evaluation.add_evaluationrun"]
        return {
            "change": Route("<int:run_id>/change/", self.show_run, view),
            "compare": Route("compare/<int:first>/<int:second>/", self.compare_runs, view),
            "csv": Route("<int:run_id>/results.csv", self.download_csv, view),
            "report": Route("<int:run_id>/report.html", self.download_report, view),
            "cancel": Route("<int:run_id>/cancel/", self.cancel_run, cancel, POST_METHODS),
        }

    def show_run(self, request: HttpRequest, run_id: int) -> HttpResponse:
        run = self.get_object_or_404(request, run_id)
        other_runs = EvaluationRun.objects.filter(summary__isnull=False).exclude(pk=run.pk)
        context = {
            "run": run,
            "original": run,
            "is_busy": run.is_unfinished,
            "shard_count": run.shards.count(),
            "done_shard_count": run.shards.filter(outcomes__isnull=False).count(),
            "can_cancel": self.has_add_permission(request),
            "other_runs": other_runs.only("name")[:_MAX_COMPARISON_LINKS],
            **(html.build_findings_context(run.summary) if run.summary else {}),
        }
        return self.render_page(request, "run", str(run), **context)

    @admin.action(description="Compare two finished runs", permissions=["view"])
    def compare_selected(
        self, request: HttpRequest, queryset: QuerySet[EvaluationRun]
    ) -> HttpResponse | None:
        run_ids = queryset.filter(summary__isnull=False).order_by("pk").values_list("pk", flat=True)
        if len(run_ids) == 2:
            return _redirect_to_view("compare", *run_ids)
        self.message_user(request, "Choose exactly two finished runs.", messages.WARNING)
        return None

    def compare_runs(self, request: HttpRequest, first: int, second: int) -> HttpResponse:
        runs = [self.get_object_or_404(request, run_id) for run_id in (first, second)]
        summaries = {run: _get_summary_or_404(run) for run in runs}
        context = html.build_comparison_context(
            {f"Run {run.pk}": summary for run, summary in summaries.items()}
        )
        context["runs"] = [
            (run, conclusions.describe_scope(summary), conclusions.describe_winner(summary))
            for run, summary in summaries.items()
        ]
        return self.render_page(request, "comparison", f"Runs {first} and {second}", **context)

    def download_csv(self, request: HttpRequest, run_id: int) -> HttpResponse:
        summary = _get_summary_or_404(self.get_object_or_404(request, run_id))
        response = _create_attachment_response(f"run-{run_id}.csv", "text/csv")
        write_results(summary, response)
        return response

    def download_report(self, request: HttpRequest, run_id: int) -> HttpResponse:
        summary = _get_summary_or_404(self.get_object_or_404(request, run_id))
        response = _create_attachment_response(f"run-{run_id}.html", "text/html")
        response.write(html.render_report(summary))
        return response

    def cancel_run(self, request: HttpRequest, run_id: int) -> HttpResponse:
        lifecycle.cancel_run(self.get_object_or_404(request, run_id).pk)
        return _redirect_to_view("change", run_id)


def _redirect_to_view(view_name: str, *run_ids: int) -> HttpResponse:
    return redirect(f"admin:{_URL_NAME_PREFIX}_{view_name}", *run_ids)


def _get_summary_or_404(run: EvaluationRun) -> ReplaySummary:
    summary: ReplaySummary | None = run.summary
    if summary is None:
        raise Http404(f"Run {run.pk} has no results.")
    return summary


def _create_attachment_response(filename: str, content_type: str) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    return HttpResponse(
        content_type=f"{content_type}; charset=utf-8", headers={"Content-Disposition": disposition}
    )
