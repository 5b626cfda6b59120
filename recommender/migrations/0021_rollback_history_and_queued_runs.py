from django.db import migrations, models

# A version was rolled back if one with a lower number was activated after it.
BACKFILL = """
UPDATE recommender_modelversion AS version SET rolled_back_at = (
    SELECT min(activated_at) FROM recommender_modelversion
    WHERE number < version.number AND activated_at > version.activated_at
) WHERE NOT is_active
"""


class Migration(migrations.Migration):
    dependencies = [("recommender", "0020_listing_content")]

    operations = [
        migrations.AddField(
            model_name="modelversion",
            name="rolled_back_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.RunSQL(BACKFILL, migrations.RunSQL.noop),
        migrations.AlterField(
            model_name="trainingrun",
            name="status",
            field=models.TextField(
                choices=[
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("activated", "Activated"),
                    ("rejected", "Rejected"),
                    ("skipped", "Skipped"),
                    ("failed", "Failed"),
                ],
                default="running",
            ),
        ),
    ]
