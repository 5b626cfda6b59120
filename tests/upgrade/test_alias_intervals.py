"""Aliases stored by release 0.1.0 become intervals of event times."""

from datetime import UTC, datetime

import psycopg

from recommender.services.privacy.hashing import hash_text
from tests.support.installation import Installation


def test_stored_aliases_become_disjoint_intervals_that_end_at_the_migration(restored_environment):
    first, second, erased_until = (datetime(2020, month, 1, tzinfo=UTC) for month in (1, 2, 3))
    with psycopg.connect(restored_environment["DATABASE_URL"]) as database:
        database.execute("INSERT INTO recommender_alias VALUES ('kiosk', 'cy'), ('phone', 'cy')")
        database.execute(
            "INSERT INTO recommender_formeralias (from_user_id, to_user_id, until) "
            "VALUES ('kiosk', 'bob', %s), ('kiosk', 'ann', %s)",
            [second, first],
        )
        database.execute(
            "INSERT INTO recommender_erasure VALUES (%s, %s)", [hash_text("phone"), erased_until]
        )
    started_at = datetime.now(UTC)
    result = Installation(
        restored_environment["AUCTION_RECS_HOME"], **restored_environment
    ).run_command("migrate")
    assert result.returncode == 0, result.stderr
    with psycopg.connect(restored_environment["DATABASE_URL"]) as database:
        aliases = database.execute(
            "SELECT from_user_id, to_user_id, valid_after, valid_until FROM recommender_alias "
            "ORDER BY from_user_id, valid_until"
        ).fetchall()
    migrated_at = aliases[-1][-1]
    assert started_at < migrated_at < datetime.now(UTC)
    assert aliases == [
        ("kiosk", "ann", None, first),
        ("kiosk", "bob", first, second),
        ("kiosk", "cy", second, migrated_at),
        ("phone", "cy", erased_until, migrated_at),
        ("u1", "u0", None, migrated_at),
    ]
