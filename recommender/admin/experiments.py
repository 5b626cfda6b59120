"""Create, start, stop and analyze experiments, and show click-through by query coverage."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.utils import timezone

from recommender.admin import cells, experiment_results
from recommender.admin.base import (
    FORM_METHODS,
    POST_METHODS,
    BaseAdmin,
    Route,
    get_query_parameter,
    has_permissions,
    reverse_admin_url,
)
from recommender.admin.experiment_forms import ArmInline
from recommender.models.experiments import Experiment, ExperimentFrozenError
from recommender.services.experiments import lifecycle
from recommender.tasks import experiments as tasks

_POLL_TIMEOUT = timedelta(minutes=5)  # for a results page that polls until a refresh is done


@admin.register(Experiment)
class ExperimentAdmin(BaseAdmin):
    list_display = ["render_name", "render_state", "lists", "render_started_at", "get_verdict"]
    list_display_links = None
    search_fields = ["name"]
    ordering = ["-pk"]
    actions = None
    fields = ["name", "hypothesis", "lists", "placement", "goal", "days", "holdout"]
    inlines = [ArmInline]
    template_directory = "admin/experiments"
    empty_message = "An experiment splits users between recommenders, and compares their outcomes."
    denial_cause = "An experiment cannot be changed once started, nor deleted while it runs."

    def get_routes(self) -> dict[str, Route]:
        view = ["view_experiment"]
        change = ["view_experiment", "change_experiment"]
        return {
            "coverage": Route("coverage/", self.show_coverage, view),
            "recount": Route("coverage/refresh/", self.refresh_coverage, change, POST_METHODS),
            "results": Route("<int:experiment_id>/results/", self.show_results, view),
            "start": Route(
                "<int:experiment_id>/start/", self.start_experiment, change, POST_METHODS
            ),
            "stop": Route("<int:experiment_id>/stop/", self.stop_experiment, change, FORM_METHODS),
            "refresh": Route(
                "<int:experiment_id>/refresh/", self.refresh_results, change, POST_METHODS
            ),
        }

    @admin.display(description="experiment", ordering="name")
    def render_name(self, experiment: Experiment) -> str:
        return cells.render_link(
            reverse_admin_url("experiment_results", experiment.pk), experiment.name
        )

    @admin.display(description="state")
    def render_state(self, experiment: Experiment) -> str:
        return cells.render_badge(experiment.state)

    @admin.display(description="started", ordering="started_at")
    def render_started_at(self, experiment: Experiment) -> str | None:
        return cells.render_timestamp(experiment.started_at)

    @admin.display(description="verdict")
    def get_verdict(self, experiment: Experiment) -> str | None:
        return experiment.results["verdict"]["headline"] if experiment.results else None

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permissions(request, "change_experiment") and not (obj and obj.started_at)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permissions(request, "delete_experiment") and not (
            obj and obj.state == "running"
        )

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would list every `Tally` row."""
        descriptions = [f"{experiment}, with its arms and results" for experiment in objs]
        return descriptions, {"experiments": len(descriptions)}, set(), []

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except ExperimentFrozenError as error:  # started while the form was being saved
            raise PermissionDenied(self.denial_cause) from error

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        experiment = kwargs.get("obj")
        if experiment and not self.has_change_permission(request, experiment):
            return redirect(reverse_admin_url("experiment_results", experiment.pk))
        return super().render_change_form(request, *args, **kwargs)

    def response_post_save_add(self, request: HttpRequest, obj: Experiment) -> HttpResponseRedirect:
        is_allowed = has_permissions(request, "view_experiment")
        return redirect(
            reverse_admin_url("experiment_results", obj.pk) if is_allowed else "admin:index"
        )

    response_post_save_change = response_post_save_add

    def show_results(self, request: HttpRequest, experiment_id: int) -> HttpResponse:
        experiment = self.get_object_or_404(request, experiment_id)
        outdated_at = experiment.outdated_at
        counted_at = experiment.counted_at
        is_outdated = bool(outdated_at and not (counted_at and counted_at >= outdated_at))
        return self.render_page(
            request,
            "results",
            experiment.name,
            original=experiment,
            is_outdated=is_outdated,
            is_busy=is_outdated
            and "wait" in request.GET
            and timezone.now() - outdated_at < _POLL_TIMEOUT,
            can_delete=self.has_delete_permission(request, experiment),
            **experiment_results.build_results_context(experiment),
        )

    def start_experiment(self, request: HttpRequest, experiment_id: int) -> HttpResponse:
        self._apply_transition(request, experiment_id, lifecycle.start_experiment, "Started")
        return redirect(reverse_admin_url("experiment_results", experiment_id))

    def stop_experiment(self, request: HttpRequest, experiment_id: int) -> HttpResponse:
        results_url = reverse_admin_url("experiment_results", experiment_id)
        if request.method != "POST":
            effect = (
                "Everyone goes back to the default recommender, and it cannot be started again. "
                "An experiment that is stopped early needs stronger evidence to name a winner."
            )
            question = f"Stop “{self.get_object_or_404(request, experiment_id)}”?"
            return self.render_confirmation(
                request, question, effect=effect, button="Stop", cancel_url=results_url
            )
        if self._apply_transition(request, experiment_id, lifecycle.stop_experiment, "Stopped"):
            return self.refresh_results(request, experiment_id)
        return redirect(results_url)

    def refresh_results(self, request: HttpRequest, experiment_id: int) -> HttpResponse:
        if self.get_object_or_404(request, experiment_id).started_at:
            Experiment.objects.filter(pk=experiment_id).update(outdated_at=timezone.now())
            if self.enqueue_task(request, tasks.refresh_experiment, experiment_id):
                return redirect(reverse_admin_url("experiment_results", experiment_id, wait="1"))
        return redirect(reverse_admin_url("experiment_results", experiment_id))

    def show_coverage(self, request: HttpRequest) -> HttpResponse:
        requested = (
            get_query_parameter(request, "placement"),
            get_query_parameter(request, "recommender"),
        )
        context = experiment_results.build_coverage_context(requested)
        is_busy = _is_count_awaited(request, context.get("counted_at"))
        return self.render_page(request, "coverage", "Query coverage", is_busy=is_busy, **context)

    def refresh_coverage(self, request: HttpRequest) -> HttpResponse:
        requested_at = timezone.now().isoformat()
        if self.enqueue_task(request, tasks.count_coverage):
            return redirect(reverse_admin_url("experiment_coverage", wait=requested_at))
        return redirect(reverse_admin_url("experiment_coverage"))

    def _apply_transition(
        self, request: HttpRequest, experiment_id: int, transition: Callable[[int], None], verb: str
    ) -> bool:
        """Call `transition`, report the outcome to the user, and return whether it succeeded."""
        experiment = self.get_object_or_404(request, experiment_id)
        try:
            transition(experiment_id)
        except ValidationError as error:
            self.message_user(request, " ".join(error.messages), messages.ERROR)
            return False
        self.log_change(request, experiment, f"{verb}.")
        self.message_user(request, f"{verb} “{experiment}”.", messages.SUCCESS)
        return True


def _is_count_awaited(request: HttpRequest, counted_at: datetime | None) -> bool:
    """Return whether the parameter `wait` is a recent time that `counted_at` has not reached."""
    try:
        requested_at = datetime.fromisoformat(get_query_parameter(request, "wait")).astimezone()
    except ValueError:
        return False
    is_counted = counted_at is not None and counted_at >= requested_at
    return not is_counted and timezone.now() - requested_at < _POLL_TIMEOUT
