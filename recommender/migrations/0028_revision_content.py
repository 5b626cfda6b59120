import pgvector.django
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0027_privacy_action_actor")]

    operations = [
        migrations.AddField("revision", "description", models.TextField(null=True)),
        migrations.AddField("revision", "embedding", pgvector.django.VectorField(null=True)),
        migrations.AddField("revision", "sketch", models.BinaryField(null=True)),
    ]
