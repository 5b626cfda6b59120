from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0026_task_runs_and_fixed_time_zones")]

    operations = [
        migrations.AddField("privacyaction", "actor", models.TextField(db_default="")),
    ]
