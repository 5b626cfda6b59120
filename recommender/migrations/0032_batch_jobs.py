import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import recommender.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0031_audience_scope"),
    ]

    operations = [
        migrations.CreateModel(
            name="BatchJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("output_path", models.TextField()),
                ("options", models.JSONField()),
                ("user_count", models.PositiveIntegerField(default=0, verbose_name="users")),
                ("done_count", models.PositiveIntegerField(default=0)),
                ("row_count", models.PositiveBigIntegerField(null=True, verbose_name="rows")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                ("finished_at", models.DateTimeField(null=True, verbose_name="finished")),
            ],
            options={
                "ordering": ["-pk"],
                "default_permissions": ("view", "change"),
            },
        ),
        migrations.CreateModel(
            name="BatchList",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job",
                        "position",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("user_id", recommender.models.columns.IdField(db_collation="C")),
                ("csv_rows", models.TextField(null=True)),
                ("item_keys", models.BinaryField(db_default=b"")),
                ("quoted_keys", models.BinaryField(db_default=b"")),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lists",
                        to="recommender.batchjob",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["user_id"], name="batch_list_by_user")],
            },
        ),
    ]
