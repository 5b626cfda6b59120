import csv
import json

import pytest
from django.core.management import CommandError, call_command

from recommender.core.structures.arrays import DAY
from tests.support.marketplace_files import START, format_iso_time, write_csv

FILLERS = [f"filler{number}" for number in range(12)]
FLAGS = [f"--test-start={format_iso_time(START)}"]


def write_sessions(directory, test_basket, test_type="purchase"):
    """Before the test, `tent` is bought with `stove`, and the fillers are the most popular."""
    baskets = [("tent", "stove")] * 5 + [FILLERS] * 8
    sessions = [(basket, START - DAY, "purchase") for basket in baskets]
    sessions += [(test_basket, START + 60, test_type)] * 20
    events = [
        {"user_id": user, "timestamp": time, "item_id": item_id, "type": event_type}
        for user, (basket, time, event_type) in enumerate(sessions)
        for item_id in basket
    ]
    item_ids = ["tent", "stove", "kayak", "paddle", *FILLERS]
    listed_at = START - 2 * DAY
    items = [{"item_id": each, "title": each, "listed_at": listed_at} for each in item_ids]
    write_csv(directory / "items.csv", items)
    write_csv(directory / "events.csv", events)


def evaluate_kinds(directory):
    outputs = [f"--json={directory}/out/summary.json", f"--lists={directory}/out/lists.csv"]
    call_command("evaluate_related", directory, *FLAGS, *outputs)
    return json.loads((directory / "out/summary.json").read_text())["kinds"]


def test_a_learned_pair_is_found_by_all_but_popularity(tmp_path):
    write_sessions(tmp_path, ("tent", "stove"))
    for summary in evaluate_kinds(tmp_path).values():
        assert (summary["requests"], summary["cold_seed_requests"]) == (20, 0)
        recalls = {name: metrics["recall@10"] for name, metrics in summary["results"].items()}
        assert recalls == {
            "associations": 1,
            "content": 0,
            "itemknn": 1,
            "cooccurrence": 1,
            "popular": 0,
        }
        assert summary["results"]["itemknn"]["precision@10"] == pytest.approx(0.1)
        assert summary["lead_intervals"]["popular"] == [1, 1]
    rows = list(csv.DictReader((tmp_path / "out/lists.csv").read_text().splitlines()))
    assert {rows[0]["seed_item_id"], rows[0]["item_id"]} == {"tent", "stove"}


def test_nothing_is_learned_from_the_test_sessions_and_views_are_no_complements(tmp_path):
    write_sessions(tmp_path, ("kayak", "paddle"), "view")
    kinds = evaluate_kinds(tmp_path)
    assert list(kinds) == ["also_viewed"]
    assert kinds["also_viewed"]["cold_seed_requests"] == 20
    assert {metrics["recall@10"] for metrics in kinds["also_viewed"]["results"].values()} == {0}


def test_a_window_without_a_case_is_an_error(tmp_path):
    write_sessions(tmp_path, ("tent",))
    with pytest.raises(CommandError, match="No session has two live listings"):
        call_command("evaluate_related", tmp_path, *FLAGS)
