import json
from io import StringIO
from xml.etree import ElementTree as ET

import pytest
from django.core.management import CommandError, call_command

from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.results import BenchmarkResult


@pytest.mark.parametrize(
    ("measurement", "ratio", "meets_target"),
    [
        (Measurement("", 2, "ms", 20, least_ratio=10), 10, True),
        (Measurement("", 4, "ms", 20, least_ratio=10), 5, False),
        (Measurement("", 400, "requests/s", 1000, bound=500, least_ratio=0.25), 0.4, False),
        (Measurement("", 600, "requests/s", 1000, bound=500, least_ratio=0.25), 0.6, True),
        (Measurement("", 0, "requests/s", 1000, least_ratio=0.25), None, False),
        (Measurement("", 301, "MB", bound=300), None, False),
        (Measurement("", 1, "s"), None, None),
        (Measurement("", 1, "ms", 100, least_ratio=10, sound=False), 100, False),
        (Measurement("", 1, "ms", sound=False), None, False),
    ],
)
def test_meets_target_needs_every_target_and_the_check(measurement, ratio, meets_target):
    assert (measurement.ratio, measurement.meets_target) == (ratio, meets_target)


def write_result(directory, listing_count, *measurements):
    file = directory / f"{listing_count}.json"
    file.write_text(
        BenchmarkResult(
            "thesis", listing_count, 10 * listing_count, "a machine", list(measurements)
        ).to_json()
    )
    return file


def combine_results(directory, *files):
    """Return the Markdown table and the chart's text."""
    table = directory / "table.md"
    chart = directory / "chart.svg"
    options = ["--markdown", table, "--chart", chart]
    call_command("benchmark", "--combine", *files, *options, stdout=StringIO())
    return table.read_text(), " ".join(ET.parse(chart).getroot().itertext())


def test_one_run_is_compared_with_its_baselines(tmp_path):
    file = write_result(
        tmp_path, 1000, Measurement("Request, w2v", 2, "ms", 50, "plain", None, 10, "all right")
    )
    table, chart = combine_results(tmp_path, file)
    assert "| Request, w2v | 2 ms | 50 (plain) | 25× | ≥ 10× | met | all right |" in table
    assert "Request, w2v, measured: 25" in chart
    assert json.loads(file.read_text())["rows"][0]["ratio"] == 25


def test_several_runs_are_compared_with_each_other(tmp_path):
    small = write_result(tmp_path, 100, Measurement("Request, w2v", 1, "ms"))
    large = write_result(
        tmp_path, 1000, Measurement("Request, w2v", 2, "ms"), Measurement("Training", 9, "s")
    )
    table, chart = combine_results(tmp_path, small, large)
    assert "| Request, w2v | 1 ms | 2 ms |\n| Training | – | 9 s |" in table
    assert "1,000 listings, 10,000 events: 2" in chart


def test_a_failed_check_fails_the_command_after_the_files_are_written(tmp_path):
    with pytest.raises(CommandError, match="failed their checks: Soak"):
        combine_results(
            tmp_path, write_result(tmp_path, 1, Measurement("Soak", 1, "ms", sound=False))
        )
    assert "missed" in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize("text", ["", "[]", '{"rows": [{}]}'])
def test_an_invalid_result_file_is_named_in_the_error(tmp_path, text):
    file = tmp_path / "other.json"
    file.write_text(text)
    with pytest.raises(CommandError, match=r"other\.json was not written by"):
        combine_results(tmp_path, file)
