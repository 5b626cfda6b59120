"""Model versions and the runs that made them: retrain, activate and roll back."""

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from recommender.admin.base import POST_METHODS, ReadOnlyAdmin, Route, reverse_admin_url
from recommender.models import ModelVersion, TrainingRun
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.registry.version_errors import VersionError
from recommender.services.training.runs import mark_interrupted_runs_failed
from recommender.tasks import training

_MAX_RUN_COUNT = 30
_TASKS_BY_WORK = {
    "gated": (training.retrain, {}),
    "ungated": (training.retrain, {"gated": False}),
    "categories": (training.rebuild_category_similarities, {}),
    "clusters": (training.rebuild_clusters, {}),
}


@admin.register(ModelVersion)
class ModelVersionAdmin(ReadOnlyAdmin):
    has_default_views = False

    def get_routes(self) -> dict[str, Route]:
        view = "view_modelversion"
        return {
            "changelist": Route("", self.list_versions, [view]),
            "change": Route("<int:object_id>/change/", self.show_version, [view]),
            "retrain": Route(
                "retrain/", self.start_training, [view, "add_modelversion"], POST_METHODS
            ),
            "run": Route("run/<uuid:task_id>/", self.show_run, [view]),
            "activate": Route(
                "<int:number>/activate/",
                self.activate_version,
                [view, "change_modelversion"],
                POST_METHODS,
            ),
        }

    def list_versions(self, request: HttpRequest) -> HttpResponse:
        mark_interrupted_runs_failed()
        runs = list(TrainingRun.objects.all()[:_MAX_RUN_COUNT])
        return self.render_page(
            request,
            "versions",
            "Models",
            versions=ModelVersion.objects.all(),
            previous_version=ModelVersion.find_rollback_target(),
            runs=runs,
            is_busy=any(run.is_unfinished for run in runs),
        )

    def show_version(self, request: HttpRequest, object_id: int) -> HttpResponse:
        from recommender.core.model.artifacts import ArtifactError  # slow import
        from recommender.services.diagnostics.ranker_summary import get_ranker_summary

        version = self.get_object_or_404(request, object_id)
        ranker = None
        load_error = ""
        try:
            ranker = get_ranker_summary(version)
        except (ArtifactError, StoreUnavailableError) as error:
            load_error = str(error)
        return self.render_page(
            request,
            "version",
            str(version),
            original=version,
            version=version,
            ranker=ranker,
            load_error=load_error,
            runs=version.runs.all(),
        )

    def start_training(self, request: HttpRequest) -> HttpResponse:
        if (work := request.POST.get("work", "")) not in _TASKS_BY_WORK:
            raise BadRequest(f"work must be one of {', '.join(_TASKS_BY_WORK)}, got {work!r}.")
        task, arguments = _TASKS_BY_WORK[work]
        if not (task_id := self.enqueue_task(request, task, kwargs=arguments)):
            return redirect(reverse_admin_url("modelversion_changelist"))
        self.log_admin_action(request, f"Started training ({work})")
        return redirect(reverse_admin_url("modelversion_run", task_id))

    def show_run(self, request: HttpRequest, task_id: object) -> HttpResponse:
        """The `TrainingRun` of `task_id` does not exist until a worker starts the task."""
        mark_interrupted_runs_failed()
        runs = list(TrainingRun.objects.filter(task_id=str(task_id)))
        is_busy = not runs or any(run.is_unfinished for run in runs)
        return self.render_page(
            request,
            "training",
            "Training",
            runs=runs,
            is_busy=is_busy,
            has_other_run=not runs and TrainingRun.objects.filter_unfinished().exists(),
        )

    def activate_version(self, request: HttpRequest, number: int) -> HttpResponse:
        """Take an explicit `number`, so that a repeated request does not roll back twice."""
        from recommender.services.registry.versions import roll_back

        try:
            version = roll_back(number)
        except VersionError as error:
            self.message_user(request, str(error), messages.ERROR)
        else:
            self.log_admin_action(request, f"Made {version} live")
            self.message_user(request, f"{version} is live.", messages.SUCCESS)
        return redirect(reverse_admin_url("modelversion_changelist"))
