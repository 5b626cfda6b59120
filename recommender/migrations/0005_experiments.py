from typing import Any

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import recommender.models.columns
import recommender.models.experiments


def create_schedule(apps: Any, schema_editor: Any) -> None:
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects
    crontabs = apps.get_model("django_celery_beat", "CrontabSchedule").objects
    if not tasks.filter(name="Count experiments").exists():
        tasks.create(
            name="Count experiments",
            task="recommender.count_experiments",
            crontab=crontabs.create(minute="7"),
            expire_seconds=3600,
        )


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0004_console"),
    ]

    operations = [
        migrations.CreateModel(
            name="Experiment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("hypothesis", models.CharField(blank=True, max_length=500)),
                (
                    "lists",
                    models.CharField(
                        choices=[
                            ("personal", "Recommendations and the front page"),
                            ("recommendations", "Recommendations"),
                            ("front-page", "The front page"),
                            ("alternatives", "Alternatives"),
                        ],
                        default="personal",
                        max_length=20,
                    ),
                ),
                (
                    "placement",
                    models.CharField(
                        blank=True,
                        help_text="Only requests with this placement. Empty means all.",
                        max_length=50,
                    ),
                ),
                (
                    "goal",
                    models.CharField(
                        choices=[
                            ("clicked", "Click rate"),
                            ("bid", "Bid rate"),
                            ("purchased", "Purchase rate"),
                        ],
                        default="clicked",
                        help_text="The one rate that decides the verdict.",
                        max_length=20,
                    ),
                ),
                (
                    "days",
                    models.PositiveSmallIntegerField(
                        default=14,
                        help_text="It ends by itself after this long. Whole weeks even out the weekdays.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(365),
                        ],
                    ),
                ),
                (
                    "holdout",
                    models.PositiveSmallIntegerField(
                        default=0,
                        help_text="These users get an impersonal list (trending, or sir for alternatives), which shows what personalising is worth.",
                        validators=[django.core.validators.MaxValueValidator(50)],
                        verbose_name="holdout (%)",
                    ),
                ),
                (
                    "salt",
                    models.BigIntegerField(
                        default=recommender.models.experiments.new_salt, editable=False
                    ),
                ),
                ("started_at", models.DateTimeField(editable=False, null=True)),
                ("ends_at", models.DateTimeField(editable=False, null=True)),
                ("results", models.JSONField(editable=False, null=True)),
                ("counted_at", models.DateTimeField(editable=False, null=True)),
                ("outdated_at", models.DateTimeField(editable=False, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="CoverageTally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("placement", models.TextField(blank=True)),
                ("recommender", models.TextField()),
                ("coverage_band", models.SmallIntegerField()),
                ("similarity_band", models.SmallIntegerField()),
                ("shown", models.BigIntegerField()),
                ("clicked", models.BigIntegerField()),
                ("counted_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=(
                            "day",
                            "placement",
                            "recommender",
                            "coverage_band",
                            "similarity_band",
                        ),
                        name="coverage_by_day",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Arm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=40)),
                (
                    "recommender",
                    models.CharField(
                        choices=[
                            ("lastitems", "lastitems"),
                            ("randomized", "randomized"),
                            ("tfidf", "tfidf"),
                            ("lsi", "lsi"),
                            ("lsiub", "lsiub"),
                            ("ldaub", "ldaub"),
                            ("w2v", "w2v"),
                            ("covisit", "covisit"),
                            ("taste", "taste"),
                            ("trending", "trending"),
                            ("hybrid", "hybrid"),
                            ("sir", "sir"),
                            ("nuq", "nuq"),
                        ],
                        max_length=40,
                    ),
                ),
                (
                    "share",
                    models.PositiveSmallIntegerField(
                        default=50,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(99),
                        ],
                        verbose_name="share (%)",
                    ),
                ),
                ("overrides", models.JSONField(blank=True, default=dict, verbose_name="settings")),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="arms",
                        to="recommender.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("user_id", recommender.models.columns.IdField(db_collation="C")),
                ("day", models.DateField()),
                ("arm", models.TextField()),
                ("first_shown_at", models.DateTimeField()),
                ("lists", models.IntegerField()),
                ("untrained", models.IntegerField()),
                ("clicked", models.IntegerField()),
                ("bid", models.IntegerField()),
                ("purchased", models.IntegerField()),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="recommender.experiment",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["user_id"], name="tally_by_user")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("experiment", "user_id", "day", "arm"), name="tally_by_experiment"
                    )
                ],
            },
        ),
        migrations.RunPython(create_schedule, migrations.RunPython.noop),
    ]
