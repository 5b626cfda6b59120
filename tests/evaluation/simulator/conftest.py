import duckdb
import pytest

from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import DEFAULT_END, DEMO


def load_tables(directory):
    """Load the files into DuckDB. `listings` has each listing's initial and final state."""
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET TimeZone = 'UTC'")
    for table in ("categories", "items", "events"):
        database.execute(
            f"CREATE TABLE {table} AS FROM read_csv(?, sample_size = -1)",
            [f"{directory}/{table}.csv*"],
        )
    database.execute(f"CREATE MACRO log_end() AS TIMESTAMPTZ '{DEFAULT_END}'")
    database.execute("""
        CREATE TABLE listings AS
        SELECT initial.* EXCLUDE (closed_at), final.* EXCLUDE (item_id)
        FROM items initial JOIN (
            SELECT item_id, min(closed_at)::TIMESTAMPTZ AS closed_at,
                   least(min(closed_at)::TIMESTAMPTZ, max(ends_at)) AS live_until
            FROM items GROUP BY item_id
        ) final USING (item_id)
        WHERE title IS NOT NULL;
        CREATE VIEW listing_events AS
        SELECT * EXCLUDE (events.category_id) FROM events JOIN listings USING (item_id)
    """)
    return database


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    simulate(directory, DEMO)
    with load_tables(directory) as database:
        yield database


def query_scalar(database, query):
    return database.execute(query).fetchone()[0]
