"""Kills each process under a running `up`, with acknowledged writes counted around it."""

import os
import signal
from contextlib import suppress
from uuid import uuid4

import pytest
import requests

from tests.support.installation import Installation, is_running
from tests.support.waiting import wait_until

# Command line patterns of the processes to kill. The first match is the parent.
PROCESS_PATTERNS = {
    "postgres": r"bin/postgres -D",
    "broker": r"valkey-server",
    "web": r"django serve",
    "worker": r"hostname=worker",
    "beat": r" beat ",
    "server_daemon": r"server_daemon .*postgres",
}


class EventWriter:
    """Writes events, and records which were acknowledged."""

    def __init__(self, installation, site):
        self.installation = installation
        self.site = site
        key = installation.run_command("create_api_key", "faults", "--scopes", "write,erase").stdout
        self.headers = {"Authorization": f"Bearer {key.strip()}"}
        self.acknowledged = set()

    def write_event(self):
        event = {"event_id": uuid4().hex, "user_id": "ann", "type": "search", "query": "lamp"}
        with suppress(requests.ConnectionError):
            url = f"{self.site.url}/api/v1/events"
            response = requests.post(url, json=[event], headers=self.headers)
            if response.ok and response.json()["accepted"]:
                self.acknowledged.add(event["event_id"])
                return True
        return False

    def list_lost_writes(self):
        url = f"{self.site.url}/api/v1/users/export?user_id=ann"
        export = requests.get(url, headers=self.headers)
        export.raise_for_status()
        return [event_id for event_id in self.acknowledged if event_id not in export.text]


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("faults") / "home")
    with installation.start_site() as site:
        yield EventWriter(installation, site)


def test_second_up_in_the_same_home_is_refused(writer):
    result = writer.installation.run_command("up", "--port=0")
    assert result.returncode == 1
    assert "already running" in result.stderr
    assert writer.write_event()


def test_workers_have_a_lower_priority_than_the_web_server(writer):
    def get_niceness(pattern):
        process_ids = wait_until(lambda: writer.installation.find_process_ids(pattern))
        return os.getpriority(os.PRIO_PROCESS, process_ids[0])

    assert (
        get_niceness("hostname=trainer")
        == get_niceness("hostname=worker")
        > get_niceness("django serve")
    )


@pytest.mark.parametrize("process_name", PROCESS_PATTERNS)
def test_killed_process_is_restarted_with_no_orphan_and_no_lost_write(writer, process_name):
    def find_process_ids():
        return writer.installation.find_process_ids(PROCESS_PATTERNS[process_name])

    wait_until(writer.write_event)
    before = wait_until(find_process_ids)
    os.kill(before[0], signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, before)))
    wait_until(find_process_ids)
    wait_until(writer.write_event)
    assert writer.list_lost_writes() == []


def test_workers_run_tasks_after_the_restarts(writer):
    send_task_code = (
        "import celery; print(celery.current_app.send_task('celery.accumulate', queue={!r}))"
    )
    for name, queue in (("worker", "default"), ("trainer", "evaluation")):
        expected_line = (
            f"[{writer.installation.run_in_shell(send_task_code.format(queue))}] succeeded"
        )
        log_path = writer.installation.home / f"logs/{name}.log"
        wait_until(
            lambda expected_line=expected_line, log_path=log_path: (
                expected_line in log_path.read_text()
            )
        )


def test_killed_up_leaves_no_orphan_and_starts_again(writer):
    wait_until(writer.write_event)
    processes = writer.installation.find_process_ids()
    writer.site.process.kill()
    wait_until(lambda: not any(map(is_running, processes)))
    with writer.installation.start_site() as writer.site:
        assert writer.list_lost_writes() == []
