"""Quotes that are escaped with a backslash, and backslashes that escape nothing."""

import csv
import gzip
import io
import random

import pyarrow as pa
import pytest

from recommender.files.folder import read_log
from recommender.files.readers import backslash_escapes


def read_titles(path):
    listings = read_log(path, reject=pytest.fail).listings
    return dict(zip(listings.item_id, listings.title, strict=True))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"12\" vinyl"', '12" vinyl'),
        (r'"Vinyl 12\""', 'Vinyl 12"'),
        (r'"\"Help\", C:\\ and \\\"x\\"', r'"Help", C:\ and \"x' + "\\"),
        ('"12\\" vinyl\\\nmint"', '12" vinyl\nmint'),
    ],
)
def test_mysql_escapes_are_decoded_and_null_markers_are_kept(tmp_path, cell, expected):
    path = tmp_path / "items.csv"
    path.write_text(f'item_id,title,price\n1,{cell},\\N\n2,"Lamp",6\n')
    assert read_titles(path) == {"1": expected, "2": "Lamp"}


def test_an_escape_after_the_first_block_applies_to_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(backslash_escapes, "_SCAN_BYTES", 32)
    rows = [r'1,"a\\b"', *(f'{number},"Lamp"' for number in range(3, 20)), r'2,"12\""']
    path = tmp_path / "items.csv.gz"
    path.write_bytes(gzip.compress("\n".join(["item_id,title", *rows]).encode("utf-16")))
    titles = read_titles(path)
    assert (titles["1"], titles["2"]) == (r"a\b", '12"')


def test_an_escape_may_span_blocks():
    stream = backslash_escapes.convert_backslash_escapes(pa.BufferReader(rb'"a\"\\\"",\N'))
    assert b"".join(iter(lambda: stream.read(1), b"")) == rb'"a""\""",\N'


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_standard_csv_is_never_detected_as_escaped(quoting):
    generator = random.Random(0)
    text = io.StringIO()
    cells = ("".join(generator.choices('a\\",\n', k=6)) for _ in range(9000))
    csv.writer(text, quoting=quoting).writerows(zip(cells, cells, cells, strict=True))
    stream = pa.BufferReader(text.getvalue().encode())
    assert not backslash_escapes.has_backslash_escapes(stream, ",")


def test_json_in_an_unquoted_cell_keeps_its_escapes(tmp_path):
    path = tmp_path / "items.tsv"
    path.write_text('item_id\ttitle\tattributes\na\tRecord\t{"a":"b","size":"12\\" LP"}\n')
    (attributes,) = read_log(path, reject=pytest.fail).listings.attributes
    assert attributes == (("a", "b"), ("size", '12" LP'))
