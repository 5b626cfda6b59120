from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0011_alias_intervals")]

    operations = [
        migrations.AddField(
            model_name="rejectedrow",
            name="dialect",
            field=models.TextField(blank=True, db_default=""),
        ),
    ]
