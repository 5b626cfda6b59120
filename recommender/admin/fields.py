"""Form fields that several screens share."""

from typing import Any

from django import forms
from unfold.widgets import UnfoldAdminTextInputWidget

_MAX_OVERRIDES_LENGTH = 400


class OverridesField(forms.JSONField):
    """A single-line JSON input for engine parameters, which is blank for an empty object."""

    def __init__(self, label: str, help_text: str = "") -> None:
        widget = UnfoldAdminTextInputWidget({"placeholder": 'Such as {"n_revisits": 0}'})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    def to_python(self, value: Any) -> Any:
        if isinstance(value, str) and len(value) > _MAX_OVERRIDES_LENGTH:
            raise forms.ValidationError(f"Enter at most {_MAX_OVERRIDES_LENGTH} characters.")
        return super().to_python(value)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return forms.fields.InvalidJSONInput(data or "")  # redisplayed verbatim

    def prepare_value(self, value: Any) -> Any:
        return "" if value in (None, {}) else super().prepare_value(value)
