from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

SCOPES = [("read", "Read"), ("write", "Write"), ("erase", "Erase"), ("audience", "Audience")]


class Migration(migrations.Migration):
    dependencies = [("recommender", "0030_feedback_by_user")]

    operations = [
        migrations.AlterField(
            "apikey", "scopes", ArrayField(models.CharField(choices=SCOPES, max_length=10))
        ),
    ]
