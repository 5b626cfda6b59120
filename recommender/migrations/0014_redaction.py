from typing import Any

import django.utils.timezone
from django.db import migrations, models

TASK = "recommender.redact_versions"


def schedule_redaction(apps: Any, schema_editor: Any) -> None:
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    if not tasks.filter(task=TASK).exists():
        crontab = crontabs.create(minute="0", hour="5")
        tasks.create(name="Redact deleted data from models", task=TASK, crontab=crontab)
    # Deletions before this migration left no request.
    if apps.get_model("recommender", "PublishedIndex").objects.exists():
        apps.get_model("recommender", "RedactionRequest").objects.create()


def unschedule_redaction(apps: Any, schema_editor: Any) -> None:
    apps.get_model("django_celery_beat", "PeriodicTask").objects.filter(task=TASK).delete()


class Migration(migrations.Migration):
    dependencies = [("recommender", "0013_api_key_submission_digest")]

    operations = [
        migrations.CreateModel(
            name="RedactionRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={"default_permissions": ()},
        ),
        migrations.RunPython(schedule_redaction, unschedule_redaction),
    ]
