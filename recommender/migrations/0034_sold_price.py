from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0033_related_experiments")]

    operations = [
        migrations.AddField(model, "sold_price", models.FloatField(blank=True, null=True))
        for model in ("listing", "revision")
    ]
