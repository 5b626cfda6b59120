from django.db import migrations, models

import recommender.models.columns

# An update that records new write times changes nothing that is served, and stays out of the feed.
STAMP_CHANGES = """
CREATE OR REPLACE TRIGGER stamp BEFORE UPDATE ON recommender_listing FOR EACH ROW
    WHEN ((OLD.written_at, OLD.writes) IS NOT DISTINCT FROM (NEW.written_at, NEW.writes))
    EXECUTE FUNCTION recommender_stamp()"""
STAMP_ALL_UPDATES = """
CREATE OR REPLACE TRIGGER stamp BEFORE UPDATE ON recommender_listing FOR EACH ROW
    EXECUTE FUNCTION recommender_stamp()"""


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0014_redaction"),
    ]

    operations = [
        migrations.CreateModel(
            name="LatestSnapshot",
            fields=[
                (
                    "id",
                    models.SmallIntegerField(
                        default=1, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("taken_at", models.DateTimeField()),
                ("keys", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PendingListing",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("item_id", recommender.models.columns.IdField(db_collation="C")),
                ("written_at", models.DateTimeField()),
                ("writes", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tombstone",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("taken_down_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="listing",
            name="bids_from",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="has_default_listed_at",
            field=models.BooleanField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="missing_since",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="relisted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="sales_from",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="sold_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="top_bid",
            field=models.FloatField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="writes",
            field=models.TextField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="written_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="bids_from",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="has_default_listed_at",
            field=models.BooleanField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="missing_since",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="relisted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="sales_from",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="writes",
            field=models.TextField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="written_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.RunSQL(STAMP_CHANGES, STAMP_ALL_UPDATES),
    ]
