import gzip
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError, call_command

from evaluation.simulator import marketplace
from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import SIZES, TINY
from tests.evaluation.simulator.conftest import load_tables, query_scalar


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("min_gzip_rows", [0, 10**9])
def test_seed_determines_the_output_bytes(tmp_path, monkeypatch, min_gzip_rows):
    monkeypatch.setattr(marketplace, "MIN_GZIP_ROWS", min_gzip_rows)
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        simulate(tmp_path / name, TINY, seed)

    assert read_files(tmp_path / "first") == read_files(tmp_path / "again")
    assert load_tables(tmp_path / "first").sql("FROM events LIMIT 9").fetchall() != (
        load_tables(tmp_path / "other").sql("FROM events LIMIT 9").fetchall()
    )


def test_large_tables_are_gzipped_and_replace_an_earlier_run(tmp_path, monkeypatch):
    simulate(tmp_path, TINY)
    uncompressed = read_files(tmp_path)
    monkeypatch.setattr(marketplace, "MIN_GZIP_ROWS", 0)

    simulate(tmp_path, TINY)

    compressed = read_files(tmp_path)
    assert set(compressed) == {"SIMULATED.md", "categories.csv", "events.csv.gz", "items.csv.gz"}
    assert gzip.decompress(compressed["items.csv.gz"]) == uncompressed["items.csv"]


def test_real_data_is_not_overwritten(tmp_path):
    (tmp_path / "items.csv").write_text("real")

    with pytest.raises(CommandError, match=r"items\.csv, which is not simulated"):
        call_command("simulate", tmp_path)

    assert read_files(tmp_path) == {"items.csv": b"real"}


def test_command_writes_the_marker_file_and_ends_at_the_given_time(tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "demo", TINY)
    end = datetime(2030, 5, 1, 20, tzinfo=UTC)

    call_command("simulate", tmp_path, "--size", "demo", "--end", "2030-05-01T20:00")

    last_event_at = query_scalar(load_tables(tmp_path), "SELECT epoch(max(timestamp)) FROM events")
    assert (end - timedelta(hours=2)).timestamp() < last_event_at < end.timestamp()
    assert "Simulated data" in (tmp_path / "SIMULATED.md").read_text()


@pytest.mark.parametrize("argument", ["--seed=-1", "--end=soon", "--end=0001-01-01", "--size=vast"])
def test_invalid_argument_is_named_in_the_error(tmp_path, argument):
    with pytest.raises(CommandError, match=argument.split("=")[0]):
        call_command("simulate", tmp_path, argument)
