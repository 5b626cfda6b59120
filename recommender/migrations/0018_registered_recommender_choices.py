from django.db import migrations, models

import recommender.models.experiments


class Migration(migrations.Migration):
    dependencies = [("recommender", "0017_index_table_for_format_2")]

    operations = [
        migrations.AlterField(
            model_name="arm",
            name="recommender",
            field=models.CharField(
                choices=recommender.models.experiments.get_recommender_choices, max_length=40
            ),
        ),
    ]
