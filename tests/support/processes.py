"""Real web servers and Celery workers on the test database."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.db import connection

from auction_recs.celery import app
from auction_recs.embedded import programs
from auction_recs.embedded.supervised_process import format_log_tail
from auction_recs.embedded.supervisor import Supervisor, fetch_http_status

REPOSITORY_ROOT = Path(__file__).parents[2]
LOOPBACK = "127.0.0.1"


def build_node_environment(**overrides):
    """Return the environment of a process that shares this test's database, broker and home."""
    database = connection.settings_dict
    settings.EMBEDDED_BROKER.start()
    return {
        **os.environ,
        **programs.ENVIRONMENT,
        **{f"AUCTION_RECS_{name}": str(value) for name, value in settings.AUCTION_RECS.items()},
        "AUCTION_RECS_HOME": str(settings.HOME_DIR),
        "AUCTION_RECS_BROKER_PREFIX": settings.BROKER_PREFIX,
        "BROKER_URL": settings.CELERY_BROKER_URL,
        "DATABASE_URL": f"postgres://postgres@/{database['NAME']}?host={database['HOST']}",
        "DJANGO_SETTINGS_MODULE": "auction_recs.settings",
        "PYTHONPATH": str(REPOSITORY_ROOT),
        **overrides,
    }


@contextmanager
def run_program(program, is_ready, environment):
    try:
        with Supervisor(print) as supervisor:
            supervisor.start_program(program, build_node_environment(**environment))
            supervisor.wait_until_ready(is_ready)
            yield
    finally:
        print(format_log_tail(Path(program.log_path), line_count=60))  # noqa: T201 (shown when a test fails)


@contextmanager
def run_web_server(workers=2, **environment):
    """Yield the base URL, without a trailing slash. `environment` adds variables."""
    port = programs.find_available_port(LOOPBACK, 0)
    directory = Path(tempfile.mkdtemp(dir=settings.HOME_DIR))
    program = programs.build_web_program(directory, host=LOOPBACK, port=port, worker_count=workers)
    environment = {
        "PROMETHEUS_MULTIPROC_DIR": str(directory),
        "AUCTION_RECS_LIST_QUEUE_SECONDS": "60",  # a busy test machine must not cause shedding
        **environment,
    }
    with run_program(program, lambda: fetch_http_status(LOOPBACK, port, "/healthz"), environment):
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def run_worker(queues="default,training,evaluation", include=None, **environment):
    """Yield the worker's log path. `include` names a module of extra tasks."""
    directory = Path(tempfile.mkdtemp(dir=settings.HOME_DIR))
    program = programs.build_worker_program(directory, name=directory.name, queues=queues)
    if include:
        program = replace(program, command=[*program.command, f"--include={include}"])
    log_path = Path(program.log_path)
    with run_program(program, lambda: " ready." in log_path.read_text(), environment):
        yield log_path


def purge_task_queues():
    settings.EMBEDDED_BROKER.start()
    with app.connection_for_write() as broker:
        broker.default_channel.client.flushdb()
