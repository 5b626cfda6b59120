"""The application's long-running processes, as `up` runs them."""

import socket
import sys
from pathlib import Path

from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.embedded.supervised_process import Program

PYTHON = [sys.executable, "-P", "-m"]  # -P: keep the working directory off sys.path
CELERY = [*PYTHON, "celery", "--quiet", "--app", "auction_recs.celery"]
_WORKER_NICENESS = 10  # no task is as urgent as a list

ENVIRONMENT = {
    "AUCTION_RECS_AUTO_MIGRATE": "false",  # `up` has already migrated
    "CELERY_SKIP_CHECKS": "1",  # Django's system checks import every view, and with them numba
    "PYTHONUNBUFFERED": "1",
    "REMAP_SIGTERM": "SIGQUIT",  # a stopped worker requeues its task instead of finishing it
}


def build_web_program(log_directory: Path, *, host: str, port: int, worker_count: int) -> Program:
    command = [
        *PYTHON,
        "django",
        "serve",
        f"--host={host}",
        f"--port={port}",
        f"--workers={worker_count}",
    ]
    return Program("web", command, log_path=str(log_directory / "web.log"))


def build_worker_program(
    log_directory: Path, *, name: str, queues: str, has_long_tasks: bool = False
) -> Program:
    """With `has_long_tasks`, free each task's memory when it ends."""
    command = [
        *CELERY,
        "worker",
        f"--hostname={name}@%h",
        f"--queues={queues}",
        "--concurrency=2",
        "--loglevel=INFO",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
        *(["--max-tasks-per-child=1"] if has_long_tasks else []),
    ]
    log_path = str(log_directory / f"{name}.log")
    return Program(name, command, log_path=log_path, niceness=_WORKER_NICENESS)


def build_background_programs(log_directory: Path) -> list[Program]:
    """Return the workers and beat. Long tasks have their own worker, so they block no others."""
    return [
        build_worker_program(log_directory, name="worker", queues="default"),
        build_worker_program(
            log_directory, name="trainer", queues="training,evaluation", has_long_tasks=True
        ),
        Program(
            "beat", [*CELERY, "beat", "--loglevel=INFO"], log_path=str(log_directory / "beat.log")
        ),
    ]


def find_available_port(host: str, port: int) -> int:
    """Return `port` if it is free on `host`, or any free port if `port` is 0.

    The web server sets SO_REUSEPORT, so its own bind would not fail on another server's port.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise EmbeddedServerError(
            f"Cannot listen on {host} port {port}: {error}\nChoose another with --port."
        ) from error
