"""Every scheme of BROKER_URL, on real servers."""

import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured
from kombu.exceptions import OperationalError

from auction_recs.broker import requirements
from auction_recs.celery import app
from auction_recs.service_urls import find_service_url_errors
from tests.support.brokers import connect_broker, install_oldest_redis, run_broker


def send_and_receive(url):
    with connect_broker(url) as broker, broker.SimpleQueue("probe") as queue:
        queue.put("hello")
        message = queue.get_nowait()
        message.ack()
        return message.payload


@pytest.fixture(scope="module")
def tls_servers(tmp_path_factory):
    """The URL fields of a master and its sentinel, with a private certificate for localhost."""
    directory = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=broker -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=directory, check=True)
    tls = ["tls-cert-file cert.pem", "tls-key-file key.pem", "tls-ca-cert-file cert.pem"]
    tls += ["tls-auth-clients no", "tls-replication yes"]
    with run_broker(directory, *tls, "requirepass a;b/c", port_option="tls-port") as master:
        monitor = ["sentinel resolve-hostnames yes", "sentinel announce-hostnames yes"]
        monitor += [f"sentinel monitor main localhost {master.port} 1"]
        monitor += ["sentinel auth-pass main a;b/c", "requirepass other"]
        with run_broker(
            directory, *tls, *monitor, port_option="tls-port", is_sentinel=True
        ) as sentinel:
            yield {"port": master.port, "sentinel": sentinel.port, "ca": directory / "cert.pem"}


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:a;b%2Fc@localhost:{port}/0?ssl_ca_certs={ca}",
        "valkeys://localhost:{port}/1?ssl_ca_certs={ca}&password=a;b%2Fc",
        "rediss://:a;b%2Fc@127.0.0.1:{port}?ssl_ca_certs={ca}&ssl_check_hostname=false",
        "rediss://:a;b%2Fc@127.0.0.1:{port}?ssl_cert_reqs=CERT_NONE",
        (
            "sentinels://:a%3Bb%2Fc@localhost:{sentinel}/0"
            "?master_name=main&sentinel_password=other&ssl_ca_certs={ca}"
        ),
    ],
)
def test_tls_broker_carries_messages(tls_servers, url):
    assert send_and_receive(url.format(**tls_servers)) == "hello"


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("rediss://localhost:{port}/0", "self-signed certificate"),
        ("valkeys://localhost:{port}/0", "self-signed certificate"),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={ca}", "IP address mismatch"),
        ("sentinels://localhost:{sentinel}?master_name=main", "self-signed certificate"),
        ("sentinels://127.0.0.1:{sentinel}?master_name=main&ssl_ca_certs={ca}", "mismatch"),
    ],
)
def test_tls_verifies_the_certificate_and_the_host_name(tls_servers, url, expected_error):
    with pytest.raises(OperationalError, match=expected_error):
        send_and_receive(url.format(**tls_servers))


def test_valkey_schemes_carry_messages(tmp_path):
    with run_broker(tmp_path, "unixsocket valkey.sock") as server:
        assert send_and_receive(f"valkey://127.0.0.1:{server.port}/2") == "hello"
        assert send_and_receive(f"valkey+socket://{tmp_path}/valkey.sock") == "hello"


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("reddis://:hunter@localhost", "scheme must be one of redis, rediss, valkey"),
        ("redis://:hunter@localhost/main", "path must be a database number"),
        ("rediss://:hunter@localhost?ssl_ca_cert=a", "parameters must be among password, ssl_"),
        ("rediss://:hunter@localhost?ssl_ca_certs=/absent", "path of a readable file"),
        ("rediss://:hunter@localhost?ssl_cert_reqs=yes", "one of required, optional, none"),
        ("redis://:hunter@localhost?ssl_cert_reqs=required", "need one of the schemes rediss"),
        ("sentinel://:hunter@localhost", "needs ?master_name=NAME"),
        ("sentinel://:hunter@localhost;redis://localhost", "the same scheme"),
    ],
)
def test_invalid_url_is_refused_without_its_password(monkeypatch, url, expected_error):
    monkeypatch.setenv("BROKER_URL", url)
    (error,) = find_service_url_errors()
    assert expected_error in error
    assert "hunter" not in error


def test_start_up_check_refuses_only_a_broker_that_is_too_old(settings, monkeypatch, tmp_path):
    def check_version(server):
        broker = connect_broker(f"redis://127.0.0.1:{server.port}")
        with monkeypatch.context() as patch:
            patch.setattr(app, "connection_for_write", lambda: broker)
            requirements.check_broker_version()

    settings.EMBEDDED_BROKER = None
    with run_broker(tmp_path, program=install_oldest_redis()) as server:
        check_version(server)
        monkeypatch.setattr(requirements, "MIN_REDIS_VERSION", (6, 10))
        with pytest.raises(ImproperlyConfigured, match=r"Redis 6.10 or newer, got 6\.2\."):
            check_version(server)
    check_version(server)  # which is now unreachable
    with run_broker(tmp_path, 'rename-command INFO ""') as server:
        check_version(server)
