import csv
import json
from math import log2

import pytest
from django.core.management import CommandError, call_command

from evaluation.alternatives.judged_cases import has_even_checksum
from tests.evaluation.alternatives.test_command import write_tables

ITEMS = [
    ("item_id", "title", "ends_at", "quantity"),
    ("exact", "toy piano", "2001-01-01T00:00:00Z", "0"),
    ("unjudged", "toy drum", "", ""),
    ("missed", "xylophone", "", ""),
]
SPELLINGS = ("toy piano", "Toy piano", "toy Piano", "Toy Piano", "TOY PIANO", "toy piano!")
TEST_QUERY = next(filter(has_even_checksum, SPELLINGS))
TRAINING_QUERY = next(query for query in SPELLINGS if not has_even_checksum(query))
JUDGMENTS = [
    ("query", "item_id", "grade"),
    (TEST_QUERY, "exact", 2),
    (TEST_QUERY, "missed", 3),
    (TRAINING_QUERY, "exact", 3),
]


@pytest.mark.parametrize(
    ("split", "query", "expected_ndcg"),
    [("test", TEST_QUERY, 1 / (2 + 1 / log2(3))), ("training", TRAINING_QUERY, 1)],
)
def test_scores_the_split_with_every_listing_live(tmp_path, split, query, expected_ndcg):
    write_tables(tmp_path, items=ITEMS, judgments=JUDGMENTS)
    summary_path = tmp_path / "out/summary.json"
    lists_path = tmp_path / "out/lists.csv"
    flags = [f"--split={split}", f"--json={summary_path}", f"--lists={lists_path}"]
    call_command("evaluate_search", tmp_path, *flags)
    summary = json.loads(summary_path.read_text())
    assert summary["queries"] == 1
    assert summary["results"]["search"]["ndcg@10"] == pytest.approx(expected_ndcg)
    rows = list(csv.reader(lists_path.read_text().splitlines()))
    assert rows[:2] == [["query", "rank", "item_id"], [query, "1", "exact"]]


def test_a_query_without_a_relevant_listing_is_no_test_query(tmp_path):
    write_tables(tmp_path, items=ITEMS, judgments=[JUDGMENTS[0], (TEST_QUERY, "exact", 1)])
    with pytest.raises(CommandError, match="has no test queries"):
        call_command("evaluate_search", tmp_path)
