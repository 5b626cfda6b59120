"""Runs the web server, the workers and beat, and prints their URLs."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import NoReturn
from urllib.parse import urlencode

from django.conf import settings
from django.db import connections
from kombu.exceptions import OperationalError

from auction_recs.celery import app
from auction_recs.embedded import credentials, programs
from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.embedded.startup_progress import Stage, StartupProgress
from auction_recs.embedded.supervisor import START_TIMEOUT_SECONDS, Supervisor, fetch_http_status
from auction_recs.home import create_private_directory
from recommender.models import Event
from recommender.tasks.training import retrain

type Reporter = Callable[[str], None]

_POLL_INTERVAL_SECONDS = 1
_EXAMPLE_LIST_LENGTH = 5


@dataclass(frozen=True)
class ListenAddress:
    host: str
    port: int

    @property
    def local_host(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)  # noqa: S104

    @property
    def url(self) -> str:
        host = f"[{self.local_host}]" if ":" in self.local_host else self.local_host
        return f"http://{host}:{self.port}"


def start_servers() -> None:
    """Start the embedded database and broker, unless external ones are configured."""
    for server in (settings.EMBEDDED_DATABASE, settings.EMBEDDED_BROKER):
        if server:
            server.start()


def check_broker() -> None:
    """Raise EmbeddedServerError if the broker accepts no connection."""
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=1, interval_start=0.5)
    except OperationalError as error:
        raise EmbeddedServerError(f"The broker at BROKER_URL is unreachable: {error}") from error


def serve_until_interrupted(
    address: ListenAddress,
    progress: StartupProgress,
    *,
    worker_count: int,
    report: Reporter,
    show_secrets: bool,
    trains_in_background: bool,
) -> NoReturn:
    """Run all processes. `report` gets the password, API key and a user id if `show_secrets`."""
    log_directory = create_private_directory(settings.HOME_DIR / "logs")
    metrics_directory = settings.HOME_DIR / "metrics"
    shutil.rmtree(metrics_directory, ignore_errors=True)
    environment = {**os.environ, **programs.ENVIRONMENT}
    with Supervisor(report) as supervisor:
        with progress.show_stage(Stage.WEB):
            progress.report_step("Starting the web server, the workers and beat")
            supervisor.start_program(
                programs.build_web_program(
                    log_directory, host=address.host, port=address.port, worker_count=worker_count
                ),
                {
                    **environment,
                    "PROMETHEUS_MULTIPROC_DIR": str(create_private_directory(metrics_directory)),
                },
            )
            password = credentials.ensure_admin_user(settings.HOME_DIR)
            supervisor.wait_until_ready(
                lambda: fetch_http_status(address.local_host, address.port, "/healthz")
            )
            user_id = _get_latest_user_id()
            _send_example_request(address, _build_example_path(user_id), report)
        example_url = address.url + _build_example_path(user_id if show_secrets else None)
        connections.close_all()
        for program in programs.build_background_programs(log_directory):
            supervisor.start_program(program, environment)
        if trains_in_background:
            retrain.delay(if_stale=True)
            progress.report_step("Any remaining training runs in the background: see the admin")
        login = credentials.format_login(settings.HOME_DIR, password, show_secrets=show_secrets)
        curl_command = credentials.format_curl_command(
            settings.HOME_DIR, example_url, show_secrets=show_secrets
        )
        report(
            f"\nReady: {address.url}/\n\n"
            f"  Storefront  {address.url}/\n"
            f"  Admin       {address.url}/admin/  ({login})\n"
            f"  API docs    {address.url}/api/docs/\n"
            f"  Logs        {log_directory}\n\n"
            f"{curl_command}\n\nCtrl-C stops everything."
        )
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            supervisor.poll_processes()
            try:
                start_servers()  # in case a server's daemon was killed
            except EmbeddedServerError as error:
                report(str(error))


def _get_latest_user_id() -> str | None:
    events = Event.objects.exclude_erased().filter(item_id__isnull=False)
    return events.order_by("-timestamp").values_list("user_id", flat=True).first()


def _build_example_path(user_id: str | None) -> str:
    query = urlencode(({"user_id": user_id} if user_id else {}) | {"n": _EXAMPLE_LIST_LENGTH})
    return f"/api/v1/recommendations?{query}"


def _send_example_request(address: ListenAddress, path: str, report: Reporter) -> None:
    """Request `path` and report a failure. This also warms up the kernels."""
    for renew in (False, True):  # the stored key may be revoked, or another database's
        authorization = f"Bearer {credentials.ensure_example_key(settings.HOME_DIR, renew=renew)}"
        status = fetch_http_status(
            address.local_host,
            address.port,
            path,
            {"Authorization": authorization},
            START_TIMEOUT_SECONDS,
        )
        if status != HTTPStatus.UNAUTHORIZED:
            break
    if status is None or status >= HTTPStatus.BAD_REQUEST:
        report(f"The example request failed ({status or 'no response'}). See logs/web.log.")
