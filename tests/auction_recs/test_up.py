"""`up` as an operator runs it: first start, second start and mistakes."""

import gzip
import signal
import socket
import subprocess
from unittest import mock

import pytest
import requests
from django.core.management import CommandError

from auction_recs.embedded import credentials, initial_import
from auction_recs.embedded.preparation import train_first_model
from auction_recs.embedded.startup_progress import StartupProgress
from recommender.models import Category, ModelVersion, Site
from recommender.services.training.planning import is_up_to_date
from recommender.tasks.training import retrain
from tests.support.installation import Installation, is_running
from tests.support.waiting import wait_until


@pytest.fixture
def data_directory(tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    items = [f"{n},brass telescope model {n},2024-01-01" for n in range(30)]
    events = [f"ann & bo,2024-02-01 10:{n:02},{n}" for n in range(5)]
    (directory / "items.csv").write_text("\n".join(["item_id,title,listed_at", *items]))
    (directory / "events.csv").write_text("\n".join(["user_id,timestamp,item_id", *events]))
    return directory


def test_serves_files_stops_everything_and_repeats_no_work(tmp_path, data_directory):
    installation = Installation(tmp_path / "home")
    responses = []
    for _ in range(2):
        with installation.start_site("--data", data_directory) as site:
            responses.append(requests.get(site.example_url, headers=site.headers).json())
            assert requests.get(site.example_url).status_code == 401
            processes = installation.find_process_ids()
        assert site.process.returncode == 0
        assert not any(map(is_running, processes))
        logs = "".join(log.read_text() for log in installation.home.glob("logs/*.log"))
        for secret_path in (installation.home / "admin-password", installation.home / "api-key"):
            assert str(secret_path) in site.output
            assert secret_path.read_text().strip() not in site.output + logs
            assert secret_path.stat().st_mode & 0o777 == 0o600
    assert "real data" in installation.run_command("up", "--demo", "--port=0").stderr
    assert site.example_url.endswith("/recommendations?n=5")
    assert len(responses[0]["items"]) == 5
    assert "unchanged" in site.output
    assert responses[0]["model_version"] == responses[1]["model_version"] is not None


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop_signal: stop_signal.name
)
def test_stopping_up_while_it_imports_or_trains_leaves_no_orphan(tmp_path, stop_signal):
    installation = Installation(tmp_path / "home")
    command = installation.build_command("up", "--demo", "--port=0")
    with subprocess.Popen(command, env=installation.environment, stdout=subprocess.PIPE) as up:
        assert any(b"Simulating" in line for line in up.stdout)
        assert installation.find_process_ids("embedded.preparation")
        processes = installation.find_process_ids()
        up.send_signal(stop_signal)
        wait_until(lambda: not any(map(is_running, processes)))
        assert b"Training" not in up.stdout.read()


def test_first_model_is_trained_once_and_stays_stale_until_a_full_training(seeded_site, options):
    options(SMALL_LOG_EVENTS=1)  # so that a full training adds no recommender
    for _ in range(2):
        train_first_model(print)
    first = ModelVersion.objects.get()
    assert not is_up_to_date(first, first.recommenders)
    assert retrain(if_stale=True).status == "done"
    assert retrain(if_stale=True).status == "skipped"


def test_occupied_port_is_refused_before_any_work(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other_server:
        result = Installation(tmp_path).run_command("up", f"--port={other_server.getsockname()[1]}")
    assert result.returncode == 1
    assert "--port" in result.stderr
    assert not (tmp_path / "servers").exists()


def test_existing_broker_that_is_down_is_named(tmp_path):
    installation = Installation(
        tmp_path,
        DATABASE_URL=f"postgres://me@/shop?host={tmp_path}",
        BROKER_URL=f"redis+socket://{tmp_path}/absent.sock",
    )
    assert "BROKER_URL is unreachable" in installation.run_command("up", "--port=0").stderr


def test_real_data_refuses_a_home_with_the_demo(db, data_directory, tmp_path):
    Site.objects.update_or_create(pk=1, defaults={"is_demo": True})
    with pytest.raises(CommandError, match="holds the demo"):
        initial_import.import_if_changed(
            data_directory, shift_to_now=False, home=tmp_path, progress=StartupProgress(0)
        )


def test_files_are_imported_again_only_when_they_change(db, data_directory, tmp_path):
    Category.objects.create(category_id="1", name="Optics")
    with mock.patch.object(initial_import, "call_command") as importer:
        (data_directory / "events/2027").mkdir(parents=True)
        changes = [(None, 1), (None, 1), ("categories.csv.gz", 2), ("events/2027/part.csv.gz", 3)]
        for changed, expected_imports in changes:
            if changed:
                (data_directory / changed).write_bytes(gzip.compress(b"category_id,name"))
            initial_import.import_if_changed(
                data_directory, shift_to_now=False, home=tmp_path, progress=StartupProgress(0)
            )
            assert importer.call_count == expected_imports


def test_changed_admin_password_is_neither_reset_nor_shown(db, tmp_path, django_user_model):
    generated = credentials.ensure_admin_user(tmp_path)
    admin = django_user_model.objects.get()
    assert admin.check_password(generated)
    admin.set_password("the operator's own")
    admin.save()
    assert credentials.ensure_admin_user(tmp_path) is None
    assert django_user_model.objects.get().password == admin.password
