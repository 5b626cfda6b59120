"""The inline formset of a draft experiment's arms."""

from typing import Any

from django import forms
from django.http import HttpRequest
from unfold.admin import TabularInline
from unfold.forms import PaginationInlineFormSet

from recommender.admin.base import has_permissions
from recommender.admin.fields import OverridesField
from recommender.models import Arm
from recommender.services.experiments.lifecycle import MAX_ARM_COUNT, validate_design
from recommender.services.registry.recommenders_in_use import get_default_recommender


class _ArmForm(forms.ModelForm):  # type: ignore[type-arg]
    overrides = OverridesField("Settings")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["recommender"].initial = get_default_recommender()


class _ArmFormSet(PaginationInlineFormSet):
    def clean(self) -> None:
        super().clean()
        if not any(self.errors):
            kept_forms = [
                form
                for form in self.forms
                if form.cleaned_data and not form.cleaned_data.get("DELETE")
            ]
            validate_design(self.instance, [form.instance for form in kept_forms])


class ArmInline(TabularInline):
    model = Arm
    form = _ArmForm
    formset = _ArmFormSet
    fields = ["name", "recommender", "share", "overrides"]
    verbose_name_plural = "Arms: the first is the control"
    max_num = MAX_ARM_COUNT
    hide_title = True

    def get_extra(self, request: HttpRequest, obj: Any = None, **_: Any) -> int:
        return 0 if obj else 2

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permissions(request, "change_experiment" if obj else "add_experiment")

    has_add_permission = has_change_permission
    has_delete_permission = has_change_permission
    has_view_permission = has_change_permission
