"""Checks a schedule against its task. The admin's form, its list and beat all use these checks."""

import inspect
import json
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, get_type_hints

from celery import current_app
from celery.schedules import ParseException
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from recommender.option_parsing import OptionError, validate_json_options

MIN_INTERVAL = timedelta(seconds=1)
MAX_INTERVAL = timedelta(days=366)
_MAX_JSON_LENGTH = 10_000
_VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class ScheduleError(ValueError):
    """The schedule cannot run. The message names the field and its value."""


def find_schedule_error(schedule: PeriodicTask) -> str:
    """Return why `schedule` cannot run, or "" if it can."""
    try:
        validate_timing(schedule)
        validate_arguments(schedule.task, schedule.args, schedule.kwargs)
        if schedule.queue and schedule.queue not in settings.CELERY_TASK_QUEUES:
            queues = ", ".join(settings.CELERY_TASK_QUEUES)
            raise ScheduleError(f"queue must be one of {queues}, got {schedule.queue!r}.")
    except ScheduleError as error:
        return str(error)
    return ""


def list_task_names() -> list[str]:
    """Leave out Celery's own tasks. Some, such as celery.map, run arbitrary other tasks."""
    _import_task_modules()
    return sorted(name for name in current_app.tasks if not name.startswith("celery."))


def list_parameters(task_name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(_get_task_function(task_name)).parameters.values())


def validate_arguments(task_name: str, args_json: str, kwargs_json: str) -> None:
    """Raise ScheduleError unless the arguments match the task's signature and annotations."""
    function = _get_task_function(task_name)
    args = _parse_json("args", args_json or "[]", list, "a JSON array")
    kwargs = _parse_json("kwargs", kwargs_json or "{}", dict, "a JSON object")
    signature = inspect.signature(function)
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        expected = ", ".join(signature.parameters) or "no arguments"
        raise ScheduleError(f"{task_name} takes {expected}: {error}.") from None
    hints = get_type_hints(function, include_extras=True)
    annotated_arguments = {
        name: value
        for name, value in arguments.items()
        if name in hints and signature.parameters[name].kind not in _VARIADIC_KINDS
    }
    if annotated_arguments:
        try:
            validate_json_options(annotated_arguments, hints)
        except OptionError as error:
            raise ScheduleError(f"{error}.") from None


def validate_timing(schedule: PeriodicTask) -> None:
    """Raise ScheduleError unless `schedule` has one timing, and its next time can be computed."""
    if schedule.solar_id:
        raise ScheduleError("Solar schedules are not supported. Choose another timing.")
    try:
        if sum(map(bool, (schedule.crontab, schedule.interval, schedule.clocked))) != 1:
            raise ValueError("exactly one of crontab, interval and clocked must be set")
        if schedule.clocked and not schedule.one_off:
            raise ValueError("a clocked schedule must have one_off set")
        timing = schedule.schedule
        if schedule.interval and not MIN_INTERVAL <= timing.run_every <= MAX_INTERVAL:
            raise ValueError(f"the interval must be 1 second to 366 days, got {timing.run_every}")
        timing.remaining_estimate(timezone.now())
    except RuntimeError:  # Celery found no next time
        raise ScheduleError("The cron expression matches no date.") from None
    except ValidationError as error:  # from loading an unknown time zone
        raise ScheduleError(f"The timing is invalid: {error.messages[0]}.") from None
    except (ValueError, TypeError, OverflowError, ParseException, ObjectDoesNotExist) as error:
        raise ScheduleError(f"The timing is invalid: {str(error).rstrip('.')}.") from None


@cache
def _import_task_modules() -> None:
    # Unlike `import_default_modules`, this does not run Django's system checks.
    current_app.autodiscover_tasks(force=True)


def _get_task_function(task_name: str) -> Callable[..., Any]:
    if task_name not in list_task_names():
        raise ScheduleError(f"There is no task named {task_name!r}.")
    function: Callable[..., Any] = current_app.tasks[task_name].run
    return function


def _parse_json(field_name: str, text: str, expected_type: type, description: str) -> Any:
    if len(text) > _MAX_JSON_LENGTH:
        raise ScheduleError(f"{field_name} must have at most {_MAX_JSON_LENGTH} characters.")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScheduleError(f"{field_name} must be {description}: {error}.") from None
    if not isinstance(value, expected_type):
        raise ScheduleError(f"{field_name} must be {description}, got {text}.")
    return value
