"""A small compressed file with very large content raises DataError in bounded memory."""

import gzip
import subprocess
import sys
import zipfile
from io import BytesIO

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

MEGABYTE = 1 << 20
MAX_MEMORY_BYTES = 400 * MEGABYTE  # the decompressed size of the larger files
READER_SCRIPT = """
import resource, sys
from pathlib import Path
from recommender.files.errors import DataError
from recommender.files.sources import ReadOptions, UnitState, iter_valid_rows, open_sources

def read_rows():
    options = ReadOptions(unpack_megabytes=300)
    (source,) = open_sources([Path(sys.argv[1])], options)
    list(iter_valid_rows(source, options, 0, print, UnitState()))

try:
    read_rows()
except DataError as error:
    print(error)
peak_kilobytes = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(max(peak_kilobytes, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""
HEADER = b"item_id,title" + b"".join(b",c%d" % n for n in range(1000)) + b"\n"
ROW = b'{"item_id": "1", "title": "%b", "attributes": %b}\n'
# File name, prefix, chunk, repeat count of the chunk, expected message.
FILES = [
    ("cell.csv", b"item_id,title\n1,", b"a" * MEGABYTE, 400, "a row is over 4 MB"),
    ("odd.csv", b"item_id,title\n", b"a,b," + b"c" * MEGABYTE + b"\n", 400, "header's 2 cells"),
    ("long.jsonl", b"", ROW % (b"a" * (MEGABYTE - 99), b"{}"), 400, "line 400: title: is longer"),
    ("wide.json", b"[", b"[]," * MEGABYTE, 10, "holds over 3,000,000 values"),
    ("deep.jsonl", ROW % (b"a", b"{}"), ROW % (b"a", b"[" * 10**5 + b"]" * 10**5), 1, "line 2"),
    ("hollow.jsonl", b"", ROW % (b"a", b"[" + b"{}," * 300_000 + b"0]"), 30, "line 30"),
    (
        "columns.jsonl",
        b"{",
        b"".join(b'"%d":1,' % n for n in range(5000)) + b'"a":1}',
        1,
        "2,000 columns",
    ),
    ("columns.csv", b"item_id,title", b",a" * MEGABYTE, 200, "over 2,000 columns"),
    ("heading.csv", b"item_id,title,", b"a" * MEGABYTE, 400, "over 100,000 characters"),
    ("blank.csv", HEADER, b"\n" * MEGABYTE, 400, "empty lines"),
    ("short.csv", b"item_id,title\n", b",a\n" * 300_000, 1, "line 300001: item_id"),
]


def assert_read_fails(path, message):
    result = subprocess.run(
        [sys.executable, "-c", READER_SCRIPT, path],
        capture_output=True,
        text=True,
        check=True,
        timeout=60,
    )
    assert message in result.stdout
    assert int(result.stdout.split()[-1]) * 1024 < MAX_MEMORY_BYTES


@pytest.mark.parametrize("file", FILES, ids=lambda file: file[0])
def test_oversized_text_raises_an_error_within_the_memory_limit(tmp_path, file):
    name, prefix, chunk, repeat_count, message = file
    path = tmp_path / f"items-{name}.gz"
    path.write_bytes(gzip.compress(prefix) + gzip.compress(chunk) * repeat_count)
    assert_read_fails(path, message)


def build_repeated_column(text, repeat_count):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, repeat_count), [text])


TOO_LONG = "'title' has over 32 MB in 1,000 rows"
COLUMNS = {
    "long": (lambda: {"title": [str(n) + "a" * MEGABYTE for n in range(40)]}, TOO_LONG),
    "repeated": (lambda: {"title": build_repeated_column("a" * 40_000, 1000)}, TOO_LONG),
    "huge": (
        lambda: {"title": build_repeated_column("a" * MEGABYTE, 1000)},
        "over 300 MB of memory",
    ),
    "list": (
        lambda: {
            "attributes": pa.ListArray.from_arrays([0, 3 * 10**7], pa.repeat(True, 3 * 10**7))
        },
        "over 300 MB",
    ),
    "columns": (lambda: {f"c{n}": [1] for n in range(2000)}, "over 2,000 columns"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_oversized_parquet_raises_an_error_within_the_memory_limit(tmp_path, name):
    columns, message = COLUMNS[name]
    table = pa.table(columns())
    table = table.append_column("item_id", pa.repeat("1", len(table)))
    parquet.write_table(table, tmp_path / "items.parquet", compression="zstd")
    assert_read_fails(tmp_path / "items.parquet", message)


CELL = b'<c t="inlineStr"><is><t>%b</t></is></c>'
ROW_START, ROW_END = (b"<row>" + CELL + b"</row>").split(b"%b")
# The XML after the header row (prefix, chunk, repeat count, suffix), and the expected message.
SHEETS = {
    "long": (ROW_START, b"a" * MEGABYTE, 2, ROW_END, "line 2 is over 1 MB"),
    "huge": (ROW_START, b"a" * MEGABYTE, 400, ROW_END, "over 300 MB of memory"),
    "cells": (b"<row>", b"<c/>" * MEGABYTE, 10, b"</row>", "over 300 MB of memory"),
    "rows": (b'<row r="4000000000"/>', b"", 0, b"", "over 1,048,576 rows"),
}


def write_workbook(path, header, prefix=b"", chunk=b"", repeat_count=0, suffix=b""):
    workbook, buffer = openpyxl.Workbook(), BytesIO()
    workbook.active.append(header)
    workbook.save(buffer)
    with (
        zipfile.ZipFile(buffer) as source,
        zipfile.ZipFile(path, "w", 8, compresslevel=1) as output,
    ):
        for name in source.namelist():
            before, tag, after = source.read(name).partition(b"</sheetData>")
            with output.open(name, "w") as part:
                added = [prefix, *[chunk] * repeat_count, suffix] if tag else []
                part.writelines([before, *added, tag, after])
    return path


@pytest.mark.parametrize("name", SHEETS)
def test_an_oversized_sheet_raises_an_error_within_the_memory_limit(tmp_path, name):
    *rows, message = SHEETS[name]
    assert_read_fails(write_workbook(tmp_path / "items.xlsx", ["item_id"], *rows), message)


def test_a_workbook_with_too_many_columns_or_bytes_raises_an_error(tmp_path):
    path = write_workbook(tmp_path / "items.xlsx", ["item_id", *range(2000)])
    assert_read_fails(path, "over 2,000 columns")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/more.xml", "")
        archive.getinfo("xl/more.xml").file_size = 3 << 30
    assert_read_fails(path, "unpacks to over 2 GB")
