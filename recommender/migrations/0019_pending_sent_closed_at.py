from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recommender", "0018_registered_recommender_choices")]

    operations = [
        migrations.AddField(
            model_name="pendinglisting",
            name="sent_closed_at",
            field=models.DateTimeField(null=True),
        ),
    ]
