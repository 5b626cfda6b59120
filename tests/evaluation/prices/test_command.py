"""`evaluate_prices`."""

import csv
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from recommender.core.structures.arrays import DAY
from tests.support.sales import generate_sales

NOW = datetime(2025, 1, 1, tzinfo=UTC).timestamp()


def run_evaluation(directory, rows, test_start):
    (directory / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    outputs = directory.parent / f"{directory.name}-outputs"
    call_command(
        "evaluate_prices",
        directory,
        f"--test-start={datetime.fromtimestamp(test_start, UTC).isoformat()}",
        f"--predictions={outputs / 'predictions.csv'}",
        f"--json={outputs / 'scores.json'}",
    )
    with (outputs / "predictions.csv").open() as file:
        return list(csv.DictReader(file)), json.loads((outputs / "scores.json").read_text())


def test_scores_match_the_predictions_which_ignore_the_cases_prices(tmp_path):
    rows = [row | {"format": None, "price": row["sold_price"]} for row in generate_sales(150, NOW)]
    rows[-1]["title"] = "walnut harpsichord"
    test_start = rows[100]["ends_at"]
    predictions, scores = run_evaluation(tmp_path, rows, test_start)
    assert [each["item_id"] for each in predictions] == [row["item_id"] for row in rows[100:]]
    assert predictions[-1] == {"item_id": "sold-149", "estimate": "", "low": "", "high": ""}
    prices = np.array([row["sold_price"] for row in rows[100:]])
    estimate, low, high = np.array(
        [
            [float(each[name] or "inf") for each in predictions]
            for name in ("estimate", "low", "high")
        ]
    )
    assert scores["median_error"] == np.median(np.abs(estimate / prices - 1))
    assert scores["coverage"] == np.mean((low <= prices) & (prices <= high))
    assert (scores["cases"], scores["unanswered"], scores["training_sales"]) == (50, 1, 100)

    rows[100:] = [row | {"price": 1, "sold_price": 1} for row in rows[100:]]
    assert run_evaluation(tmp_path, rows, test_start)[0] == predictions


@pytest.mark.parametrize(
    ("test_start", "message"), [(NOW, "No lot has a sold_price"), (NOW - 9 * DAY, "needs 50 sales")]
)
def test_too_few_sales_on_either_side_are_an_error(tmp_path, test_start, message):
    with pytest.raises(CommandError, match=message):
        run_evaluation(tmp_path, generate_sales(20, NOW), test_start)
