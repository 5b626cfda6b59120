"""Staff logins and their groups. No page has a password hash, and nobody grants what they lack."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import Group, Permission, User
from django.db.models import ManyToManyField, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from unfold import forms

from recommender.admin.base import BaseAdmin
from recommender.admin.permissions import filter_checked_permissions

admin.site.unregister([User, Group])


def _get_permissions(user: Any) -> QuerySet[Permission]:
    """Return the direct and group permissions of `user`, even if the user is inactive."""
    if user.is_superuser:
        return Permission.objects.all()
    return Permission.objects.filter(
        Q(pk__in=user.user_permissions.all())
        | Q(pk__in=Permission.objects.filter(group__in=user.groups.all()))
    )


def _get_missing_permissions(request: HttpRequest) -> QuerySet[Permission]:
    return filter_checked_permissions().exclude(pk__in=_get_permissions(request.user))


class _PrivilegeLimitedAdmin(BaseAdmin):
    """Limits edits, deletions and grants to the permissions that `request.user` has."""

    denial_cause = "It has permissions that you lack, so it is read-only to you."

    def is_more_privileged(self, request: HttpRequest, obj: Any) -> bool:
        raise NotImplementedError

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        has_permission: bool = super().has_change_permission(request, obj)
        return has_permission and not (obj and self.is_more_privileged(request, obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        has_permission: bool = super().has_delete_permission(request, obj)
        return has_permission and not (obj and self.is_more_privileged(request, obj))

    def formfield_for_manytomany(
        self, db_field: ManyToManyField[Any, Any], request: HttpRequest, **kwargs: Any
    ) -> Any:
        field: Any = super().formfield_for_manytomany(db_field, request, **kwargs)
        missing_permissions = _get_missing_permissions(request)
        if db_field.related_model is Group:
            field.queryset = field.queryset.exclude(permissions__in=missing_permissions)
        else:
            field.queryset = filter_checked_permissions().exclude(pk__in=missing_permissions)
            field.label_from_instance = "{0.name} ({0.codename})".format
        return field


class _UserChangeForm(auth_forms.UserChangeForm[User]):
    # The inherited field shows parts of the hash and the salt.
    password = None  # type: ignore[assignment]


@admin.register(User)
class UserAdmin(auth.UserAdmin[User], _PrivilegeLimitedAdmin):
    form: Any = _UserChangeForm
    add_form: Any = forms.UserCreationForm
    change_password_form: Any = forms.AdminPasswordChangeForm

    def is_more_privileged(self, request: HttpRequest, obj: User) -> bool:
        if obj.is_superuser:
            return not request.user.is_superuser
        return _get_missing_permissions(request).filter(pk__in=_get_permissions(obj)).exists()

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        if obj is None:
            return fieldsets
        can_change = self.has_change_permission(request, obj)
        password_field = "render_password_link" if can_change else "get_password_status"
        return [(None, {"fields": ["username", password_field]}), *fieldsets[1:]]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        fields = ["render_password_link", "get_password_status"]
        return fields if request.user.is_superuser else [*fields, "is_superuser"]

    @admin.display(description="password")
    def get_password_status(self, user: User) -> str:
        return "Set" if user.has_usable_password() else "Not set"

    @admin.display(description="password")
    def render_password_link(self, user: User) -> str:
        return format_html(
            '{}. <a class="c-link" href="{}">Set a new password</a>',
            self.get_password_status(user),
            reverse("admin:auth_user_password_change", args=[user.pk]),
        )


@admin.register(Group)
class GroupAdmin(auth.GroupAdmin, _PrivilegeLimitedAdmin):
    empty_message = "A group gives several staff logins the same permissions."

    def is_more_privileged(self, request: HttpRequest, obj: Group) -> bool:
        return obj.permissions.filter(pk__in=_get_missing_permissions(request)).exists()
