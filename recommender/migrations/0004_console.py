from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

import recommender.models.columns


def create_schedule(apps: Any, schema_editor: Any) -> None:
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    if not tasks.filter(name="Count traffic").exists():
        tasks.create(
            name="Count traffic",
            task="recommender.count_traffic",
            crontab=crontabs.create(minute="*/5"),
            expire_seconds=300,
        )


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0003_keys_rules_impressions"),
    ]

    operations = [
        migrations.CreateModel(
            name="EventHour",
            fields=[
                ("hour", models.DateTimeField(primary_key=True, serialize=False)),
                ("events", models.BigIntegerField()),
                ("counted_at", models.DateTimeField()),
                ("last_event", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ListHour",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField(db_index=True)),
                ("endpoint", models.TextField()),
                ("recommender", models.TextField()),
                ("lists", models.BigIntegerField()),
                ("fallbacks", models.BigIntegerField()),
                ("clicked", models.BigIntegerField()),
                (
                    "latency_buckets",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.SmallIntegerField(), size=None
                    ),
                ),
                (
                    "latency_counts",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
            ],
            options={
                "permissions": [("view_overview", "Can view the overview")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="TaskFailure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("task", models.TextField()),
                ("message", models.TextField()),
                ("failed_at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                "verbose_name": "failed task",
                "ordering": ["-failed_at"],
                "default_permissions": ("delete", "view"),
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file_names", models.JSONField(default=list)),
                ("size", models.BigIntegerField(default=0)),
                ("options", models.JSONField(default=dict)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("counts", models.JSONField(default=dict)),
                ("rejected", models.BigIntegerField(default=0)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="sent")),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": ("add", "delete", "view"),
            },
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("recommender.modelversion",),
        ),
        migrations.CreateModel(
            name="History",
            fields=[],
            options={
                "verbose_name": "browsing history",
                "verbose_name_plural": "user inspector",
                "proxy": True,
                "default_permissions": ("delete", "view"),
                "indexes": [],
                "constraints": [],
            },
            bases=("recommender.event",),
        ),
        migrations.CreateModel(
            name="RejectedRow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file", models.TextField()),
                ("line", models.BigIntegerField()),
                ("field", models.TextField(blank=True)),
                ("message", models.TextField()),
                ("row", models.TextField()),
                (
                    "user_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", db_index=True),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rejected_rows",
                        to="recommender.upload",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RunPython(create_schedule, migrations.RunPython.noop),
    ]
