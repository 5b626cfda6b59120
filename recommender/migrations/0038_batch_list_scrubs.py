from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

STEP_NAMES = (
    "listings",
    "user_events",
    "user_impressions",
    "embeddings",
    "batch_lists",
    "rejected_rows",
    "impression_items",
)
STEPS = [(name, name.replace("_", " ").title()) for name in STEP_NAMES]


class Migration(migrations.Migration):
    dependencies = [("recommender", "0037_console_indexes")]

    operations = [
        migrations.AlterField("scrub", "steps", ArrayField(models.TextField(choices=STEPS))),
    ]
