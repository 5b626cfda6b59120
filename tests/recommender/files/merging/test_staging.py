from recommender.files.dataset_reader import DatasetReader
from recommender.files.merging import staging
from recommender.files.sources import ReadOptions
from tests.support.marketplace_files import write_csv


def test_large_fields_bypass_the_database(tmp_path):
    """DuckDB runs out of memory when it sorts long rows."""
    rows = [
        {"item_id": name, "title": "Lamp", "description": name * 900, "embedding": embedding}
        for name, embedding in (("ö", "[1.0,2.0]"), ("a", "[3.0,4.0]"))
    ]
    write_csv(tmp_path / "items.csv", rows)
    with staging.open_staging_database() as database:
        DatasetReader([tmp_path], ReadOptions(), print).stage_items(database)
        stored_rows = database._database.execute("FROM items").fetchall()
        (first, second) = database.iter_listing_batches()
    assert max(len(str(cell)) for row in stored_rows for cell in row) < 20
    assert "[1.0,2.0]" not in str(stored_rows)
    assert [batch.rows.select(list(rows[0])).to_pylist() for batch in (second, first)] == [
        [row] for row in rows
    ]
