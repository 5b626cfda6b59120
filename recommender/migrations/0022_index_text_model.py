from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0021_rollback_history_and_queued_runs")]

    operations = [
        migrations.AddField(
            model_name="publishedindex",
            name="text_model",
            field=models.TextField(blank=True, db_default=""),
        ),
    ]
