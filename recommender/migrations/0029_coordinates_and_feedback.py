from django.db import migrations, models

EVENT_TYPE_NAMES = (
    *("view", "category view", "search", "watch", "bid", "purchase"),
    *("impression", "cart", "contact", "dismiss", "unwatch"),
)


class Migration(migrations.Migration):
    dependencies = [("recommender", "0028_revision_content")]

    operations = [
        migrations.AlterField(
            "event", "type", models.SmallIntegerField(choices=list(enumerate(EVENT_TYPE_NAMES)))
        ),
        *(
            migrations.AddField(model, name, models.FloatField(blank=True, null=True))
            for model in ("listing", "revision")
            for name in ("latitude", "longitude")
        ),
    ]
