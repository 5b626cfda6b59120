"""SQL that excludes the events and impressions that are erased but not deleted yet.

Their query sets have the same condition, as `exclude_erased`.
"""

# ruff: noqa: S608 - statements are built from constants, never from input


def build_not_erased_condition(table: str, time_column: str = "timestamp") -> str:
    """Return a condition on the row of `table`, which may be an alias."""
    return f"""NOT EXISTS (SELECT FROM recommender_scrub scrub
        WHERE scrub.user_id = {table}.user_id AND scrub.until >= {table}.{time_column})"""


def build_erased_until(user_id: str) -> str:
    """Return the time up to which the user with the SQL expression `user_id` is erased, or NULL."""
    return f"(SELECT max(until) FROM recommender_scrub WHERE user_id = {user_id})"
