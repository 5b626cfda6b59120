from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0012_rejected_row_dialect")]

    operations = [
        migrations.AddField(
            "apikey",
            "submission_digest",
            models.CharField(blank=True, editable=False, max_length=64, null=True, unique=True),
        ),
    ]
