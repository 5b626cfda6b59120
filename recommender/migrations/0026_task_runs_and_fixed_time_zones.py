from collections import Counter
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from django.db.models.functions import Cast


def fix_chosen_time_zones(apps: Any, schema_editor: Any) -> None:
    """Mark the crontabs whose zone is neither the site's nor the default that they were given."""
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    used_crontabs = crontabs.exclude(periodictask=None)
    zones = dict(used_crontabs.values_list("pk", Cast("timezone", models.TextField())))
    edits = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__model="crontabschedule", change_message__icontains="timezone"
    )
    edited_ids = set(map(int, edits.values_list("object_id", flat=True)))
    counts = Counter(zone for pk, zone in zones.items() if pk not in edited_ids)
    first_zone = max(counts, key=counts.__getitem__, default=None)  # the site's at its first start
    for pk, zone in zones.items():
        if zone != settings.TIME_ZONE and (pk in edited_ids or zone != first_zone):
            apps.get_model("recommender", "FixedTimeZone").objects.create(crontab_id=pk)


def delete_backend_cleanup(apps: Any, schema_editor: Any) -> None:
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    tasks.filter(task="celery.backend_cleanup").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("django_celery_beat", "0019_alter_periodictasks_options"),
        ("recommender", "0025_synonyms"),
    ]

    operations = [
        migrations.CreateModel(
            name="FixedTimeZone",
            fields=[
                (
                    "crontab",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="fixed_time_zone",
                        serialize=False,
                        to="django_celery_beat.crontabschedule",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="TaskRun",
            fields=[
                ("task_id", models.TextField(primary_key=True, serialize=False)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("skipped", "Skipped"),
                            ("rejected", "Rejected"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "schedule",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="django_celery_beat.periodictask",
                    ),
                ),
            ],
            options={
                "ordering": ["-started_at"],
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["schedule", "-started_at"], name="task_run_by_schedule")
                ],
            },
        ),
        migrations.RunPython(delete_backend_cleanup, migrations.RunPython.noop),
        migrations.RunPython(fix_chosen_time_zones, migrations.RunPython.noop),
    ]
