import json
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from evaluation.benchmarks.harness.database_state import (
    ITEM_ID_PREFIX,
    reopen_listings,
    restore_database,
)
from evaluation.benchmarks.harness.workspace import (
    BenchmarkConfig,
    BenchmarkError,
    build_workspace,
    lock_workspace,
)
from evaluation.benchmarks.suites import isolation, sustained_load
from recommender.models import Event, Listing
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items


@pytest.fixture
def config(tmp_path):
    config = BenchmarkConfig(str(tmp_path))
    config.directory.mkdir()
    return config


def test_a_run_builds_once_in_its_own_home_and_ignores_the_environment(tmp_path):
    environment = BenchmarkConfig(str(tmp_path)).build_environment() | {
        "AUCTION_RECS_HOME": str(tmp_path / "users-own"),
        "DATABASE_URL": f"postgres:///site?host={tmp_path}",
        "AUCTION_RECS_SMALL_LOG_EVENTS": "1",  # as for a large dataset, w2v is trained separately
        "AUCTION_RECS_LIST_QUEUE_SECONDS": "60",  # a busy test machine must not cause shedding
    }
    config = BenchmarkConfig(str(tmp_path), scale=0.03)
    result_path = tmp_path / "result.json"

    def run_suites(suite_names):
        options = [
            "--scale=0.03",
            "--seconds=0.3",
            f"--workspace={tmp_path}",
            f"--json={result_path}",
        ]
        command = [sys.executable, "-m", "django", "benchmark", *options, f"--only={suite_names}"]
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        # The exit status is not checked: with so few listings it depends on the sampled users.
        assert "Measured build" in process.stderr, process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        return {row["name"]: row for row in json.loads(result_path.read_text())["rows"]}

    first_rows = run_suites("build,kernels,requests,dense,alternatives,import,admin")
    stage_records = config.stage_records
    assert first_rows["Steps 4 and 5, tfidf"]["check"].startswith("100.0% agreement")
    assert all(
        first_rows[f"Request, {name}"]["ratio"] for name in ("tfidf", "w2v", "hybrid", "nuq")
    )
    # This import would store only duplicates if the first one had not been deleted.
    second_rows = run_suites("build,http,import")
    assert second_rows["Import into the full table"]["check"].startswith(
        f"{stage_records['database']['events']:,} stored"
    )
    assert second_rows["GET recommendations"]["check"].startswith("0 failed")
    assert "broken" not in first_rows["Admin, slowest page"]["check"]
    assert second_rows["Training, time"] == first_rows["Training, time"]
    assert not (tmp_path / "users-own").exists()


def test_listings_that_ended_after_the_log_are_reopened(config, transactional_db):
    now = timezone.now()
    day = timedelta(days=1)
    common_fields = {"title": "lamp", "listed_at": (now - 42 * day).isoformat()}
    ingest_items(
        [
            {**common_fields, "item_id": "ended in the log", "ends_at": f"{now - 41 * day}"},
            {
                **common_fields,
                "item_id": "sold",
                "ends_at": f"{now - day}",
                "closed_at": f"{now - 41 * day}",
            },
            {**common_fields, "item_id": "ended since", "ends_at": f"{now - 38 * day}"},
        ]
    )
    config.save_stage_records(
        {"database": {"ends": (now - 40 * day).timestamp(), "live_listings": 1}}
    )
    reopen_listings(config, reindex=False)
    assert list(Listing.objects.live().values_list("pk", "ends_at")) == [
        ("ended since", now + 2 * day)
    ]


def test_restore_database_deletes_only_rows_that_suites_added(config, transactional_db):
    ingest_items(
        [{"item_id": item_id, "title": "lamp"} for item_id in ("1", "z", f"{ITEM_ID_PREFIX}1")]
    )
    ingest_events([{"user_id": "ann", "item_id": "1", "event_id": "first"}])
    config.save_stage_records({"database": {"last_event": Event.objects.get().pk}})
    ingest_events([{"user_id": "ann", "item_id": "1", "event_id": "second"}])
    assert [restore_database(config), restore_database(config)] == [True, False]
    assert Event.objects.get().event_id == "first"
    assert sorted(Listing.objects.values_list("pk", flat=True)) == ["1", "z"]


def test_a_directory_with_other_files_is_refused_and_unchanged(config):
    (config.directory / "home").mkdir()
    with pytest.raises(CommandError, match="not created by the benchmark"):
        call_command("benchmark", "--workspace", config.workspace)
    assert [path.name for path in config.directory.iterdir()] == ["home"]


def test_two_runs_cannot_share_a_workspace(config):
    with lock_workspace(config), pytest.raises(CommandError, match="Another benchmark"):
        call_command("benchmark", "--workspace", config.workspace)


def test_a_different_data_directory_requires_a_rebuild(config):
    config.save_stage_records({"data": {"folder": "first"}})
    with pytest.raises(BenchmarkError, match="--rebuild data"):
        build_workspace(BenchmarkConfig(config.workspace, data_directory="second"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--only=kernel", "not one of"),
        ("--scale=nan", "must be finite and > 0, got nan"),
        ("--scale=1e-9", ">= 1"),
        ("--data=absent", "not a directory"),
        ("--json=absent/figures.json", "not a directory"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, option, message):
    with pytest.raises(CommandError, match=message):
        call_command("benchmark", "--workspace", tmp_path, option)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "suite",
    [sustained_load.measure_retraining, sustained_load.measure_soak, isolation.measure_isolation],
)
def test_suites_that_modify_the_home_require_a_copy(config, db, suite):
    with pytest.raises(BenchmarkError, match="needs a copy"):
        next(suite(config))
