"""Parquet as Spark and DuckDB write it, and workbooks as Excel writes them."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from recommender.core.data.dataset import EventType
from recommender.core.structures.hashing import NO_KEY, hash_id
from recommender.files.errors import DataError
from recommender.files.folder import read_log
from recommender.files.sources import ReadOptions

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
ITEM_UUID = UUID("123e4567-e89b-12d3-a456-426614174000")


def test_int96_times_are_utc_and_decimal_ids_are_integers(tmp_path):
    table = {
        "item_id": pa.array([Decimal(0), Decimal(120)], pa.decimal128(38, 10)),
        "title": pa.array(["Lamp", "Rug"]).dictionary_encode(),
        "ends_at": [NOON, datetime(9999, 12, 31, tzinfo=UTC)],
    }
    path = tmp_path / "items.parquet"
    parquet.write_table(
        pa.table(table), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    listings = read_log(path, ReadOptions(zone=ZoneInfo("Asia/Tokyo")), pytest.fail).listings
    assert dict(zip(listings.item_id, listings.ends_at, strict=True)) == {
        "0": NOON.timestamp(),
        "120": datetime(3000, 1, 1, tzinfo=UTC).timestamp(),
    }


def test_float32_ids_that_may_have_collided_are_rejected(tmp_path):
    item_ids = pa.array([16_777_215.0, 16_777_217.0], pa.float32())
    parquet.write_table(
        pa.table({"item_id": item_ids, "title": ["a", "b"]}), tmp_path / "items.parquet"
    )
    rejections = []
    assert read_log(tmp_path, reject=rejections.append).listings.item_id.tolist() == ["16777215"]
    assert "rounded" in rejections[0].message


def test_duckdb_uuids_infinities_and_lists(tmp_path):
    duckdb.sql(
        "SELECT $1::UUID AS item_id, 'Lamp' AS title, 'infinity'::TIMESTAMPTZ AS ends_at,"
        " '-infinity'::DATE AS listed_at, 19.99::FLOAT AS price, {'size': [38, 40]} AS attributes",
        params=[ITEM_UUID],
    ).write_parquet(str(tmp_path / "items.parquet"))
    listings = read_log(tmp_path, reject=pytest.fail).listings
    assert listings.item_id.tolist() == [str(ITEM_UUID)]
    assert (listings.listed_at[0], listings.ends_at[0]) == (-np.inf, np.inf)
    assert listings.price[0] == 19.99
    assert listings.attributes[0] == (("size", "38"), ("size", "40"))


@pytest.mark.parametrize("method", ["write_parquet", "write_csv"])
def test_hive_partitions_are_columns_and_temporary_files_are_skipped(tmp_path, method):
    directory = tmp_path / "events"
    events = duckdb.sql(
        "SELECT *, 'a' AS item_id FROM (VALUES ('007', 'bid', 'x/y', '2026-01-05'),"
        " ('u', 'purchase', NULL, '2026-01-06')) rows(user_id, event_type, category_id, timestamp)"
    )
    getattr(events, method)(str(directory), partition_by=["event_type", "user_id", "category_id"])
    (directory / "_temporary" / "0").mkdir(parents=True)
    (directory / "_temporary" / "0" / "part-0.parquet").write_text("incomplete")
    (directory / "_SUCCESS").touch()
    dataset = read_log(tmp_path if method == "write_csv" else directory, reject=pytest.fail)
    assert dataset.events.type.tolist() == [EventType.BID, EventType.PURCHASE]
    assert dataset.events.user.tolist() == [hash_id("007"), hash_id("u")]
    assert dataset.events.category.tolist() == [hash_id("x/y"), NO_KEY]


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "items" / "_delta_log").mkdir(parents=True)
    with pytest.raises(DataError, match="Delta table"):
        read_log(tmp_path)


def write_workbook(path, rows, replacements):
    """Save `rows`, then apply `replacements` to the XML of every part."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            xml = content.decode()
            for old, new in replacements.items():
                xml = xml.replace(old, new)
            archive.writestr(name, xml)


def test_workbook_escapes_are_decoded_and_errors_are_no_value(tmp_path):
    rows = [
        ["item_id", "title", "seller_id", "location", "price"],
        ["a", "TITLE", "#N/A", "#REF!", "#N/A"],
    ]
    write_workbook(tmp_path / "items.xlsx", rows, {"TITLE": "Oak_x000D_\nstool _x005F_x000D_"})
    listings = read_log(tmp_path, reject=pytest.fail).listings
    assert listings.title[0] == "Oak\r\nstool _x000D_"
    assert (listings.seller[0], listings.location[0]) == (NO_KEY, "")
    assert np.isnan(listings.price[0])


def test_a_strict_workbook_is_refused_by_name(tmp_path):
    namespaces = {
        "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
        "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
    }
    write_workbook(tmp_path / "items.xlsx", [["item_id", "title"]], namespaces)
    with pytest.raises(DataError, match="Strict Open XML"):
        read_log(tmp_path)


def test_an_unnamed_sheet_with_an_ambiguous_header_is_not_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["item_id", "title"])
    sheet = workbook.create_sheet("Activity")
    sheet.append(["user_id", "timestamp", "item_id", "kind"])
    sheet.append(["ann", "2026-01-05", "a", "bid"])
    workbook.save(path := tmp_path / "export.xlsx")
    with pytest.raises(DataError, match=r"Activity.*--map type=COLUMN"):
        read_log(path)
    dataset = read_log(path, ReadOptions(renames={"type": "kind"}))
    assert dataset.events.type.tolist() == [EventType.BID]


def test_an_unnamed_sheet_beside_a_named_one_is_read_or_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Items"
    sheets = {
        "Items": [["item_id", "title"], ["a", "Lamp"]],
        "Sheet2": [["user_id", "timestamp", "item_id"], ["ann", "2026-01-05", "a"]],
        "Margins": [["item_id", "margin"], ["z", 0.2]],
    }
    for title, rows in sheets.items():
        sheet = workbook[title] if title in workbook else workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path := tmp_path / "export.xlsx")
    dataset = read_log(path)
    assert (dataset.listings.item_id.tolist(), len(dataset.events)) == (["a"], 1)

    workbook.copy_worksheet(workbook["Items"]).title = "Last year"
    workbook.save(path)
    with pytest.raises(DataError, match=r"Last year\] has the columns of items"):
        read_log(path)


def test_the_placeholder_result_of_a_formula_stops_the_import(tmp_path):
    rows = [["item_id", "title", "price"], ["a", "Lamp", 0], ["b", "Rug", 6]]
    write_workbook(tmp_path / "items.xlsx", rows, {"<v>6</v>": "<f>2*3</f><v>0</v>"})
    with pytest.raises(DataError, match="line 3 has a formula without a cached value"):
        read_log(tmp_path)


def test_a_repeated_header_in_a_sheet_is_skipped(tmp_path):
    rows = [["item_id", "title"], ["a", "Lamp"], ["item_id", "title"], ["b", "Rug"]]
    write_workbook(tmp_path / "items.xlsx", rows, {})
    assert sorted(read_log(tmp_path, reject=pytest.fail).listings.item_id) == ["a", "b"]


def test_a_formula_without_a_cached_value_stops_the_import(tmp_path):
    rows = [["item_id", "title", "price"], ["a", "Lamp", 5], ["b", "Rug", "=2*3"]]
    write_workbook(tmp_path / "items.xlsx", rows, {})
    with pytest.raises(DataError, match="line 3 has a formula without a cached value"):
        read_log(tmp_path)


def test_cached_formulas_are_read_and_those_of_ignored_columns_are_skipped(tmp_path):
    rows = [["item_id", "title", "price", "location", "margin"], ["a", "Lamp", 6, 7, "=C2/2"]]
    cached_formulas = {
        "<v>6</v>": "<f>2*3</f><v>6</v>",
        't="n"><v>7</v>': 't="str"><f>""</f><v></v>',
    }
    write_workbook(tmp_path / "items.xlsx", rows, cached_formulas)
    listings = read_log(tmp_path, reject=pytest.fail).listings
    assert (listings.price[0], listings.location[0]) == (6, "")
