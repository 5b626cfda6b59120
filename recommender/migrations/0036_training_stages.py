import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0035_publishable_keys"),
    ]

    operations = [
        migrations.CreateModel(
            name="TrainingStage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("arguments", models.JSONField()),
                ("settings", models.JSONField()),
                ("message", models.TextField(blank=True)),
                ("artifact", models.JSONField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stages",
                        to="recommender.trainingrun",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
