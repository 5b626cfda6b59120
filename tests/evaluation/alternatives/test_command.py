import csv
import io
import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from evaluation.alternatives import evaluator
from evaluation.alternatives.click_cases import extract_click_cases
from evaluation.alternatives.judged_cases import has_even_checksum, split_judgments
from recommender.core.alternatives.options import AlternativesOptions, ClusterOptions
from recommender.core.data.parameters import Parameters
from recommender.core.structures.hashing import NO_KEY, hash_id
from tests.support.datasets import build_events, make_event
from tests.support.toy_catalog import CATALOG

HOME_DEPOT = Path(__file__).parents[4] / "shared/data/homedepot"
TEST_QUERY = next(
    q for q in ("baby piano", "Baby piano", "baby Piano", "BABY PIANO") if has_even_checksum(q)
)
TRAINING_QUERY = next(
    q for q in ("animal farm", "Animal farm", "farm", "Farm") if not has_even_checksum(q)
)
PIANOS = [f"piano{number}" for number in range(6)]


def write_tables(directory, **tables):
    for name, rows in tables.items():
        with (directory / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return directory


def run_command(data_directory, tmp_path):
    stdout = io.StringIO()
    files = {
        "json": tmp_path / "out/a.json",
        "lists": tmp_path / "out/a.csv",
        "report": tmp_path / "out/a.html",
    }
    flags = [f"--{flag}={path}" for flag, path in files.items()]
    call_command("evaluate_alternatives", data_directory, *flags, stdout=stdout)
    lists = list(csv.DictReader(files["lists"].read_text().splitlines()))
    return (
        json.loads(files["json"].read_text()),
        lists,
        files["report"].read_text(),
        stdout.getvalue(),
    )


@pytest.fixture
def data_directory(tmp_path):
    (tmp_path / "data").mkdir()
    items = [("item_id", "title", "listed_at")]
    items += [(row["item_id"], row["title"], "2020-01-01T00:00:00Z") for row in CATALOG]
    return write_tables(tmp_path / "data", items=items)


@pytest.fixture
def trained_queries(monkeypatch):
    queries = []
    learn_clusters = evaluator.learn_clusters

    def record_queries(dataset, *args):
        queries.append(set(dataset.events.query) - {""})
        return learn_clusters(dataset, *args)

    monkeypatch.setattr(evaluator, "learn_clusters", record_queries)
    return queries


def test_held_out_queries_are_excluded_from_training(data_directory, tmp_path, trained_queries):
    judgments = [("query", "item_id", "grade"), (TRAINING_QUERY, "farm0", 3)]
    judgments += [(TEST_QUERY, item_id, 3) for item_id in PIANOS] + [(TEST_QUERY, "seed", 2.4)]
    events = [("user_id", "timestamp", "query"), ("bo", "2021-01-01T00:00:00Z", TEST_QUERY)]
    summary, lists, html, stdout = run_command(
        write_tables(data_directory, judgments=judgments, events=events), tmp_path
    )
    assert trained_queries == [{TRAINING_QUERY}]
    assert summary["cases"] == 5
    assert list(lists[0]) == ["recommender", "query", "seed_item_id", "rank", "item_id"]
    for name, result in summary["results"].items():
        relevant_count = sum(
            row["item_id"] in PIANOS for row in lists if row["recommender"] == name
        )
        assert result["precision"] == pytest.approx(relevant_count / 25)
    assert summary["results"]["nuq"]["coverage"] >= 0.9
    assert "<svg" in html
    assert "The paper reports +43%" in stdout


def test_click_protocol_reports_the_next_view_hit_rate(data_directory, tmp_path, trained_queries):
    events = [("user_id", "timestamp", "type", "query", "item_id")]
    for day in range(10, 20):
        query = "baby piano" if day >= 18 else "drill"
        events += [
            (day, f"2021-01-{day}T00:00:00Z", "search", query, ""),
            (day, f"2021-01-{day}T00:01:00Z", "view", "", "seed"),
            (day, f"2021-01-{day}T00:02:00Z", "view", "", "piano2" if day == 19 else "drill0"),
        ]
    summary, lists, _, _ = run_command(write_tables(data_directory, events=events), tmp_path)
    assert trained_queries == [{"drill"}]
    assert (summary["protocol"], summary["cases"], len(lists)) == ("clicks", 2, 20)
    assert summary["results"]["nuq"]["next_view"] == 0.5
    assert summary["results"]["sir"]["next_view"] == 0


def test_directory_without_cases_raises_a_command_error(data_directory):
    with pytest.raises(CommandError, match="needs judgments"):
        call_command("evaluate_alternatives", data_directory)


def test_cases_are_the_first_five_relevant_listings_with_every_query_word():
    titles = {str(number): "Baby Piano" for number in range(5, 12)} | {"1": "Baby Pianos"}
    cases, training_queries = split_judgments(
        [(TEST_QUERY, item_id, 2.5) for item_id in titles], titles
    )
    assert [case.seed_item_id for case in cases] == ["10", "11", "5", "6", "7"]
    assert not training_queries
    assert split_judgments([(TEST_QUERY, "5", 3), (TEST_QUERY, "6", 3)], titles).cases == []


def test_next_view_is_limited_to_the_session():
    events = build_events(
        [
            make_event("a", 0, query="piano"),
            make_event("a", 1, "x"),
            make_event("a", 2, "x"),
            make_event("a", 3, "y"),
            make_event("b", 4, query="farm"),
            make_event("b", 5, "y"),
            make_event("b", 9000, "x"),
            make_event("c", 6, query="drill"),
            make_event("d", 7, "x"),
        ]
    )
    assert [case[2:] for case in extract_click_cases(events, 0)] == [
        ("piano", hash_id("x"), hash_id("y")),
        ("farm", hash_id("y"), NO_KEY),
    ]


def pad_to_even_checksum(query):
    """Append spaces until the evaluator takes `query` for a test query."""
    while not has_even_checksum(query):
        query += " "
    return query


@pytest.mark.skipif(not HOME_DEPOT.exists(), reason="needs Home Depot's judgments")
def test_nuq_meets_accuracy_thresholds_on_real_judgments():
    from recommender.files.folder import read_judgments, read_log

    alternatives_evaluator = evaluator.AlternativesEvaluator(
        Parameters(), ClusterOptions(), AlternativesOptions()
    )
    # An eighth of the training queries, with the listings judged for them
    sample = [row for row in read_judgments(HOME_DEPOT) if zlib.crc32(row[0].encode()) % 16 == 1]
    dataset = read_log(HOME_DEPOT)
    item_ids = {item_id for _, item_id, _ in sample}
    is_sampled = np.array([item_id in item_ids for item_id in dataset.listings.item_id])
    results = alternatives_evaluator.evaluate_judgments(
        replace(dataset, listings=dataset.listings[is_sampled]),
        [(pad_to_even_checksum(query), item_id, grade) for query, item_id, grade in sample],
    )
    nuq = results.summarize(random_seed=0)["results"]["nuq"]
    assert nuq["coverage"] >= 0.925
    assert nuq["jaccard"] >= 0.42
    assert nuq["precision"] >= 0.6
