"""Secrets appear only on a terminal."""

import io
import subprocess
from unittest import mock

import pytest
from django.core.management import call_command

from auction_recs.embedded import credentials, launcher
from auction_recs.embedded.startup_progress import StartupProgress
from auction_recs.environment import validate_environment
from auction_recs.home import write_private_file
from auction_recs.management.commands import up
from auction_recs.service_urls import find_service_url_errors
from recommender.option_parsing import OptionError


@pytest.mark.parametrize("is_terminal", [True, False])
def test_up_shows_secrets_only_if_stdout_is_a_terminal(settings, tmp_path, is_terminal):
    settings.HOME_DIR = tmp_path
    stdout = io.StringIO()
    stdout.isatty = lambda: is_terminal
    with (
        mock.patch.multiple(up, apply_migrations=mock.DEFAULT, check_services=mock.DEFAULT),
        mock.patch.object(up.signal, "signal"),
        mock.patch.multiple(launcher, start_servers=mock.DEFAULT, check_broker=mock.DEFAULT),
        mock.patch.object(launcher, "serve_until_interrupted") as serve,
    ):
        call_command("up", "--port=0", stdout=stdout)
    assert serve.call_args.kwargs["show_secrets"] is is_terminal


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("show_secrets", "expected_query"), [(True, "user_id=ann+%26+bo&n=5"), (False, "n=5")]
)
def test_the_example_url_has_a_user_id_only_with_show_secrets(
    settings, tmp_path, show_secrets, expected_query
):
    settings.HOME_DIR = tmp_path
    reports = []
    with (
        mock.patch.object(launcher, "Supervisor") as supervisor_class,
        mock.patch.object(launcher, "connections"),
        mock.patch.object(launcher, "_get_latest_user_id", return_value="ann & bo"),
        mock.patch.object(launcher, "fetch_http_status", return_value=200) as fetch_status,
        mock.patch.object(launcher, "_POLL_INTERVAL_SECONDS", 0),
    ):
        supervisor = supervisor_class.return_value.__enter__.return_value
        supervisor.poll_processes.side_effect = KeyboardInterrupt
        with pytest.raises(KeyboardInterrupt):
            launcher.serve_until_interrupted(
                launcher.ListenAddress("127.0.0.1", 1),
                StartupProgress(0),
                worker_count=1,
                report=reports.append,
                show_secrets=show_secrets,
                trains_in_background=False,
            )
    [output] = reports
    assert f"/recommendations?{expected_query}'" in output
    assert ("ann+%26+bo" in output) == show_secrets
    assert fetch_status.call_args.args[2].endswith("?user_id=ann+%26+bo&n=5")  # the warm-up


@pytest.mark.parametrize("show_secrets", [True, False])
def test_the_curl_command_sends_the_key_from_any_home(tmp_path, show_secrets):
    home, url = tmp_path / """it's a "$home" (1)""", "http://127.0.0.1:1/?user_id=a&n=5"
    write_private_file(home / "api-key", "ar_secret\n")
    command = credentials.format_curl_command(home, url, show_secrets=show_secrets)
    script = f'curl() {{ printf "%s\\n" "$@"; }}; {command}'
    arguments = subprocess.check_output(["/bin/sh", "-c", script], text=True).splitlines()
    assert arguments == ["-H", "Authorization: Bearer ar_secret", url]
    assert ("ar_secret" in command) == show_secrets
    assert (
        "hunter2" in credentials.format_login(home, "hunter2", show_secrets=show_secrets)
    ) == show_secrets


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("DATABASE_URL", "postgres://me:hunter/2@localhost/shop"),
        ("DATABASE_URL", "postgres://me:hunter?2@localhost/shop"),
        ("DATABASE_URL", "postgres://me:2/hunter@localhost/shop"),
        ("DATABASE_URL", "postgres://me:2?hunter@localhost/shop"),
        ("DATABASE_URL", "postgres://me:a@hunter/2@localhost/shop"),
        ("DATABASE_URL", "postgres://me:a@hunter?2@localhost/shop"),
        ("DATABASE_URL", "host=localhost password=hunter"),
        ("DATABASE_URL", "me:hunter@localhost/shop"),
        ("BROKER_URL", "redis://:hunter/2@localhost/0"),
        ("BROKER_URL", "redis://:hunter#2@localhost/0"),
        ("BROKER_URL", "redis://:2/hunter@localhost/0"),
        ("BROKER_URL", "redis://:2?hunter@localhost/0"),
        ("BROKER_URL", "redis://:/hunter@localhost/0"),
        ("BROKER_URL", "redis://:a@hunter#2@localhost/0"),
        ("BROKER_URL", ":hunter@localhost"),
    ],
)
def test_a_malformed_url_is_refused_without_its_password(monkeypatch, name, url):
    monkeypatch.setenv(name, url)
    with pytest.raises(OptionError, match=f"{name} must have the form") as error:
        validate_environment()
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("DATABASE_URL", "postgres://me:hun#ter%2F@localhost:5432/shop"),
        ("DATABASE_URL", "postgres://me:hunter@first:1,second:2/shop"),
        ("DATABASE_URL", "postgres://localhost:5432/shop?user=me@server"),
        ("DATABASE_URL", "postgres:///shop?host=/run/user@1000"),
        ("DATABASE_URL", "postgres://me:hun@ter@localhost/shop"),
        ("DATABASE_URL", "postgres://me:hunter@//run/user@1000/shop"),
        ("BROKER_URL", "redis://localhost:6379/0?password=hun@ter"),
        ("BROKER_URL", "rediss://:hunter%2F@localhost:6379/0?ssl_cert_reqs=required"),
        ("BROKER_URL", "redis://:hunter@first:6379;redis://:hunter@second:6379"),
        ("BROKER_URL", "redis+socket:///run/user@1000/valkey.sock"),
    ],
)
def test_a_well_formed_url_is_accepted(monkeypatch, name, url):
    monkeypatch.setenv(name, url)
    assert find_service_url_errors() == []
