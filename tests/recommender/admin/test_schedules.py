"""The schedule pages validate each task, show its real runs, and respect its permissions."""

from datetime import timedelta
from unittest import mock

import pytest
from django.contrib.auth.models import Permission, User
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from auction_recs.celery import app
from recommender.admin.schedules import TASK_PERMISSIONS
from recommender.models import TaskRun
from recommender.services.schedules.task_runs import claim_task
from recommender.services.schedules.validation import list_task_names
from tests.support.schedules import create_invalid_schedules, create_schedule

TASKS_URL = "/admin/django_celery_beat/periodictask/"
RETRAIN = "recommender.retrain"
FORM = {
    "name": "Mine",
    "task": RETRAIN,
    "enabled": "on",
    "timing": "crontab",
    "cron": "0 3 * * *",
    "queue": "",
}


@pytest.fixture
def log_in_staff(db, client):
    """Unlike `make_staff_client`, this needs no committed rows."""

    def log_in(*codenames):
        user = User.objects.create(username=f"staff{User.objects.count()}", is_staff=True)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client.force_login(user)
        return client

    return log_in


def post_schedule(client, schedule, /, **fields):
    form = FORM | {"name": schedule.name, "task": schedule.task} | fields
    response = client.post(f"{TASKS_URL}{schedule.pk}/change/", form)
    schedule.refresh_from_db()
    return response


def post_action(client, schedule, action):
    form = {"action": action, "_selected_action": schedule.pk, "post": "yes"}
    response = client.post(TASKS_URL, form, follow=True)
    schedule.refresh_from_db()
    return response


def test_every_task_declares_permissions_that_exist(db):
    task_names = {name for name in list_task_names() if not name.startswith("tests.")}
    assert task_names == TASK_PERMISSIONS.keys()
    codenames = {name.rpartition(".")[2] for names in TASK_PERMISSIONS.values() for name in names}
    assert codenames <= set(Permission.objects.values_list("codename", flat=True))


def test_form_refuses_a_schedule_that_cannot_run(admin_client):
    upload = {"task": "recommender.import_upload"}
    past = {"run_at_0": "2020-01-01", "run_at_1": "12:00"}
    create_schedule("Taken")
    for fields, expected_error in [
        ({"name": "Taken"}, "already exists"),
        ({"task": "recommender.retrian"}, "valid choice"),
        ({"task": "celery.map"}, "valid choice"),
        ({"kwargs": '{"gatd": false}'}, "takes recommenders, gated, if_stale: got an unexpected"),
        ({"kwargs": '{"gated": "false"}'}, "gated must be true or false, got 'false'"),
        ({"kwargs": '{"recommenders": "lsi"}'}, "recommenders must be a list"),
        ({"args": '[["lsj"]]'}, "must be a list of recommender names (lastitems, "),
        ({"args": "[null, true, false, 3]"}, "too many positional arguments"),
        ({"args": "{}"}, "args must be a JSON array"),
        ({"kwargs": "[" * 5000}, "kwargs must be a JSON object"),
        (upload, "missing a required argument: 'upload_id'"),
        (upload | {"args": "[0]"}, "upload_id must be >= 1, got 0"),
        ({"task": "recommender.compact", "args": "[-1]"}, "replacing must be >= 0"),
        ({"queue": "trainig"}, "valid choice"),
        ({"timing": "solar"}, "valid choice"),
        ({"cron": "0 3 * *"}, "5 fields, got 4"),
        ({"cron": "0 24 * * *"}, "The timing is invalid"),
        ({"cron": "*/0 3 * * *"}, "The timing is invalid"),
        ({"cron": "0 3 30 2 *"}, "never occurs"),
        ({"timing": "interval", "every": 0, "period": "days"}, "1 second to 366 days"),
        ({"timing": "interval", "every": 10**20, "period": "days"}, "The timing is invalid"),
        ({"timing": "clocked", **past}, "a time in the future"),
        ({"expires_0": "2020-01-01", "expires_1": "12:00"}, "must be in the future"),
    ]:
        errors = admin_client.post(f"{TASKS_URL}add/", FORM | fields).context["errors"]
        assert len(errors) == 1, (fields, errors)
        assert expected_error in errors[0][0], fields
    assert not PeriodicTask.objects.filter(name="Mine").exists()


def test_change_permission_alone_sets_each_timing_of_only_that_schedule(log_in_staff):
    client = log_in_staff("change_periodictask")
    schedule = create_schedule()
    other = create_schedule("Other", RETRAIN, crontab=schedule.crontab)
    post_schedule(client, schedule, cron="30 4 * * mon", time_zone="UTC", every="hidden")
    assert str(schedule.crontab) == "30 4 * * mon (m/h/dM/MY/d) UTC"
    assert schedule.crontab.fixed_time_zone
    other.refresh_from_db()
    assert other.crontab.hour == "3"
    post_schedule(client, schedule, cron="30 4 * * mon")
    assert not hasattr(schedule.crontab, "fixed_time_zone")
    post_schedule(client, schedule, timing="clocked", run_at_0="2100-01-01", run_at_1="12:00")
    assert (schedule.scheduler.clocked_time.year, schedule.one_off) == (2100, True)
    post_schedule(client, schedule, timing="interval", every=2, period="hours")
    assert (str(schedule.scheduler), schedule.one_off) == ("every 2 hours", False)
    post_action(client, schedule, "disable_tasks")
    assert not schedule.enabled


def test_invalid_stored_schedules_show_their_error_and_can_be_repaired(admin_client):
    expected_errors = create_invalid_schedules()
    assert f"{len(expected_errors)} schedules are invalid" in admin_client.get("/admin/").text
    assert admin_client.get(TASKS_URL).text.count('data-tone="invalid"') == len(expected_errors)
    solar = PeriodicTask.objects.get(name="solar")
    assert "solar: Solar schedules" in post_action(admin_client, solar, "run_tasks").text
    for name, expected_error in expected_errors.items():
        schedule = PeriodicTask.objects.get(name=name)
        assert expected_error in admin_client.get(f"{TASKS_URL}{schedule.pk}/change/").text
        assert post_schedule(admin_client, schedule, task=RETRAIN).status_code == 302
    assert 'data-tone="invalid"' not in admin_client.get(TASKS_URL).text


def test_list_tells_a_sent_task_from_one_that_ran(admin_client):
    def get_page():
        return admin_client.get(TASKS_URL, {"q": "Mine"}).text

    create_schedule(date_changed=timezone.now() - timedelta(days=2))
    assert "Beat has not sent it." in get_page()
    PeriodicTask.objects.update(last_run_at=timezone.now())
    page = get_page()
    assert "no worker has started it" in page
    assert "Never" in page
    with claim_task("task", "Mine"):
        assert 'data-tone="running"' in get_page()
    assert "Interrupted" in get_page()
    TaskRun.objects.mark_finished("done")
    page = get_page()
    assert 'data-tone="done"' in page
    assert "overdue" not in page


def test_schedule_cannot_be_pointed_at_a_forbidden_task(log_in_staff):
    client = log_in_staff("add_periodictask", "change_periodictask")
    schedule = create_schedule()
    expected_error = "these permissions: add_modelversion."
    assert expected_error in post_schedule(client, schedule, task=RETRAIN).text
    assert expected_error in client.post(f"{TASKS_URL}add/", FORM | {"name": "New"}).text
    assert schedule.task == "recommender.compact"
    assert not PeriodicTask.objects.filter(name="New").exists()


def test_forbidden_task_cannot_be_changed_or_deleted_with_all_of_beats_permissions(log_in_staff):
    beat_permissions = Permission.objects.filter(content_type__app_label="django_celery_beat")
    client = log_in_staff(*beat_permissions.values_list("codename", flat=True))
    schedule = create_schedule(task=RETRAIN)
    assert "At 03:00" in client.get(f"{TASKS_URL}{schedule.pk}/change/").text
    assert post_schedule(client, schedule, cron="* * * * *").status_code == 403
    assert client.post(f"{TASKS_URL}{schedule.pk}/delete/", {"post": "yes"}).status_code == 403
    assert post_action(client, schedule, "delete_selected").status_code == 403
    for action in ("change", "delete"):
        url = f"/admin/django_celery_beat/crontabschedule/{schedule.crontab_id}/{action}/"
        assert client.post(url, {"post": "yes"}).status_code == 404
    post_action(client, schedule, "disable_tasks")
    assert schedule.enabled
    PeriodicTask.objects.filter(pk=schedule.pk).update(enabled=False)
    post_action(client, schedule, "enable_tasks")
    assert not schedule.enabled

    client = log_in_staff("change_periodictask", "delete_periodictask", "add_modelversion")
    post_schedule(client, schedule, kwargs='{"gated": false}')
    assert schedule.kwargs == '{"gated": false}'
    client.post(f"{TASKS_URL}{schedule.pk}/delete/", {"post": "yes"})
    assert not PeriodicTask.objects.filter(pk=schedule.pk).exists()


def test_run_now_needs_the_permission_of_the_task_and_reports_it_as_queued(log_in_staff):
    schedule = create_schedule(task=RETRAIN, args='[["lsi"]]')
    with mock.patch.object(app.tasks[RETRAIN], "apply_async") as apply_async:
        response = post_action(log_in_staff("change_periodictask"), schedule, "run_tasks")
        assert "these permissions: add_modelversion." in response.text
        client = log_in_staff("change_periodictask", "add_modelversion")
        assert "“Mine” is queued" in post_action(client, schedule, "run_tasks").text
    apply_async.assert_called_once_with(
        (["lsi"],), kwargs={}, queue=None, headers={"periodic_task_name": "Mine"}
    )
