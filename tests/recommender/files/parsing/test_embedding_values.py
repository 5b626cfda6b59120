import json
import re

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from recommender.core.data.embedding_sketch import compute_sketch
from recommender.files.folder import read_log
from recommender.files.parsing.embeddings import normalize_embedding


@pytest.mark.parametrize(
    "text",
    [
        "[1, -0.5, 2e-05]",
        "{1,-0.5,0.00002}",
        "[[ 1.e+00 -5.e-01\n  2.e-05]]",
        "array([ 1.e+00, -5.e-01,  2.e-05], dtype=float32)",
        "1 -0.5 0.00002",
    ],
)
def test_each_notation_gives_the_same_vector(text):
    assert json.loads(normalize_embedding(text)) == [1, -0.5, 2e-05]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1, NaN]", "must be finite as float32, got nan at index 1"),
        ("[null, 1]", "got nan at index 0"),
        ("[1, 1e39]", "got 1e+39 at index 1"),
        ("[0, -0.0, 1e-60]", "is a zero vector"),
        ("[]", "2 to 1,024 numbers, got 0"),
        (str([1] * 1536), "2 to 1,024 numbers, got 1,536"),
        (str(np.ones(1024)), 'is abbreviated with "..."'),
        ("[[1, 2], [3, 4]]", "must be a flat list of numbers"),
        ("0,5 0,25", "must be a flat list of numbers"),
        ("[true, 1]", "must be a flat list of numbers"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_embedding_names_the_cause(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        normalize_embedding(text)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx"])
def test_a_file_has_its_most_frequent_dimension(tmp_path, suffix):
    vectors = {"odd": [1.0, 2.0], "a": [1.0, 2.0, 0.5], "b": [1.0, 2.0, 0.5], "none": None}
    rows = [{"item_id": name, "title": name, "embedding": each} for name, each in vectors.items()]
    path = tmp_path / f"items.{suffix}"
    if suffix == "parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    elif suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        workbook = openpyxl.Workbook()
        for cells in (rows[0], *(row.values() for row in rows)):
            workbook.active.append([cell and str(cell) for cell in cells])
        workbook.save(path)
    rejections = []

    listings = read_log(path, reject=rejections.append).listings

    sketch = compute_sketch(np.array(vectors["a"]))
    actual = dict(zip(listings.item_id, listings.embedding, strict=True))
    assert actual == {"a": sketch, "b": sketch, "none": b""}
    assert [rejection.message[:53] for rejection in rejections] == [
        "has 2 dimensions, but the site's embeddings have 3; t"
    ]
