"""Commands on a new home, with no `up`."""

import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock, call

import pytest

from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.embedded.programs import find_available_port
from auction_recs.embedded.servers import Postgres, Valkey
from auction_recs.embedded.watchdog import lower_session_priority
from auction_recs.home import load_or_create_secret
from tests.support.installation import Installation

COUNT_USERS = "print(User.objects.count())"


def test_commands_that_need_no_database_do_not_create_the_home(tmp_path):
    installation = Installation(tmp_path / "home")
    assert "up" in installation.run_command("--help").stdout.split()
    assert installation.run_command("check").returncode == 0
    assert not installation.home.exists()


def test_start_up_imports_no_heavy_library(tmp_path):
    heavy_modules = "{'duckdb', 'gensim', 'numba', 'scipy', 'sklearn'}"
    code = f"import sys; print({heavy_modules} & set(sys.modules))"
    assert Installation(tmp_path / "home").run_in_shell(code) == "set()"


def test_racing_commands_share_one_server_in_a_long_private_path_and_stop_it(tmp_path):
    tmp_path.chmod(0o700)
    installation = Installation(tmp_path / ("a long, odd 'näme' " * 8) / "home")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(installation.run_in_shell, [COUNT_USERS] * 2)) == ["0", "0"]
    assert installation.find_process_ids() == []
    assert not (installation.home / "servers/postgres/data/postmaster.pid").exists()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    assert stat.S_IMODE((installation.home / "servers").stat().st_mode) == 0o700


def test_server_runs_until_the_last_lease_is_released(tmp_path, settings):
    first, second = (Valkey(tmp_path, settings.CACHE_DIR, "nobody") for _ in range(2))
    first.start()
    second.start()
    first.release_lease()
    assert second.is_ready()
    second.release_lease()
    assert not second.is_ready()


def test_server_that_cannot_start_shows_its_log(tmp_path, settings):
    server = Postgres(tmp_path, settings.CACHE_DIR, "nobody")
    server.start()
    server.release_lease()
    (server.data_directory / "PG_VERSION").write_text("9\n")
    with pytest.raises(EmbeddedServerError, match="database files are incompatible"):
        server.start()
    server.release_lease()


def test_server_starts_when_another_process_has_its_old_pid(tmp_path, settings):
    server = Postgres(tmp_path, settings.CACHE_DIR, "nobody")
    server.start()
    pid_file = server.data_directory / "postmaster.pid"
    details = pid_file.read_text().partition("\n")[2]
    server.release_lease()
    user, group = server.run_as or (None, None)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user, group=group) as other_process:
        pid_file.write_text(f"{other_process.pid}\n{details}")
        server.start()
        assert server.is_ready()
        server.release_lease()


def test_first_run_without_network_says_how_to_use_existing_servers(tmp_path):
    closed_port = find_available_port("127.0.0.1", 0)
    installation = Installation(
        tmp_path / "home",
        AUCTION_RECS_CACHE=str(tmp_path / "cache"),
        AUCTION_RECS_CONDA_CHANNEL=f"http://127.0.0.1:{closed_port}/channel",
    )
    result = installation.run_command("up", "--port=0")
    assert result.returncode == 1
    assert "Could not download" in result.stderr
    assert "DATABASE_URL" in result.stderr
    assert "Traceback" not in result.stderr


def test_existing_database_that_is_down_is_named_without_a_traceback(tmp_path):
    url = f"postgres://me@/shop?host={tmp_path}"
    result = Installation(tmp_path / "home", DATABASE_URL=url).run_command("migrate")
    assert result.stderr.startswith("Database error:")
    assert not (tmp_path / "home/servers").exists()


def test_production_settings_pass_the_deployment_checks(tmp_path):
    result = Installation(
        tmp_path / "home",
        AUCTION_RECS_ALLOWED_HOSTS="recs.example.com",
        AUCTION_RECS_HSTS_SUBDOMAINS="true",
        AUCTION_RECS_TLS_PROXY="true",
    ).run_command("check", "--deploy", "--fail-level=WARNING")
    assert result.returncode == 0, result.stderr


def test_racing_readers_get_one_secret_in_a_private_file(tmp_path):
    secret_path = tmp_path / "new/secret"
    with ThreadPoolExecutor(8) as pool:
        secrets = set(pool.map(load_or_create_secret, [secret_path] * 8))
    assert secrets == {secret_path.read_text()}
    assert stat.S_IMODE(secret_path.stat().st_mode) == 0o600


def test_database_shell_starts_the_server(tmp_path):
    result = Installation(tmp_path).run_command(
        "dbshell", "--", "-Atc", "SELECT current_database()"
    )
    assert result.stdout == "auction_recs\n"


def test_files_that_a_script_leaves_open_are_flushed_and_deleted_at_exit(tmp_path):
    output_path = tmp_path / "output.txt"
    script = f"""
import tempfile, auction_recs.settings
temporary_file = tempfile.NamedTemporaryFile(dir={str(tmp_path)!r})
output = open({str(output_path)!r}, "w")
def write_line(): output.write("saved")  # its globals form a reference cycle
write_line()
"""
    environment = Installation(tmp_path / "home").environment
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert output_path.read_text() == "saved"
    assert list(tmp_path.iterdir()) == [output_path]


def test_the_session_priority_is_set_after_the_kernel_has_rate_limited_it(monkeypatch):
    write_text = Mock(side_effect=[BlockingIOError, 2])
    monkeypatch.setattr("os.nice", Mock())
    monkeypatch.setattr("pathlib.Path.write_text", write_text)
    lower_session_priority(10)
    assert write_text.mock_calls == [call("10", encoding="ascii")] * 2
