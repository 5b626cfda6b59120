"""One form for a periodic task and its timing, so that no other page can change either."""

from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone
from django_celery_beat.models import (
    ClockedSchedule,
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    cronexp,
)
from unfold import widgets

from recommender.services.schedules import validation
from recommender.services.schedules.time_zones import list_time_zones, pin_time_zone
from recommender.services.schedules.validation import ScheduleError

_CRON_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
# Each key is a foreign key of PeriodicTask.
FIELDS_BY_TIMING = {
    "crontab": ("cron", "time_zone"),
    "interval": ("every", "period"),
    "clocked": ("run_at",),
}


def _list_task_choices() -> list[tuple[str, str]]:
    choices = [("", "")]
    for name in validation.list_task_names():
        parameters = ", ".join(parameter.name for parameter in validation.list_parameters(name))
        choices.append((name, f"{name} ({parameters})" if parameters else name))
    return choices


def _list_time_zone_choices() -> list[tuple[str, str]]:
    site_choice = ("", f"Follow the site's (now {settings.TIME_ZONE})")
    return [site_choice, *((name, name) for name in list_time_zones())]


def _create_choice_field(choices: Any, **options: Any) -> forms.ChoiceField:
    return forms.ChoiceField(choices=choices, widget=widgets.UnfoldAdminSelectWidget, **options)


def _create_json_field(label: str, default: str, example: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        required=False,
        empty_value=default,
        help_text=f"JSON, such as {example}.",
        widget=widgets.UnfoldAdminTextInputWidget,
    )


class ScheduleForm(forms.ModelForm[PeriodicTask]):
    task = _create_choice_field(_list_task_choices, help_text="Its parameters are in brackets.")
    timing = _create_choice_field(
        [("crontab", "At set times"), ("interval", "At an interval"), ("clocked", "Once")],
        label="Runs",
        initial="crontab",
    )
    cron = forms.CharField(
        label="Cron expression",
        required=False,
        help_text="Minute, hour, day of month, month, day of week. “30 2 * * *” is 02:30 daily.",
        widget=widgets.UnfoldAdminTextInputWidget,
    )
    time_zone = _create_choice_field(_list_time_zone_choices, required=False)
    every = forms.IntegerField(required=False, widget=widgets.UnfoldAdminIntegerFieldWidget)
    period = _create_choice_field(
        [(unit, unit) for unit in ("seconds", "minutes", "hours", "days")],
        label="Unit",
        required=False,
        initial="minutes",
    )
    run_at = forms.SplitDateTimeField(required=False, widget=widgets.UnfoldAdminSplitDateTimeWidget)
    args = _create_json_field("Positional arguments", "[]", "[7]")
    kwargs = _create_json_field("Keyword arguments", "{}", '{"recommenders": ["lsi"]}')
    queue = _create_choice_field(
        lambda: [("", "The task's own"), *((name, name) for name in settings.CELERY_TASK_QUEUES)],
        required=False,
    )

    class Meta:
        model = PeriodicTask
        fields = ["name", "task", "enabled", "description", "args", "kwargs", "queue"]
        labels = {"start_time": "Not before", "expires": "Not after", "expire_seconds": "Expiry"}
        help_texts = {
            **dict.fromkeys(["name", "enabled", "description", "start_time", "expires"], ""),
            "expire_seconds": "Seconds after which a run that no worker has started is dropped.",
        }
        widgets = {"description": widgets.UnfoldAdminTextareaWidget({"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stored_timing = _load_timing_values(self.instance)
        self.initial = {**self.initial, **self._stored_timing}

    def clean(self) -> dict[str, Any]:
        super().clean()  # enables `validate_unique`
        data = self.cleaned_data
        if {"task", "args", "kwargs"} <= data.keys():
            try:
                validation.validate_arguments(data["task"], data["args"], data["kwargs"])
            except ScheduleError as error:
                self.add_error("kwargs", str(error))
        timing = data.get("timing")
        for other_timing in FIELDS_BY_TIMING.keys() - {timing}:
            for name in FIELDS_BY_TIMING[other_timing]:  # hidden, so an error could not be seen
                self.errors.pop(name, None)
                data.pop(name, None)
        if timing and set(FIELDS_BY_TIMING[timing]) <= data.keys():
            try:
                self._assign_timing(timing)
            except (ScheduleError, ValidationError) as error:
                message = error.messages if isinstance(error, ValidationError) else str(error)
                self.add_error(FIELDS_BY_TIMING[timing][0], message)
        self._validate_limits()
        return data

    def validate_unique(self) -> None:
        if not self.errors:  # PeriodicTask's would repeat that the timing is missing
            super().validate_unique()

    def save_timing(self) -> None:
        """Call this before the instance is saved. Rows are never edited, since tasks share them."""
        row = self.instance.scheduler
        if row.pk is None:
            row.save()
            if self.instance.crontab and self.cleaned_data["time_zone"]:
                pin_time_zone(row)

    def _assign_timing(self, timing: str) -> None:
        values = {name: self.cleaned_data[name] for name in FIELDS_BY_TIMING[timing]}
        if values | {"timing": timing} == self._stored_timing:
            return
        row = _TIMING_BUILDERS[timing](**values)
        validation.validate_timing(PeriodicTask(**{timing: row}, one_off=True))
        row.clean_fields()
        for name in (*FIELDS_BY_TIMING, "solar"):
            setattr(self.instance, name, row if name == timing else None)
        self.instance.one_off = timing == "clocked"
        # Otherwise a new time that has passed since the last run would be due at once.
        self.instance.last_run_at = None
        self.instance.total_run_count = 0

    def _validate_limits(self) -> None:
        data = self.cleaned_data
        if not (expires := data.get("expires")):
            return
        if data.get("expire_seconds") is not None:
            self.add_error("expires", "Set either this or the expiry, not both.")
        elif data.get("enabled") and expires <= max(
            filter(None, (timezone.now(), data.get("start_time"), data.get("run_at")))
        ):
            self.add_error("expires", "This must be in the future, and after the first run.")


def _load_timing_values(schedule: PeriodicTask) -> dict[str, Any]:
    """Return the form's values for the timing of `schedule`, or none if that is invalid."""
    try:
        validation.validate_timing(schedule)
    except ScheduleError:
        return {}
    if crontab := schedule.crontab:
        return {
            "timing": "crontab",
            "cron": " ".join(cronexp(getattr(crontab, name)) for name in _CRON_FIELDS),
            "time_zone": str(crontab.timezone) if hasattr(crontab, "fixed_time_zone") else "",
        }
    if interval := schedule.interval:
        return {"timing": "interval", "every": interval.every, "period": interval.period}
    return {"timing": "clocked", "run_at": schedule.clocked.clocked_time}


def _build_crontab(cron: str, time_zone: str) -> CrontabSchedule:
    if len(values := cron.split()) != len(_CRON_FIELDS):
        raise ScheduleError(f"A cron expression has 5 fields, got {len(values)}.")
    fields = dict(zip(_CRON_FIELDS, values, strict=True))
    return CrontabSchedule(**fields, timezone=time_zone or settings.TIME_ZONE)


def _build_interval(every: int | None, period: str) -> IntervalSchedule:
    if every is None or not period:
        raise ScheduleError("An interval needs a number and a unit.")
    return IntervalSchedule(every=every, period=period)


def _build_clocked(run_at: Any) -> ClockedSchedule:
    if run_at is None or run_at <= timezone.now():
        raise ScheduleError("This must be a time in the future.")
    return ClockedSchedule(clocked_time=run_at)


_TIMING_BUILDERS: dict[str, Any] = {
    "crontab": _build_crontab,
    "interval": _build_interval,
    "clocked": _build_clocked,
}
