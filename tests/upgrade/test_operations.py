"""Release 0.1.0's rollbacks and chosen time zones survive the migration."""

import psycopg

from tests.support.installation import Installation

_COPY_VERSION = """
INSERT INTO recommender_modelversion
SELECT (jsonb_populate_record(version, jsonb_build_object(
    'number', %s::int, 'is_active', false, 'activated_at', activated_at - interval '1 hour'))).*
FROM recommender_modelversion AS version WHERE is_active"""
_CRONTAB_ID = "(SELECT crontab_id FROM django_celery_beat_periodictask WHERE name = %s)"
_LOG_EDIT = f"""
WITH editor AS (
    INSERT INTO auth_user VALUES (999, '', NULL, true, 'editor', '', '', '', true, true, now())
    RETURNING id)
INSERT INTO django_admin_log
    (action_time, object_id, object_repr, action_flag, change_message, content_type_id, user_id)
SELECT now(), {_CRONTAB_ID}, '', 2, '[{{"changed": {{"fields": ["Cron Timezone"]}}}}]', type.id,
    editor.id
FROM django_content_type AS type, editor WHERE model = 'crontabschedule'"""


def test_migration_marks_rolled_back_versions_and_chosen_time_zones(restored_environment):
    url = restored_environment["DATABASE_URL"]
    with psycopg.connect(url) as database:
        for number in (0, 99):  # the second was rolled back to the active version
            database.execute(_COPY_VERSION, [number])
        database.execute(
            "UPDATE django_celery_beat_crontabschedule SET timezone = 'Asia/Tokyo' "
            f"WHERE id = {_CRONTAB_ID}",
            ["Retrain"],
        )
        database.execute(_LOG_EDIT, ["Clean up"])
        database.execute(
            "UPDATE django_celery_beat_periodictask SET task = 'celery.backend_cleanup' "
            "WHERE name = 'Count traffic'"
        )
    environment = restored_environment | {"AUCTION_RECS_TIME_ZONE": "Europe/Helsinki"}
    result = Installation(environment["AUCTION_RECS_HOME"], **environment).run_command("migrate")
    assert result.returncode == 0, result.stderr
    with psycopg.connect(url) as database:
        rolled_back = "SELECT number FROM recommender_modelversion WHERE rolled_back_at IS NOT NULL"
        assert database.execute(rolled_back).fetchall() == [(99,)]
        schedules = database.execute(
            "SELECT name, crontab_id IN (TABLE recommender_fixedtimezone) "
            "FROM django_celery_beat_periodictask"
        ).fetchall()
    assert {name for name, is_fixed in schedules if is_fixed} == {"Retrain", "Clean up"}
    assert "Count traffic" not in dict(schedules)
