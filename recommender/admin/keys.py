"""API keys: shown once, then only renamed, limited or revoked."""

from secrets import token_hex
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.postgres.forms import SimpleArrayField
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold import widgets

from recommender.admin import cells
from recommender.admin.base import (
    FORM_METHODS,
    BaseAdmin,
    Route,
    list_missing_permissions,
    reverse_admin_url,
)
from recommender.files.errors import DataError
from recommender.models import ApiKey, Scope
from recommender.services.serving.api_keys import (
    DuplicateSubmissionError,
    create_api_key,
    revoke_api_key,
    validate_key_access,
)

# The admin permissions that are equivalent to each API scope.
SCOPE_PERMISSIONS: dict[str, list[str]] = {
    Scope.READ: ["view_history"],  # a user's lists reveal their history
    Scope.WRITE: ["add_upload"],
    Scope.ERASE: ["view_history", "delete_history", "delete_listing"],
    Scope.AUDIENCE: ["view_history"],
    Scope.TRACK: ["add_upload"],
}
_PUBLISHABLE_FIELDS = ["origins", "is_signed_only"]


def _build_origins_field() -> forms.Field:
    return SimpleArrayField(
        forms.CharField(),
        required=False,
        help_text=ApiKey._meta.get_field("origins").help_text,
        widget=widgets.UnfoldAdminTextInputWidget,
    )


def _clean_access(form: forms.BaseForm, scopes: list[str]) -> None:
    """Normalize the origins of `form`, or add an error if they do not fit `scopes`."""
    data = form.cleaned_data
    if "origins" in data:
        try:
            data["origins"] = validate_key_access(
                scopes, data["origins"], is_signed_only=data["is_signed_only"]
            )
        except DataError as error:
            form.add_error("origins", str(error))


class ApiKeyForm(forms.Form):
    name = forms.CharField(
        max_length=200, help_text="Who or what uses it.", widget=widgets.UnfoldAdminTextInputWidget
    )
    scopes = forms.MultipleChoiceField(
        choices=Scope.choices,
        initial=[Scope.READ],
        help_text="Read: lists. Write: listings and events. Erase: users' data and takedowns. "
        "Audience: the ids of the users who may want a listing. "
        "Track, alone: a publishable key, with which your pages send views and impressions.",
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    origins = _build_origins_field()
    is_signed_only = forms.BooleanField(
        label="Signed visitors only",
        required=False,
        help_text=ApiKey._meta.get_field("is_signed_only").help_text,
        widget=widgets.UnfoldBooleanWidget,
    )
    rate_limit = forms.IntegerField(
        min_value=0,
        max_value=2**31 - 1,
        required=False,
        help_text=ApiKey._meta.get_field("rate_limit").help_text,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
    )
    nonce = forms.CharField(initial=token_hex, required=False, widget=forms.HiddenInput)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self.request = request

    def clean_scopes(self) -> list[str]:
        scopes: list[str] = self.cleaned_data["scopes"]
        errors = [
            f"To grant the {scope} scope, you need these permissions: {', '.join(missing)}."
            for scope in scopes
            if (missing := list_missing_permissions(self.request, SCOPE_PERMISSIONS[scope]))
        ]
        if errors:
            raise forms.ValidationError(errors)
        return scopes

    def clean(self) -> None:
        if scopes := self.cleaned_data.get("scopes"):
            _clean_access(self, scopes)


class ApiKeyChangeForm(forms.ModelForm[ApiKey]):
    def clean(self) -> None:
        super().clean()
        _clean_access(self, self.instance.scopes)


@admin.register(ApiKey)
class ApiKeyAdmin(BaseAdmin):
    list_display = [
        "name",
        "format_prefix",
        "format_scopes",
        "render_state",
        "rate_limit",
        "render_created_at",
    ]
    fields = [
        "name",
        "rate_limit",
        "format_prefix",
        "format_scopes",
        "render_state",
        "render_created_at",
        "revoked_at",
    ]
    readonly_fields = [str(name) for name in fields[2:]]
    search_fields = ["name", "prefix"]
    ordering = ["-pk"]
    actions = ["revoke_selected"]
    change_form_template = "admin/console/key_change.html"
    form = ApiKeyChangeForm
    empty_message = "Every call of the API needs a key."
    denial_cause = "A key cannot be deleted, so that it stays on record. Revoke it instead."

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        extra_fields = _PUBLISHABLE_FIELDS if obj and obj.is_publishable else []
        return [*self.fields[:2], *extra_fields, *self.fields[2:]]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """Only someone who may grant the track scope may widen a publishable key."""
        is_restricted = list_missing_permissions(request, SCOPE_PERMISSIONS[Scope.TRACK])
        return [*self.readonly_fields, *(_PUBLISHABLE_FIELDS if is_restricted else [])]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "origins":
            return _build_origins_field()
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    @admin.display(description="begins")
    def format_prefix(self, key: ApiKey) -> str:
        return f"{key.prefix}…"

    @admin.display(description="scopes")
    def format_scopes(self, key: ApiKey) -> str:
        return ", ".join(key.scopes)

    @admin.display(description="state")
    def render_state(self, key: ApiKey) -> str:
        return cells.render_badge("revoked" if key.revoked_at else "live")

    @admin.display(description="made", ordering="created_at")
    def render_created_at(self, key: ApiKey) -> str | None:
        return cells.render_timestamp(key.created_at)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # a revoked key stays on record

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save(update_fields=list(form.fields))  # keeps a concurrent revocation

    def get_routes(self) -> dict[str, Route]:
        return {
            "add": Route("add/", self.create_key, ["add_apikey"], FORM_METHODS),
            "revoke": Route(
                "<int:key_id>/revoke/", self.revoke_key, ["change_apikey"], FORM_METHODS
            ),
        }

    def create_key(self, request: HttpRequest) -> HttpResponse:
        form = ApiKeyForm(request)
        if not form.is_valid():
            return self.render_page(request, "form", "New API key", form=form, button="Create key")
        submission_id = repr((request.user.pk, form.cleaned_data))
        fields = {name: value for name, value in form.cleaned_data.items() if name != "nonce"}
        try:
            key = create_api_key(**fields, submission_id=submission_id)
        except DuplicateSubmissionError as error:
            message = (
                f"This form already created the key {error.stored_key.prefix}…, which cannot be "
                "shown again. If you did not copy it, revoke it and create another."
            )
            self.message_user(request, message, messages.WARNING)
            can_view = self.has_view_permission(request)
            return redirect(reverse_admin_url("apikey_changelist") if can_view else "admin:index")
        self.log_admin_action(request, f"Created the key {key[:9]}…")
        # In this response only: a message would be stored in a cookie or the session.
        return self.render_page(
            request, "key", "New API key", key=key, name=fields["name"], origins=fields["origins"]
        )

    def revoke_key(self, request: HttpRequest, key_id: int) -> HttpResponse:
        key = self.get_object_or_404(request, key_id)
        if request.method != "POST":
            return self.render_confirmation(
                request,
                f"Revoke “{key}”?",
                effect="It is refused within a second, for good.",
                button="Revoke",
                cancel_url=reverse_admin_url("apikey_change", key_id),
            )
        self.revoke_selected(request, ApiKey.objects.filter(pk=key_id))
        return redirect(reverse_admin_url("apikey_changelist"))

    @admin.action(description="Revoke", permissions=["change"])
    def revoke_selected(self, request: HttpRequest, queryset: QuerySet[ApiKey]) -> None:
        for key in queryset:
            revoke_api_key(key)
            self.log_change(request, key, "Revoked")
            self.message_user(request, f"“{key}” is revoked.")
