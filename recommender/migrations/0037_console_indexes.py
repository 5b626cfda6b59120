from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models

_INDEXES = [
    (
        "impression",
        models.Index(
            fields=["shown_at"],
            condition=models.Q(endpoint="search", item_ids=[]),
            name="empty_search_by_time",
        ),
    ),
    ("privacyaction", models.Index(fields=["requested_at"], name="privacy_action_by_time")),
    ("privacyaction", models.Index(fields=["id_hash"], name="privacy_action_by_id")),
]


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("recommender", "0036_training_stages")]

    operations = [
        operation
        for model_name, index in _INDEXES
        for operation in (
            # An interrupted attempt leaves an invalid index.
            migrations.RunSQL(
                f"DROP INDEX CONCURRENTLY IF EXISTS {index.name}", migrations.RunSQL.noop
            ),
            AddIndexConcurrently(model_name, index),
        )
    ]
