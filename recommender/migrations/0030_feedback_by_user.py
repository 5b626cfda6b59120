from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("recommender", "0029_coordinates_and_feedback")]

    operations = [
        # An interrupted attempt leaves an invalid index.
        migrations.RunSQL(
            "DROP INDEX CONCURRENTLY IF EXISTS feedback_by_user", migrations.RunSQL.noop
        ),
        AddIndexConcurrently(
            "event",
            models.Index(
                fields=["user_id", "timestamp"],
                include=["listing_key", "type"],
                condition=models.Q(type__in=[9, 10]),
                name="feedback_by_user",
            ),
        ),
    ]
