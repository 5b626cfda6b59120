import gzip
import json
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from recommender.core.data.dataset import EventType
from recommender.core.structures.hashing import hash_id
from recommender.files.encoding import event_records
from recommender.files.errors import DataError
from recommender.files.folder import read_judgments, read_log
from recommender.files.readers import delimited
from recommender.files.sources import ReadOptions
from tests.support.marketplace_files import (
    START,
    assert_same_dataset,
    assert_same_table,
    format_iso_time,
    write_csv,
    write_random_marketplace,
)

LONG_ID = "12345678901234567890123"
TITLE = 'Pöytä "Aalto";\n机, стол 🪑'
ENDS_AT = datetime(2027, 1, 2, 14, 5, tzinfo=UTC)
ITEMS = [
    {
        "item_id": "007",
        "title": TITLE,
        "price": 1234.5,
        "ends_at": ENDS_AT,
        "attributes": {"a": "1"},
    },
    {"item_id": LONG_ID, "title": "Lamp", "price": 2.125, "ends_at": None, "attributes": None},
]
QUOTED_TITLE = '"' + TITLE.replace('"', '""') + '"'
QUOTED_ATTRIBUTES = '"{""a"": 1}"'
STANDARD_CSV = (
    "item_id,title,price,ends_at,attributes\n"
    f"007,{QUOTED_TITLE},1234.5,2027-01-02T14:05:00Z,{QUOTED_ATTRIBUTES}\n{LONG_ID},Lamp,2.125,,\n"
)
SPREADSHEET_CSV = (
    "\ufeffOur listings;;\r\n\r\n Title ;Notes;Item ID;PRICE;Ends at;Attributes;\r\n;;;;;;\r\n"
    f"{QUOTED_TITLE};x;007;1 234,50 €;2.1.2027 14:05;{QUOTED_ATTRIBUTES};\r\n"
    f"\r\nLamp;;{LONG_ID};2,125;NULL;\r\n"
)


def write_workbook(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Stock")
    for row in (["Our listings"], [], list(ITEMS[0])):
        sheet.append(row)
    sheet.append(["007", TITLE, 1234.5, ENDS_AT.replace(tzinfo=None), '{"a": 1}'])
    sheet.append([LONG_ID, "Lamp", 2.125])
    workbook.save(path)


WRITERS_BY_FILE_NAME = {
    "items.csv": lambda path: path.write_bytes(SPREADSHEET_CSV.encode()),
    "items.tsv.gz": lambda path: path.write_bytes(
        gzip.compress(
            f"itemId\ttitle\tprice\tendsAt\tattributes\n007\t{QUOTED_TITLE}\t$1,234.50\t1798898700000\t"
            f"{QUOTED_ATTRIBUTES}\n{LONG_ID}\tLamp\t2.125\t\t".encode()
        )
    ),
    "items.jsonl": lambda path: path.write_text(
        "\n".join(json.dumps(row, default=str) for row in ITEMS).replace(f'"{LONG_ID}"', LONG_ID)
    ),
    "items.json": lambda path: path.write_text(json.dumps(ITEMS, default=str, indent=2)),
    "items.parquet": lambda path: parquet.write_table(pa.Table.from_pylist(ITEMS), path),
    "items.xlsx": write_workbook,
}


def read_files(directory, options=None, **files):
    for name, content in files.items():
        data = content if isinstance(content, bytes) else content.encode()
        (directory / f"{name}.csv").write_bytes(data)
    rejections = []
    return read_log(directory, options, rejections.append), rejections


@pytest.mark.parametrize("name", WRITERS_BY_FILE_NAME)
def test_every_file_format_gives_the_same_listings(tmp_path, name):
    expected, _ = read_files(tmp_path, items=STANDARD_CSV)
    first = expected.listings[expected.listings.item_id == "007"]
    assert (first.title[0], first.price[0], first.ends_at[0]) == (
        TITLE,
        1234.5,
        ENDS_AT.timestamp(),
    )
    assert first.attributes[0] == (("a", "1"),)
    (directory := tmp_path / "saved").mkdir()
    WRITERS_BY_FILE_NAME[name](directory / name)
    dataset, rejections = read_files(directory)
    assert not rejections
    assert_same_dataset(dataset, expected)


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_invalid_rows_are_rejected_with_line_numbers_and_valid_rows_are_loaded(
    tmp_path, monkeypatch, block_bytes
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    lines = ["Title", "item_id,title,price"]
    expected = []
    for n in range(30):
        lines += [f'a{n},"two', 'lines",1', "", f"b{n},ok,cheap", f'c{n},"too', 'many",1,2']
        lines += [f"d{n},,1", f"e{n},nul\0,1", f"f{n},short"]
        expected += [(len(lines) - offset, field) for offset, field in [(5, "price"), (4, None)]]
        expected += [(len(lines) - 2, "title"), (len(lines) - 1, "title"), (len(lines), None)]
    dataset, rejections = read_files(tmp_path, items="\n".join(lines))
    assert sorted((rejection.index, rejection.field) for rejection in rejections) == expected
    assert {rejection.file for rejection in rejections} == {str(tmp_path / "items.csv")}
    assert sorted(dataset.listings.item_id) == sorted(f"a{n}" for n in range(30))


@pytest.mark.parametrize(
    ("content", "message", "options", "field", "value"),
    [
        (
            "item_id,title,ends_at\n1,a,01/02/2027 14:05",
            "line 2.*--date-order",
            {"date_order": "mdy"},
            "ends_at",
            ENDS_AT.timestamp(),
        ),
        ("item_id;title;price\n1;a;1.234", "line 2.*--decimal", {"decimal": ","}, "price", 1234),
        (
            "item_id,title\n1,Pöytä".encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
            "title",
            "Pöytä",
        ),
        (
            "item_id\ttitle\n1\t机".encode("utf-16-le"),
            "--encoding",
            {"encoding": "utf-16-le"},
            "title",
            "机",
        ),
        ("item_id,title\n7.0,a", "--point-zero", {"point_zero": "drop"}, "item_id", "7"),
        ("item_id,title\n7.0,a", "--point-zero", {"point_zero": "keep"}, "item_id", "7.0"),
        ("ref,title\n1,a", "--map item_id=", {"renames": {"item_id": "REF"}}, "item_id", "1"),
    ],
)
def test_an_ambiguous_file_raises_an_error_that_names_the_option(
    tmp_path, content, message, options, field, value
):
    with pytest.raises(DataError, match=message):
        read_files(tmp_path, items=content)
    dataset, _ = read_files(tmp_path, ReadOptions(**options))
    assert getattr(dataset.listings, field).tolist() == [value]


def test_a_mapped_column_takes_precedence_over_the_field_name(tmp_path):
    options = ReadOptions(renames={"items.title": "name"})
    dataset, _ = read_files(tmp_path, options, items="item_id,title,name\n1,Mr,Lamp")
    assert dataset.listings.title.tolist() == ["Lamp"]


@pytest.mark.parametrize("name", ["items.csv.gz", "items.parquet", "items.xlsx"])
def test_a_truncated_file_raises_an_error_with_its_name(tmp_path, name):
    path = tmp_path / name
    WRITERS_BY_FILE_NAME[name.replace("csv", "tsv")](path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=name):
        read_log(tmp_path)


def test_an_id_in_e_notation_is_rejected(tmp_path):
    dataset, rejections = read_files(tmp_path, items="item_id,title\n1.23457E+17,Lamp")
    assert not len(dataset.listings)
    assert "rounded" in rejections[0].message


def test_an_unclosed_quote_is_reported(tmp_path):
    dataset, rejections = read_files(
        tmp_path, items='item_id,title\n1,Desk\n2,"Lamp\n3,Sofa\n4,Rug\n'
    )
    assert dataset.listings.title.tolist() == ["Desk"]
    assert [(rejection.index, "quote" in rejection.message) for rejection in rejections] == [
        (3, True)
    ]


def test_table_6_gives_event_types_and_listings_from_one_file(tmp_path):
    dataset, rejections = read_files(
        tmp_path,
        events="User id,Timestamp,Session id,Item category,Item id,Words\n"
        "1,2015-11-16 12:00:00,a,127,-,lamp\n1,2015-11-16 12:01:00,a,215,9,brass lamp\n"
        "2,2015-11-16 12:02:00,b,,,desk\n3,2015-11-16 12:03:00,c,472,,\n"
        "3,2015-11-16 12:04:00,c,215,9,brass lamp sold",
    )
    assert not rejections
    type_names = [EventType(code).name for code in dataset.events.type]
    assert type_names == ["SEARCH", "VIEW", "SEARCH", "CATEGORY_VIEW", "VIEW"]
    assert dataset.events.query.tolist() == ["lamp", "", "desk", "", ""]
    assert dataset.listings.title.tolist() == ["brass lamp"]
    assert dataset.listings.category.tolist() == [hash_id("215")]
    assert dataset.listings.listed_at.tolist() == [dataset.events.time[1]]


def test_rows_of_one_listing_become_states_ordered_by_updated_at(tmp_path):
    rows = [
        {"item_id": "1", "price": 9, "updated_at": format_iso_time(START + 20)},
        {"item_id": "1", "title": "Lamp", "price": 5, "updated_at": format_iso_time(START)},
        {"item_id": "1", "url": "https://example.com", "updated_at": format_iso_time(START + 10)},
    ]
    listings = read_log(write_csv(tmp_path / "items.csv", rows)).listings
    assert listings.valid_from.tolist() == [START, START + 20]
    assert listings.price.tolist() == [5, 9]
    assert listings.title.tolist() == ["Lamp", "Lamp"]
    assert listings.listed_at.tolist() == [-np.inf, -np.inf]


def test_the_dataset_does_not_depend_on_batch_size(tmp_path, monkeypatch):
    expected = read_log(write_random_marketplace(tmp_path, seed=1))
    assert_same_table(expected.events, expected.events.sort_by_time())
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(event_records, "_SORT_CHUNK_ROWS", 7)
    assert_same_dataset(read_log(tmp_path), expected)


def test_files_with_only_a_header_are_empty_tables(tmp_path):
    dataset, _ = read_files(tmp_path, items="item_id,title", events="user_id,timestamp\n")
    assert (len(dataset.listings), len(dataset.events)) == (0, 0)


def test_judgments_are_read_from_a_directory(tmp_path):
    (tmp_path / "judgments.csv").write_text("Query;Item id;Grade\nlamp;007;2,5\n")
    assert read_judgments(tmp_path) == [("lamp", "007", 2.5)]


@pytest.mark.parametrize("encoding", ["hex", "utf-9"])
def test_an_encoding_that_is_not_a_text_encoding_raises_data_error(tmp_path, encoding):
    with pytest.raises(DataError, match=f"--encoding.*{encoding}"):
        read_files(tmp_path, ReadOptions(encoding=encoding), items="item_id,title")
