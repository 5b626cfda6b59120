"""Real Valkey and Redis servers on loopback."""

import socket
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from django.conf import settings

from auction_recs.broker.configuration import parse_broker_url
from auction_recs.broker.requirements import MIN_REDIS_VERSION
from auction_recs.celery import app
from auction_recs.embedded.installation import ensure_packages_installed, ensure_servers_installed
from auction_recs.embedded.programs import find_available_port
from tests.support.processes import LOOPBACK
from tests.support.waiting import wait_until


class Server(NamedTuple):
    port: int
    process: subprocess.Popen


def install_oldest_redis():
    version = "{}.{}".format(*MIN_REDIS_VERSION)
    prefix = settings.CACHE_DIR / f"redis-{version}"
    return ensure_packages_installed(prefix, [f"redis-server {version}.*"]) / "redis-server"


@contextmanager
def run_broker(directory, *lines, program=None, port_option="port", is_sentinel=False):
    """Run `program`, by default Valkey, with the configuration `lines`."""
    port = find_available_port(LOOPBACK, 0)
    path = directory / f"{port}.conf"
    path.write_text("\n".join([f"bind {LOOPBACK}", "port 0", f"{port_option} {port}", *lines]))
    program = program or ensure_servers_installed(settings.CACHE_DIR) / "valkey-server"
    command = [program, path, *(["--sentinel"] if is_sentinel else [])]

    def is_listening():
        assert process.poll() is None
        with socket.socket() as client:
            return client.connect_ex((LOOPBACK, port)) == 0

    with subprocess.Popen(command, cwd=directory) as process:
        try:
            wait_until(is_listening)
            yield Server(port, process)
        finally:
            process.kill()


def connect_broker(url, **transport_options):
    """Return the connection that a node with BROKER_URL=`url` makes."""
    configuration = parse_broker_url(url)
    options = configuration.transport_options | {"max_retries": 0} | transport_options
    return app.connection_for_write(configuration.url, transport_options=options)
