import django.contrib.postgres.fields
from django.db import migrations, models

import recommender.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0002_model_versions"),
    ]

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "prefix",
                    models.CharField(
                        editable=False, help_text="How the key begins.", max_length=12
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "scopes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[("read", "Read"), ("write", "Write"), ("erase", "Erase")],
                            max_length=10,
                        ),
                        size=None,
                    ),
                ),
                (
                    "rate_limit",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Requests a second in each web process. Empty: the site's limit. 0: no limit.",
                        null=True,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "API key",
            },
        ),
        migrations.CreateModel(
            name="ImpressionTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("endpoint", models.TextField()),
                ("placement", models.TextField(blank=True)),
                ("recommender", models.TextField()),
                ("experiment_id", models.BigIntegerField(blank=True, null=True)),
                ("arm", models.TextField(blank=True)),
                ("day", models.DateField(db_index=True)),
                ("lists", models.BigIntegerField()),
                ("fallbacks", models.BigIntegerField()),
                ("latency_ms", models.FloatField()),
                ("clicked", models.BigIntegerField()),
                ("bid", models.BigIntegerField()),
                ("purchased", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Impression",
            fields=[
                ("endpoint", models.TextField()),
                ("placement", models.TextField(blank=True)),
                ("recommender", models.TextField()),
                ("experiment_id", models.BigIntegerField(blank=True, null=True)),
                ("arm", models.TextField(blank=True)),
                (
                    "request_id",
                    recommender.models.columns.IdField(
                        db_collation="C", primary_key=True, serialize=False
                    ),
                ),
                (
                    "user_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("shown_at", models.DateTimeField()),
                ("model_version", models.IntegerField(blank=True, null=True)),
                ("latency_ms", models.FloatField()),
                ("fallback", models.TextField(blank=True)),
                (
                    "item_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(null=True), size=None
                    ),
                ),
                (
                    "seed_item_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("query", models.TextField(blank=True, null=True)),
                (
                    "shelves",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, null=True, size=None
                    ),
                ),
                (
                    "coverages",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.FloatField(), blank=True, null=True, size=None
                    ),
                ),
                (
                    "similarities",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.FloatField(), blank=True, null=True, size=None
                    ),
                ),
                ("sightings", models.BinaryField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["shown_at"], name="impression_by_time"),
                    models.Index(
                        models.F("user_id"),
                        models.ExpressionWrapper(
                            models.Q(("sightings__isnull", True)), models.BooleanField()
                        ),
                        models.F("shown_at"),
                        condition=models.Q(("user_id__isnull", False)),
                        name="impression_by_user",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[("block", "Block"), ("pin", "Pin"), ("boost", "Boost")],
                        max_length=10,
                    ),
                ),
                (
                    "target",
                    models.CharField(
                        choices=[
                            ("listing", "Listing"),
                            ("seller", "Seller"),
                            ("category", "Category"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "target_id",
                    recommender.models.columns.IdField(
                        db_collation="C",
                        help_text="An item_id, a seller_id, or a category_id with its subtree.",
                    ),
                ),
                (
                    "factor",
                    models.FloatField(
                        default=3.0,
                        help_text="A boost divides a listing's rank by this. Below 1, it sinks.",
                    ),
                ),
                (
                    "slots",
                    models.PositiveSmallIntegerField(
                        default=1, help_text="How many places a pinned seller or category gets."
                    ),
                ),
                (
                    "starts_at",
                    models.DateTimeField(blank=True, help_text="Empty: at once.", null=True),
                ),
                (
                    "ends_at",
                    models.DateTimeField(blank=True, help_text="Empty: until deleted.", null=True),
                ),
                ("note", models.CharField(blank=True, max_length=500)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("factor__gte", 0.01), ("factor__lte", 100)),
                        name="rule_factor",
                        violation_error_message="The factor must be between 0.01 and 100.",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("starts_at__lt", models.F("ends_at"))),
                        name="rule_period",
                        violation_error_message="A rule must end after it starts.",
                    ),
                ],
            },
        ),
    ]
