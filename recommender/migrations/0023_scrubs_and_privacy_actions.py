from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import recommender.models.columns

TASK = "recommender.scrub_deleted_data"


def schedule_scrubbing(apps: Any, schema_editor: Any) -> None:
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    if not tasks.filter(task=TASK).exists():
        tasks.create(
            name="Finish takedowns and erasures",
            task=TASK,
            crontab=crontabs.create(minute="*", hour="*"),
            expire_seconds=120,  # so that messages do not pile up while no worker runs
        )


def unschedule_scrubbing(apps: Any, schema_editor: Any) -> None:
    apps.get_model("django_celery_beat", "PeriodicTask").objects.filter(task=TASK).delete()


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0022_index_text_model"),
    ]

    operations = [
        migrations.CreateModel(
            name="PrivacyAction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("takedown", "Takedown"),
                            ("export", "Export"),
                            ("erasure", "Erasure"),
                        ]
                    ),
                ),
                ("id_field", models.TextField()),
                ("id_hash", models.TextField()),
                ("row_count", models.BigIntegerField(default=0)),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Scrub",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "steps",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(
                            choices=[
                                ("listings", "Listings"),
                                ("user_events", "User Events"),
                                ("user_impressions", "User Impressions"),
                                ("embeddings", "Embeddings"),
                                ("rejected_rows", "Rejected Rows"),
                                ("impression_items", "Impression Items"),
                            ]
                        )
                    ),
                ),
                ("position", models.BigIntegerField(null=True)),
                ("until", models.DateTimeField()),
                ("user_id", recommender.models.columns.IdField(db_collation="C", null=True)),
                (
                    "merged_user_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list
                    ),
                ),
                ("seller_id", recommender.models.columns.IdField(db_collation="C", null=True)),
                (
                    "item_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list
                    ),
                ),
                (
                    "action",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="recommender.privacyaction",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("user_id__isnull", False)),
                        fields=["user_id"],
                        name="scrub_by_user",
                    )
                ],
            },
        ),
        migrations.RunPython(schedule_scrubbing, unschedule_scrubbing),
    ]
