"""Block, pin or boost a listing, a seller or a category."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminTextInputWidget

from recommender.admin import cells
from recommender.admin.base import BaseAdmin, has_permissions
from recommender.models import Rule
from recommender.models.columns import IdField

_MAX_SLOTS = 100


class _RuleForm(forms.ModelForm[Rule]):
    def clean(self) -> dict[str, Any]:
        super().clean()  # enables the validation of constraints
        data = self.cleaned_data
        action = data.get("action")
        is_visible_by_name = {
            "factor": action == Rule.Action.BOOST,
            "slots": action == Rule.Action.PIN and data.get("target") != Rule.Target.LISTING,
        }
        for name, is_visible in is_visible_by_name.items():
            if not is_visible:  # it has no effect, and an error could not be seen
                self.errors.pop(name, None)
                data[name] = getattr(Rule(), name)
        if data.get("factor") == 1:
            self.add_error("factor", "A factor of 1 changes no rank.")
        if not 1 <= data.get("slots", 1) <= _MAX_SLOTS:
            self.add_error("slots", f"Enter 1 to {_MAX_SLOTS} slots.")
        return data


@admin.register(Rule)
class RuleAdmin(BaseAdmin):
    form = _RuleForm
    list_display = [
        "format_effect",
        "render_target",
        "render_state",
        "render_starts_at",
        "render_ends_at",
        "note",
    ]
    list_filter = ["action", "target"]
    list_per_page = 50
    search_fields = ["target_id", "note"]
    search_help_text = "An id, or words of a note"
    ordering = ["-pk"]
    fields = ["action", "target", "target_id", "factor", "slots", "starts_at", "ends_at", "note"]
    conditional_fields = {
        "factor": "action == 'boost'",
        "slots": "action == 'pin' && target != 'listing'",
    }
    formfield_overrides = {IdField: {"widget": UnfoldAdminTextInputWidget, "max_length": 1000}}
    empty_message = "A rule blocks, pins or boosts a listing, a seller or a category."

    def annotate_rows(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        from recommender.services.diagnostics import rule_effects  # slow import

        for rule, effect in zip(rows, rule_effects.describe_rule_effects(rows), strict=True):
            rule.state_cell = cells.render_state(effect.state, note=effect.note)
            rule.target_cell = _render_target(request, rule, effect.target_name)

    @admin.display(description="effect", ordering="action")
    def format_effect(self, rule: Rule) -> str:
        return rule.format_effect()

    @admin.display(description="applies to")
    def render_target(self, rule: Any) -> Any:
        return rule.target_cell

    @admin.display(description="state")
    def render_state(self, rule: Any) -> Any:
        return rule.state_cell

    @admin.display(description="starts", ordering="starts_at")
    def render_starts_at(self, rule: Rule) -> str | None:
        return cells.render_timestamp(rule.starts_at)

    @admin.display(description="ends", ordering="ends_at")
    def render_ends_at(self, rule: Rule) -> str | None:
        return cells.render_timestamp(rule.ends_at)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """Save a rule without effect, with a warning: its target may be ingested later."""
        from recommender.services.diagnostics.rule_effects import describe_rule_effects

        super().save_model(request, obj, form, change)
        (effect,) = describe_rule_effects([obj])
        if effect.state != "live" and effect.note:
            self.message_user(request, f"The rule has no effect. {effect.note}", messages.WARNING)


def _render_target(request: HttpRequest, rule: Rule, target_name: str | None) -> str:
    """Render the target's name, if it has one and the user may see it, and its kind and id."""
    label = f"{rule.target} {cells.truncate_text(rule.target_id)}"
    if rule.target == Rule.Target.SELLER:
        return cells.render_seller_link(request, rule.target_id, label)
    if target_name is None or not has_permissions(request, f"view_{rule.target}"):
        return label
    link = cells.render_object_link(
        request, rule.target, rule.target_id, cells.truncate_text(target_name)
    )
    return format_html('<div>{}<br><span class="c-note">{}</span></div>', link, label)
