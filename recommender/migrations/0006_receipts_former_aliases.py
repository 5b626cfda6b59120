from django.db import migrations, models

import recommender.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0005_experiments"),
    ]

    operations = [
        migrations.CreateModel(
            name="FormerAlias",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "from_user_id",
                    recommender.models.columns.IdField(db_collation="C", db_index=True),
                ),
                ("to_user_id", recommender.models.columns.IdField(db_collation="C", db_index=True)),
                ("until", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="listing",
            name="posted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="listing",
            name="sent_closed_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
    ]
