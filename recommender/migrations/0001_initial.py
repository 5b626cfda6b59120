import django.db.models.lookups
from django.db import migrations, models

import recommender.models.columns

# Whoever updates a row, by the ORM or by hand, running processes must hear of it.
STAMP_UPDATES = """
CREATE FUNCTION recommender_stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.txid := pg_current_xact_id();
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON recommender_category
    FOR EACH ROW EXECUTE FUNCTION recommender_stamp();
CREATE TRIGGER stamp BEFORE UPDATE ON recommender_listing
    FOR EACH ROW EXECUTE FUNCTION recommender_stamp();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Category",
            fields=[
                (
                    "category_id",
                    recommender.models.columns.IdField(
                        db_collation="C", primary_key=True, serialize=False
                    ),
                ),
                (
                    "parent_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("name", models.TextField()),
                (
                    "txid",
                    recommender.models.columns.TransactionField(
                        db_default=recommender.models.columns.CurrentTransaction(),
                        db_index=True,
                        editable=False,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "categories",
            },
        ),
        migrations.CreateModel(
            name="Deletion",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "txid",
                    recommender.models.columns.TransactionField(
                        db_default=recommender.models.columns.CurrentTransaction(),
                        db_index=True,
                        editable=False,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Erasure",
            fields=[
                (
                    "user_hash",
                    recommender.models.columns.IdField(
                        db_collation="C", primary_key=True, serialize=False
                    ),
                ),
                ("erased_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Site",
            fields=[
                (
                    "id",
                    models.SmallIntegerField(
                        default=1, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "time_offset",
                    models.BigIntegerField(
                        blank=True,
                        help_text="Seconds that --shift-to-now has added to every time.",
                        null=True,
                    ),
                ),
                ("is_demo", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "from_user_id",
                    recommender.models.columns.IdField(
                        db_collation="C", primary_key=True, serialize=False
                    ),
                ),
                ("to_user_id", recommender.models.columns.IdField(db_collation="C")),
            ],
            options={
                "verbose_name_plural": "aliases",
                "indexes": [models.Index(fields=["to_user_id"], name="alias_by_account")],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("user_id", recommender.models.columns.IdField(db_collation="C")),
                ("timestamp", models.DateTimeField()),
                (
                    "type",
                    models.SmallIntegerField(
                        choices=[
                            (0, "view"),
                            (1, "category view"),
                            (2, "search"),
                            (3, "watch"),
                            (4, "bid"),
                            (5, "purchase"),
                            (6, "impression"),
                        ]
                    ),
                ),
                (
                    "session_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                (
                    "item_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                (
                    "category_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("query", models.TextField(blank=True, null=True)),
                ("filters", models.JSONField(blank=True, null=True)),
                ("amount", models.FloatField(blank=True, null=True)),
                (
                    "event_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                (
                    "request_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("listing_key", models.BigIntegerField(editable=False)),
                ("fingerprint", models.BigIntegerField(editable=False)),
                ("record", models.BinaryField()),
                (
                    "txid",
                    recommender.models.columns.TransactionField(
                        db_default=recommender.models.columns.CurrentTransaction(),
                        db_index=True,
                        editable=False,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["timestamp"], name="event_by_time"),
                    models.Index(
                        condition=models.Q(("request_id__isnull", False)),
                        fields=["request_id"],
                        name="event_by_request",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("user_id"),
                        django.db.models.lookups.Exact(models.F("type"), 6),
                        models.F("timestamp"),
                        models.F("listing_key"),
                        models.F("fingerprint"),
                        name="event_by_user",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("event_id__isnull", False)),
                        fields=("event_id",),
                        name="event_by_id",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Listing",
            fields=[
                ("title", models.TextField()),
                (
                    "category_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                (
                    "seller_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("listed_at", models.DateTimeField(blank=True, null=True)),
                ("ends_at", models.DateTimeField(blank=True, null=True)),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("promoted_until", models.DateTimeField(blank=True, null=True)),
                ("price", models.FloatField(blank=True, null=True)),
                ("start_price", models.FloatField(blank=True, null=True)),
                ("quantity", models.FloatField(blank=True, null=True)),
                ("seller_rating", models.FloatField(blank=True, null=True)),
                (
                    "format",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("english", "English"),
                            ("reserve", "Reserve"),
                            ("fixed_price", "Fixed Price"),
                            ("dutch", "Dutch"),
                        ],
                        null=True,
                    ),
                ),
                ("condition", models.TextField(blank=True, null=True)),
                ("location", models.TextField(blank=True, null=True)),
                ("attributes", models.JSONField(blank=True, null=True)),
                ("updated_at", models.DateTimeField(blank=True, null=True)),
                ("valid_from", models.DateTimeField(blank=True, null=True)),
                (
                    "item_id",
                    recommender.models.columns.IdField(
                        db_collation="C", primary_key=True, serialize=False
                    ),
                ),
                ("key", models.BigIntegerField(editable=False, unique=True)),
                ("buy_now_price", models.FloatField(blank=True, null=True)),
                ("url", models.TextField(blank=True, null=True)),
                ("image_url", models.TextField(blank=True, null=True)),
                (
                    "txid",
                    recommender.models.columns.TransactionField(
                        db_default=recommender.models.columns.CurrentTransaction(),
                        db_index=True,
                        editable=False,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["seller_id"], name="listing_by_seller"),
                    models.Index(fields=["listed_at"], name="listing_by_time"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("title", models.TextField()),
                (
                    "category_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                (
                    "seller_id",
                    recommender.models.columns.IdField(blank=True, db_collation="C", null=True),
                ),
                ("listed_at", models.DateTimeField(blank=True, null=True)),
                ("ends_at", models.DateTimeField(blank=True, null=True)),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("promoted_until", models.DateTimeField(blank=True, null=True)),
                ("price", models.FloatField(blank=True, null=True)),
                ("start_price", models.FloatField(blank=True, null=True)),
                ("quantity", models.FloatField(blank=True, null=True)),
                ("seller_rating", models.FloatField(blank=True, null=True)),
                (
                    "format",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("english", "English"),
                            ("reserve", "Reserve"),
                            ("fixed_price", "Fixed Price"),
                            ("dutch", "Dutch"),
                        ],
                        null=True,
                    ),
                ),
                ("condition", models.TextField(blank=True, null=True)),
                ("location", models.TextField(blank=True, null=True)),
                ("attributes", models.JSONField(blank=True, null=True)),
                ("updated_at", models.DateTimeField(blank=True, null=True)),
                ("valid_from", models.DateTimeField(blank=True, null=True)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("item_id", recommender.models.columns.IdField(db_collation="C")),
            ],
            options={
                "indexes": [models.Index(fields=["item_id"], name="revision_by_listing")],
            },
        ),
        migrations.RunSQL([STAMP_UPDATES], "DROP FUNCTION recommender_stamp CASCADE"),
    ]
