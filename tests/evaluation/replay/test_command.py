import csv
import json
import re
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock

import pytest
from django.core.management import CommandError, call_command

from evaluation.management.commands import evaluate
from evaluation.replay import runner
from evaluation.replay.protocol import ReplayError
from evaluation.report import markdown
from evaluation.report.conclusions import describe_winner
from tests.support.replays import FIRST_DAY, HOUR, generate_marketplace, write_marketplace


class EvaluateOutput(NamedTuple):
    directory: Path
    stdout: str
    summary: dict


def run_evaluate(*arguments):
    """Return the command's stdout. pytest-django fails these tests if it uses the database."""
    stdout = StringIO()
    call_command("evaluate", *map(str, arguments), stdout=stdout, stderr=StringIO())
    return stdout.getvalue()


@pytest.fixture(scope="module")
def evaluate_output(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluate")
    items, events = generate_marketplace(0)
    events = [row | {"user_id": "=1+1"} if row["user_id"] == "u1" else row for row in events]
    output_directory = root / "missing directory"
    stdout = run_evaluate(
        write_marketplace(root / "<b>shop", items, events),
        "--recommenders=tfidf,randomized,newest",
        f"--json={output_directory / 'shop.json'}",
        f"--lists={output_directory / 'lists.csv'}",
        f"--report={output_directory / 'report.html'}",
    )
    return EvaluateOutput(
        output_directory, stdout, json.loads((output_directory / "shop.json").read_text())
    )


def test_printed_metrics_match_the_json_file(evaluate_output):
    _, stdout, summary = evaluate_output
    assert f"{summary['requests']} requests" in stdout
    assert "7 days from 2023-11-20" in stdout
    for name, result in summary["results"].items():
        assert re.search(rf"{name} +{result['recall@20']:.4f}", stdout)
        variety = ("diversity@20", "seen_share@20", "interest_coverage@20")
        assert re.search(" +".join([name, *(f"{result[key]:.2f}" for key in variety)]), stdout)


@pytest.mark.parametrize(
    ("min_event_count", "arguments", "includes_w2v"),
    [(100, [], False), (100, ["--recommenders=w2v,hybrid"], True), (10**6, [], True)],
)
def test_a_large_log_omits_slow_recommenders_unless_named(
    evaluate_output, monkeypatch, min_event_count, arguments, includes_w2v
):
    monkeypatch.setattr(evaluate, "LARGE_LOG_EVENT_COUNT", min_event_count)
    run_replay = Mock(side_effect=ReplayError("Stopped before training."))
    monkeypatch.setattr(runner, "run_replay", run_replay)
    with pytest.raises(CommandError, match="Stopped"):
        run_evaluate(evaluate_output.directory.parent / "<b>shop", *arguments)
    names = run_replay.call_args.args[0].protocol.recommenders
    assert "hybrid" in names
    assert ("w2v" in names) == includes_w2v


def test_lists_file_has_every_request_and_escapes_formulas(evaluate_output):
    output_directory, _, summary = evaluate_output
    rows = list(csv.DictReader((output_directory / "lists.csv").read_text().splitlines()))

    assert list(rows[0]) == ["recommender", "user_id", "requested_at", "rank", "item_id"]
    assert sum(row["rank"] == "1" for row in rows) == 3 * summary["requests"]
    assert {row["user_id"] for row in rows if "=" in row["user_id"]} == {" =1+1"}


def test_report_is_self_contained_and_escapes_names(evaluate_output, page):
    output_directory, _, summary = evaluate_output
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((output_directory / "report.html").as_uri())

    assert len(requested_urls) == 1
    assert page.inner_text("h1") == "Replay of <b>shop"
    assert page.inner_text(".verdict") == describe_winner(summary)
    chart_counts = [page.get_by_role("img", name=f"Figure {n}.").count() for n in range(17, 22)]
    assert chart_counts == [2, 2, 2, 1, 1]


@pytest.mark.parametrize(
    ("interval", "expected"),
    [([0.001, 0.2], "is real"), ([-0.001, 0.2], "may be chance ("), (None, "too few to tell")],
)
def test_significance_follows_the_paired_interval(evaluate_output, interval, expected):
    summary = deepcopy(evaluate_output.summary)
    summary["results"]["tfidf"]["recall@20"] = 1.0
    for lead in summary["differences"]["recall@20"]["tfidf"].values():
        lead.update(value=0.1, interval=interval)
    assert describe_winner(summary).startswith("tfidf did best")
    assert expected in describe_winner(summary)


def test_a_recommender_that_fell_back_is_marked_and_cannot_win(tmp_path):
    items = [{"item_id": "a", "title": "lamp", "listed_at": FIRST_DAY}]
    events = [{"user_id": "u", "timestamp": FIRST_DAY + n * HOUR, "item_id": "a"} for n in (1, 5)]
    stdout = run_evaluate(
        write_marketplace(tmp_path, items, events),
        "--test-start=2023-11-14",
        "--recommenders=w2v,newest",
    )
    assert "* w2v had too little to learn from, so tfidf answered 100%" in stdout
    assert "newest had no rival" in stdout


def test_json_results_convert_to_a_markdown_table(evaluate_output, capsys):
    output_directory, _, summary = evaluate_output
    markdown.main([str(output_directory / "shop.json"), "--metrics=recall@20"])
    lines = capsys.readouterr().out.splitlines()

    assert lines[:3] == [
        "| recall@20 | shop |",
        "| --- | --: |",
        f"| Requests | {summary['requests']} |",
    ]
    assert lines[3].startswith(f"| tfidf | {summary['results']['tfidf']['recall@20']:.4f} (")


def test_files_with_the_same_name_get_separate_columns(evaluate_output, tmp_path, capsys):
    first = evaluate_output.directory / "shop.json"
    second = tmp_path / "shop.json"
    second.write_bytes(first.read_bytes())
    markdown.main([str(first), str(second), "--metrics=recall@20"])

    assert capsys.readouterr().out.startswith(f"| recall@20 | {first} | {second} |\n")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--test-start=soon", "not a date"),
        ("--test-start=1999-01-01", "The events run from"),
        ("--recommenders=tfidf,best", "Unknown recommender 'best'"),
        ("--report=.", "cannot write a file"),
    ],
)
def test_invalid_arguments_raise_and_keep_existing_output(evaluate_output, argument, message):
    output_directory = evaluate_output.directory
    original_lists = (output_directory / "lists.csv").read_bytes()
    with pytest.raises(CommandError, match=message):
        run_evaluate(
            output_directory.with_name("<b>shop"),
            argument,
            "--lists",
            output_directory / "lists.csv",
        )
    assert (output_directory / "lists.csv").read_bytes() == original_lists
