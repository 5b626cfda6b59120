from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0007_no_pattern_index")]

    operations = [
        migrations.AddField("event", "short_query", models.TextField(editable=False, null=True)),
        migrations.AddField("event", "short_filters", models.TextField(editable=False, null=True)),
        # A read from the index alone still visits the table for rows that no vacuum has passed.
        migrations.RunSQL(
            "ALTER TABLE recommender_event SET (autovacuum_vacuum_insert_scale_factor = 0.005)",
            "ALTER TABLE recommender_event RESET (autovacuum_vacuum_insert_scale_factor)",
        ),
    ]
