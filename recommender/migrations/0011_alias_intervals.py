"""Limits each alias to an interval of event times, so that a visitor id can be reused."""

from django.db import migrations, models

# The time of a stored merge is unknown, and it has already received every event so far. Its
# interval therefore ends now, or at the account's last event if the sender's clock was ahead.
COPY_OPEN_ALIASES = """
INSERT INTO recommender_formeralias (from_user_id, to_user_id, until)
SELECT from_user_id, to_user_id, greatest(
    now(),
    (SELECT max(timestamp) FROM recommender_event
    WHERE user_id = alias.to_user_id AND timestamp > now()),
    (SELECT max(until) FROM recommender_formeralias WHERE from_user_id = alias.from_user_id))
FROM recommender_alias alias"""
# An interval starts after the visitor id's previous interval, and after its erasure.
SET_INTERVAL_STARTS = """
UPDATE recommender_alias alias SET valid_after = greatest(
    previous.valid_until,
    (SELECT erased_until FROM recommender_erasure
    WHERE user_hash = encode(sha256(convert_to(alias.from_user_id, 'UTF8')), 'hex')))
FROM (
    SELECT id, lag(valid_until) OVER (PARTITION BY from_user_id ORDER BY valid_until, id)
        AS valid_until
    FROM recommender_alias) previous
WHERE previous.id = alias.id"""


class Migration(migrations.Migration):
    dependencies = [("recommender", "0010_cart_and_contact_events")]

    operations = [
        migrations.RunSQL(COPY_OPEN_ALIASES),
        migrations.DeleteModel("Alias"),
        migrations.RenameModel("FormerAlias", "Alias"),
        migrations.AlterModelOptions("alias", {"verbose_name_plural": "aliases"}),
        migrations.RenameField("alias", "until", "valid_until"),
        migrations.AddField("alias", "valid_after", models.DateTimeField(null=True)),
        migrations.RunSQL(SET_INTERVAL_STARTS),
    ]
