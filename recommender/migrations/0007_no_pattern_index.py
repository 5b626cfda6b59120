from django.db import migrations

# Django adds it to every text key, for LIKE. With the C collation the primary key is the same.
INDEX = "recommender_listing_item_id_b6403c2b_like"


class Migration(migrations.Migration):
    dependencies = [("recommender", "0006_receipts_former_aliases")]

    operations = [
        migrations.RunSQL(
            f"DROP INDEX {INDEX}",
            f"CREATE INDEX {INDEX} ON recommender_listing (item_id text_pattern_ops)",
        )
    ]
