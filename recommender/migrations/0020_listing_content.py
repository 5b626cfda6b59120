from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0019_pending_sent_closed_at")]

    operations = [
        migrations.CreateModel(
            name="ListingContent",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("description", models.TextField(null=True)),
            ],
            options={"default_permissions": ()},
        ),
    ]
