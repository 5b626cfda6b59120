"""The options that `up` and `serve` share."""

from argparse import ArgumentParser

from django.core.management import CommandError


def add_server_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 picks one")
    parser.add_argument("--workers", type=int, default=2, help="list processes; default: 2")


def check_worker_count(worker_count: int) -> None:
    if worker_count < 1:
        raise CommandError(f"--workers must be >= 1, got {worker_count}.")
