from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0009_history_in_the_index"),
    ]

    operations = [
        migrations.AlterField(
            model_name="event",
            name="type",
            field=models.SmallIntegerField(
                choices=[
                    (0, "view"),
                    (1, "category view"),
                    (2, "search"),
                    (3, "watch"),
                    (4, "bid"),
                    (5, "purchase"),
                    (6, "impression"),
                    (7, "cart"),
                    (8, "contact"),
                ]
            ),
        ),
    ]
