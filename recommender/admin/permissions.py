"""The permissions that the console checks. Django also creates dozens that nothing reads."""

from functools import cache
from typing import cast

from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import HttpRequest

from recommender.admin.base import BaseAdmin, describe_missing_permissions, qualify_permission

VIEW_OVERVIEW = "recommender.view_overview"


@cache
def list_checked_permissions() -> frozenset[str]:
    """Return the `app_label.codename` of each permission that opens a page or allows an action."""
    request = HttpRequest()
    request.user = User(is_active=True, is_superuser=True)
    permissions = {VIEW_OVERVIEW}
    for model_admin in _list_model_admins():
        for route in model_admin.get_routes().values():
            permissions.update(map(qualify_permission, route.permissions))
        permissions.update(
            _format_permission(model_admin, action)
            for action, is_possible in model_admin.get_model_perms(request).items()
            if is_possible
        )
    return frozenset(permissions)


def filter_checked_permissions() -> QuerySet[Permission]:
    name = Concat("content_type__app_label", Value("."), "codename", output_field=TextField())
    permissions = Permission.objects.alias(qualified_name=name)
    return permissions.filter(qualified_name__in=list_checked_permissions())


def describe_denial(request: HttpRequest) -> str:
    """Return why one of Django's own admin views raised PermissionDenied, which has no message."""
    url_name = (request.resolver_match and request.resolver_match.url_name) or ""
    for model_admin in _list_model_admins():
        if url_name.startswith(f"{model_admin.opts.app_label}_{model_admin.opts.model_name}_"):
            break
    else:
        return BaseAdmin.denial_cause
    action = url_name.rpartition("_")[2]
    is_edit = request.method == "POST" or url_name.endswith("password_change")
    if action in ("changelist", "history") or (action == "change" and not is_edit):
        action = "view"
    permissions = {_format_permission(model_admin, action)} & list_checked_permissions()
    if action == "view":
        permissions.update(model_admin.extra_view_permissions)
    return describe_missing_permissions(request, sorted(permissions)) or model_admin.denial_cause


def _list_model_admins() -> list[BaseAdmin]:
    return cast(list[BaseAdmin], list(admin.site._registry.values()))


def _format_permission(model_admin: BaseAdmin, action: str) -> str:
    return f"{model_admin.opts.app_label}.{action}_{model_admin.opts.model_name}"
