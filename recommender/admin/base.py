"""Base classes of the console: routes with declared permissions, and shared pages."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NamedTuple, cast

from django.contrib import messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.contrib.admin.utils import quote, unquote
from django.contrib.admin.views.main import ERROR_FLAG
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods
from kombu.exceptions import OperationalError
from unfold.admin import ModelAdmin

VIEW_HISTORY = "recommender.view_history"
READ_METHODS = ("GET", "HEAD")
POST_METHODS = ("POST",)
FORM_METHODS = READ_METHODS + POST_METHODS
MAX_PARAMETER_LENGTH = 1000
BROKER_UNAVAILABLE_MESSAGE = "The task broker could not be reached, so nothing was started."

type View = Callable[..., HttpResponseBase]


class Route(NamedTuple):
    pattern: str
    view: View
    permissions: list[str]  # as for `has_permissions`
    methods: tuple[str, ...] = READ_METHODS


def reverse_admin_url(name: str, *object_ids: str | int, **parameters: str) -> str:
    """Return the URL `admin:recommender_{name}`, with `parameters` as its query string."""
    url = reverse(f"admin:recommender_{name}", args=list(map(quote, object_ids)))
    return f"{url}?{urlencode(parameters)}" if parameters else url


def qualify_permission(permission: str) -> str:
    return permission if "." in permission else f"recommender.{permission}"


def has_permissions(request: HttpRequest, *permissions: str) -> bool:
    """Return whether the user has all `permissions`. The default app label is `recommender`."""
    return request.user.has_perms(map(qualify_permission, permissions))


def list_missing_permissions(request: HttpRequest, permissions: Iterable[str]) -> list[str]:
    return [permission for permission in permissions if not has_permissions(request, permission)]


def describe_missing_permissions(request: HttpRequest, permissions: Iterable[str]) -> str:
    """Return a message that names those of `permissions` that the user lacks, or else ""."""
    codenames = [name.rpartition(".")[2] for name in list_missing_permissions(request, permissions)]
    if not codenames:
        return ""
    return f"You need the permission{pluralize(codenames)} {', '.join(codenames)}."


def require_permissions(request: HttpRequest, *permissions: str) -> None:
    if cause := describe_missing_permissions(request, permissions):
        raise PermissionDenied(cause)


def describe_actor(request: HttpRequest) -> str:
    """Return the name of the signed-in user for the audit log."""
    return f"staff {request.user.get_username()}"


def get_query_parameter(request: HttpRequest, name: str) -> str:
    """Return the parameter `name`, truncated and without NUL, which PostgreSQL rejects."""
    return request.GET.get(name, "").replace("\0", "").strip()[:MAX_PARAMETER_LENGTH]


class BaseAdmin(ModelAdmin):
    has_default_views = True  # False leaves only `get_routes`, for pages that list no table
    template_directory = "admin/console"
    empty_message = ""  # explains a list without rows
    denial_cause = "This action is not available here."  # if no permission is missing
    extra_view_permissions: tuple[str, ...] = ()  # needed besides the model's view permission

    def get_routes(self) -> dict[str, Route]:
        """Return routes by URL name suffix. A suffix such as "change" replaces Django's view."""
        return {}

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        custom_patterns = [
            path(
                route.pattern,
                self.admin_site.admin_view(_protect_view(route)),
                name=f"{prefix}_{suffix}",
            )
            for suffix, route in self.get_routes().items()
        ]
        custom_names = {pattern.name for pattern in custom_patterns}
        defaults: Iterable[URLPattern] = super().get_urls() if self.has_default_views else ()
        return custom_patterns + [
            pattern for pattern in defaults if pattern.name not in custom_names
        ]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        has_permission: bool = super().has_view_permission(request, obj)
        return has_permission and has_permissions(request, *self.extra_view_permissions)

    def annotate_rows(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        """Set attributes on the `rows` of a list, for cells that need `request` or a bulk query."""

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        self.annotate_rows(request, list(changelist.result_list))  # which caches these instances
        return changelist

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """Django answers an invalid parameter with a redirect to the whole list, and no message."""
        response = super().changelist_view(request, extra_context)
        if response.get("Location") == f"{request.path}?{ERROR_FLAG}=1":
            message = "The filter or the page number was invalid, so this is the unfiltered list."
            self.message_user(request, message, messages.WARNING)
            return redirect(request.path)
        return response

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        return None if "\0" in object_id else super().get_object(request, object_id, from_field)

    def get_object_or_404(self, request: HttpRequest, object_id: str | int) -> Any:
        """`object_id` is the primary key as it is in the URL, with the admin's quoting."""
        if (instance := self.get_object(request, unquote(str(object_id)))) is None:
            raise Http404(
                f"No {self.opts.verbose_name} has this id. It never existed, or it was deleted."
            )
        return instance

    def render_page(
        self, request: HttpRequest, template_name: str, title: str, **context: Any
    ) -> HttpResponse:
        """Render `{template_name}.html` from `template_directory`.

        While `context["is_busy"]` is true, the browser updates the page in place.
        """
        template_path = f"{self.template_directory}/{template_name}.html"
        return self._render_template(request, template_path, {"title": title, **context})

    def render_confirmation(
        self, request: HttpRequest, question: str, *, effect: str, button: str, cancel_url: str
    ) -> HttpResponse:
        """Render a form that posts to the current URL. `effect` describes the consequences."""
        context = {"title": question, "effect": effect, "button": button, "cancel_url": cancel_url}
        return self._render_template(request, "admin/console/confirm.html", context)

    def _render_template(
        self, request: HttpRequest, template_path: str, context: dict[str, Any]
    ) -> HttpResponse:
        base_context = {**self.admin_site.each_context(request), "opts": self.opts}
        return TemplateResponse(request, template_path, base_context | context)

    def log_admin_action(self, request: HttpRequest, description: str) -> None:
        """Add a `LogEntry`. Erasure does not reach it, so `description` must name no user data."""
        LogEntry.objects.create(
            user=cast(User, request.user),
            content_type=get_content_type_for_model(self.model),
            object_repr=description,
            action_flag=CHANGE,
        )

    def enqueue_task(
        self, request: HttpRequest, task: Any, *arguments: object, **options: Any
    ) -> str:
        """Return the task id. If the broker is unreachable, show an error and return ""."""
        try:
            return str(task.apply_async(arguments, **options).id)
        except OperationalError:
            self.message_user(request, BROKER_UNAVAILABLE_MESSAGE, messages.ERROR)
            return ""


class ReadOnlyAdmin(BaseAdmin):
    """For rows that only a service may write, even if the user is a superuser."""

    actions: Any = None
    denial_cause = "These rows cannot be added, changed or deleted here."

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permissions(
            request, f"view_{self.opts.model_name}", *self.extra_view_permissions
        )


def _protect_view(route: Route) -> View:
    view = require_http_methods(list(route.methods))(route.view)

    @wraps(route.view)
    def check_and_call(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        require_permissions(request, *route.permissions)
        return view(request, *args, **kwargs)

    return check_and_call
