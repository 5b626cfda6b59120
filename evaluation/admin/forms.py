"""The form that starts a run."""

from dataclasses import asdict, fields, replace
from datetime import datetime, time
from typing import Any

from django import forms
from django.utils import timezone
from unfold import widgets

from evaluation.models import EvaluationRun
from evaluation.replay.protocol import (
    ALL_RECOMMENDERS,
    CLOCKS,
    DEFAULT_RECOMMENDERS,
    ReplayError,
    ReplayProtocol,
)
from recommender.admin.fields import OverridesField
from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.parameter_overrides import check_evaluation_overrides


def _build_integer_field(help_text: str, default: int | None = None) -> forms.IntegerField:
    """Return a field that is required if it has a `default`, and optional otherwise."""
    return forms.IntegerField(
        required=default is not None,
        initial=default,
        help_text=help_text,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
    )


class EvaluationRunForm(forms.ModelForm[EvaluationRun]):
    """Has a field for each field of ReplayProtocol, and `changes` for parameter overrides."""

    recommenders = forms.MultipleChoiceField(
        choices=[(name, name) for name in ALL_RECOMMENDERS],
        initial=DEFAULT_RECOMMENDERS,
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    test_start = forms.DateField(
        required=False,
        help_text="If empty, the test ends with the last full day of events.",
        widget=widgets.UnfoldAdminTextInputWidget({"type": "date"}),
    )
    test_days = _build_integer_field("", ReplayProtocol.test_days)
    clock = forms.ChoiceField(
        choices=[(clock, clock) for clock in CLOCKS],
        help_text="A request at the start of each session, each midnight, or each event.",
        widget=widgets.UnfoldAdminSelectWidget,
    )
    exclude_seen = forms.BooleanField(
        required=False,
        help_text="Omit from each list the listings on which the user has an earlier event.",
        widget=widgets.UnfoldBooleanWidget,
    )
    refit_days = _build_integer_field("Days between retrainings. If empty, train only once.")
    min_sessions = _build_integer_field("Exclude users with fewer sessions in the period.", 0)
    max_sessions = _build_integer_field("Exclude users with more sessions in the period.")
    period_days = _build_integer_field(
        "The length of that period, which ends at the test start.", ReplayProtocol.period_days
    )
    sample = _build_integer_field("The number of users to sample, stratified by activity.")
    seed = _build_integer_field("For the sample and the bootstrap.", ReplayProtocol.seed)
    changes = OverridesField("Changed parameters", "For this run only, as a JSON object.")

    class Meta:
        model = EvaluationRun
        fields = ["name"]

    def clean_changes(self) -> Parameters:
        overrides = self.cleaned_data["changes"] or {}
        try:
            check_evaluation_overrides(overrides)
            return replace(get_settings(Parameters), **overrides)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        protocol_values = {field.name: data[field.name] for field in fields(ReplayProtocol)}
        if start_date := data["test_start"]:
            midnight = timezone.make_aware(datetime.combine(start_date, time()))
            protocol_values["test_start"] = midnight.timestamp()
        try:
            self.instance.protocol = asdict(ReplayProtocol(**protocol_values))
        except ReplayError as error:
            raise forms.ValidationError(str(error)) from error
        self.instance.parameters = asdict(data["changes"])
        return data
