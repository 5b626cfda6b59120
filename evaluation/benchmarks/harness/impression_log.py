"""Fills the impression log with generated lists, in SQL."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson
from django.db import connection

from recommender.services.analytics.traffic import aggregate_traffic
from recommender.services.db.sql import open_cursor

_LIST_LENGTH = 20
_TEMPLATE_COUNT = 10_000  # distinct lists, which are repeated
_RARE_ITEM_INTERVAL = 100  # one list in this many has one of `rare_item_ids`
_STATEMENT_ROW_COUNT = 50 * _TEMPLATE_COUNT
_CONNECTION_COUNT = 2

# The lists are evenly spaced over the 28 days up to yesterday, and belong to a million visitors.
_INSERT_SQL = """
WITH template AS MATERIALIZED (
    SELECT ordinality - 1 AS index, ARRAY(SELECT jsonb_array_elements_text(value)) AS item_ids
    FROM jsonb_array_elements(%(templates)s::jsonb) WITH ORDINALITY)
INSERT INTO recommender_impression (
    request_id, user_id, shown_at, endpoint, placement, recommender, arm, latency_ms, fallback,
    item_ids)
SELECT lpad(n::text, 32, '0'),
    CASE WHEN index = 0 THEN %(user_id)s ELSE 'visitor-' || mod(n * 7919, 1000000) END,
    now() - make_interval(secs => 86400 * (29 - 28.0::float8 * n / %(count)s)),
    'recommendations', '', 'hybrid', '', 3, '', item_ids
FROM generate_series(%(first)s::bigint, %(last)s, %(step)s) block, template,
    LATERAL (SELECT block + index AS n) numbered
WHERE n < %(count)s"""
_INDEXES_SQL = """
SELECT coalesce('ALTER TABLE recommender_impression DROP CONSTRAINT ' || conname,
        'DROP INDEX ' || indexrelid::regclass),
    coalesce('ALTER TABLE recommender_impression ADD CONSTRAINT ' || conname || ' '
        || pg_get_constraintdef(pg_constraint.oid), pg_get_indexdef(indexrelid))
FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid
WHERE indrelid = 'recommender_impression'::regclass"""


def fill_impression_log(
    count: int, item_ids: Sequence[str], rare_item_ids: Sequence[str], frequent_user_id: str
) -> None:
    """Log `count` lists of `item_ids`. One in 10,000 is `frequent_user_id`'s."""
    aggregate_traffic()  # sets its checkpoint, or the next scheduled run would read all of them
    templates = [random.choices(item_ids, k=_LIST_LENGTH) for _ in range(_TEMPLATE_COUNT)]
    for template in templates[::_RARE_ITEM_INTERVAL]:
        template[-1] = random.choice(rare_item_ids)
    params = {
        "templates": orjson.dumps(templates).decode(),
        "user_id": frequent_user_id,
        "count": count,
        "step": _TEMPLATE_COUNT,
    }
    with open_cursor() as cursor:
        # Building the indexes afterwards is several times faster than maintaining them.
        index_statements = cursor.execute(_INDEXES_SQL).fetchall()
        for drop_statement, _ in index_statements:
            cursor.execute(drop_statement)
        with ThreadPoolExecutor(_CONNECTION_COUNT) as executor:
            first_numbers = range(0, count, _STATEMENT_ROW_COUNT)
            list(executor.map(partial(_insert_impressions, params), first_numbers))
        for _, create_statement in index_statements:
            cursor.execute(create_statement)
        cursor.execute("VACUUM ANALYZE recommender_impression")
        cursor.execute("CHECKPOINT")


def _insert_impressions(params: dict[str, object], first_number: int) -> None:
    with open_cursor() as cursor:
        last_number = first_number + _STATEMENT_ROW_COUNT - 1
        cursor.execute(_INSERT_SQL, params | {"first": first_number, "last": last_number})
    connection.close()  # this runs in a worker thread, which has its own connection
