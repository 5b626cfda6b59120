from typing import Any

import django.db.models.deletion
import django.utils.timezone
import pgvector.django.halfvec
from django.db import migrations, models

EMBEDDINGS = """
CREATE TABLE recommender_embedding (
    key bigint NOT NULL,
    category_key bigint NOT NULL,
    version integer NOT NULL,
    space text COLLATE "C" NOT NULL,
    vector halfvec NOT NULL,
    PRIMARY KEY (key, space, version)
) PARTITION BY LIST (version);
CREATE INDEX embedding_by_category ON recommender_embedding (category_key, space);
"""

# Name, task, minute and hour. Made once: from then on they are the operator's.
SCHEDULES = [
    ("Retrain", "retrain", "0", "3"),
    ("Rebuild category similarities", "rebuild_category_similarities", "0", "13"),
    ("Rebuild clusters", "rebuild_clusters", "0", "15"),
    ("Compact the index", "compact", "5-55/10", "*"),
    ("Embed new listings", "embed_listings", "*", "*"),
    ("Clean up", "clean_up", "30", "2"),
]


def create_schedules(apps: Any, schema_editor: Any) -> None:
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    for name, task, minute, hour in SCHEDULES:
        if not tasks.filter(name=name).exists():
            tasks.create(
                name=name,
                task=f"recommender.{task}",
                crontab=crontabs.create(minute=minute, hour=hour),
                # Frequent tasks must not pile up while no worker runs.
                expire_seconds=600 if hour == "*" else None,
            )


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0001_initial"),
        ("django_celery_beat", "0019_alter_periodictasks_options"),
    ]

    operations = [
        migrations.CreateModel(
            name="EmbeddingProgress",
            fields=[
                ("version", models.IntegerField(primary_key=True, serialize=False)),
                ("cursor", models.TextField()),
            ],
        ),
        pgvector.django.VectorExtension(),
        migrations.RunSQL(
            EMBEDDINGS,
            "DROP TABLE recommender_embedding",
            state_operations=[
                migrations.CreateModel(
                    name="Embedding",
                    fields=[
                        (
                            "pk",
                            models.CompositePrimaryKey(
                                "key",
                                "space",
                                "version",
                                blank=True,
                                editable=False,
                                primary_key=True,
                                serialize=False,
                            ),
                        ),
                        ("version", models.IntegerField()),
                        ("space", models.TextField()),
                        ("key", models.BigIntegerField()),
                        ("category_key", models.BigIntegerField()),
                        ("vector", pgvector.django.halfvec.HalfVectorField()),
                    ],
                    options={
                        "indexes": [
                            models.Index(
                                fields=["category_key", "space"], name="embedding_by_category"
                            )
                        ],
                    },
                ),
            ],
        ),
        migrations.CreateModel(
            name="ModelVersion",
            fields=[
                ("number", models.AutoField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_active", models.BooleanField(default=False)),
                ("activated_at", models.DateTimeField(blank=True, null=True)),
                (
                    "refresh_of",
                    models.IntegerField(
                        blank=True,
                        help_text="The fully trained version that this one amends.",
                        null=True,
                    ),
                ),
                ("recommenders", models.JSONField(default=list)),
                (
                    "spaces",
                    models.JSONField(default=list, help_text="The dense spaces that it holds."),
                ),
                ("parameters", models.JSONField(default=dict)),
                ("listing_count", models.BigIntegerField(default=0)),
                ("event_count", models.BigIntegerField(default=0)),
                (
                    "trained_until",
                    models.DateTimeField(
                        blank=True,
                        help_text="The time of the newest event that it learned from.",
                        null=True,
                    ),
                ),
                ("time_offset", models.BigIntegerField(default=0, editable=False)),
                ("cursor", models.TextField(editable=False)),
                ("artifact", models.JSONField(editable=False)),
            ],
            options={
                "ordering": ["-number"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_active", True)),
                        fields=("is_active",),
                        name="one_active_version",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="PublishedIndex",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_number", models.IntegerField(blank=True, null=True)),
                ("problem", models.TextField(blank=True)),
                ("built_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("cursor", models.TextField(editable=False)),
                ("artifact", models.JSONField(editable=False)),
                (
                    "version",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="indexes",
                        to="recommender.modelversion",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "published indexes",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="TrainingRun",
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
                            ("full", "Everything"),
                            ("categories", "Category similarities"),
                            ("clusters", "Clusters"),
                        ],
                        default="full",
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("activated", "Activated"),
                            ("rejected", "Rejected"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                    ),
                ),
                (
                    "message",
                    models.TextField(blank=True, help_text="What it is doing, or why it ended so."),
                ),
                ("task_id", models.TextField(blank=True, db_index=True)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "trial",
                    models.JSONField(
                        blank=True, help_text="The replay against the live model.", null=True
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="recommender.modelversion",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.RunPython(create_schedules, migrations.RunPython.noop),
    ]
