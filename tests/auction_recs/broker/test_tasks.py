import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from celery.exceptions import Ignore
from django.db import OperationalError as DatabaseUnavailableError
from kombu.exceptions import OperationalError
from redis import Redis

from auction_recs.broker import exclusive_task
from auction_recs.celery import app
from recommender.models import TaskRun
from tests.support.brokers import connect_broker, install_oldest_redis, run_broker
from tests.support.probe_tasks import block_until_released, create_group
from tests.support.processes import LOOPBACK, purge_task_queues, run_worker
from tests.support.waiting import wait_until


@pytest.fixture
def sentinel_group(tmp_path):
    """A master, its replica and two sentinels of the oldest supported Redis."""
    with ExitStack() as stack:

        def start(*lines, **options):
            broker = run_broker(tmp_path, *lines, program=install_oldest_redis(), **options)
            return stack.enter_context(broker)

        master = start()
        replica = start(f"replicaof {LOOPBACK} {master.port}")
        wait_until(lambda: Redis(LOOPBACK, replica.port).info()["master_link_status"] == "up")
        monitor = f"sentinel monitor main {LOOPBACK} {master.port} 1"
        yield master, replica, [start(monitor, is_sentinel=True) for _ in range(2)]


def test_running_task_starts_again_only_if_its_worker_is_killed_unlike_celery_5935(
    transactional_db, sentinel_group, settings, tmp_path
):
    master, replica, sentinels = sentinel_group
    url = ";".join(f"sentinel://{LOOPBACK}:{server.port}" for server in sentinels)
    url += "/0?master_name=main"
    new_master = Redis(LOOPBACK, replica.port)

    def run_probe_worker(redeliver_seconds):
        return run_worker(
            include="tests.support.probe_tasks",
            AUCTION_RECS_REDELIVER_SECONDS=str(redeliver_seconds),
            BROKER_URL=url,
            REMAP_SIGTERM="",  # as for a worker that `up` did not start
        )

    def list_starts():
        return list(map(int, (tmp_path / "starts").read_text().split()))

    def list_delivery_times():
        entries = new_master.zscan_iter(f"{settings.BROKER_PREFIX}unacked_index")
        return [delivery_time for _, delivery_time in entries]

    def send_sigterm():
        os.kill(int((tmp_path / "worker_pid").read_text()), signal.SIGTERM)

    def start_task(task_id):
        (tmp_path / "starts").write_text("")
        (tmp_path / "finish").unlink(missing_ok=True)
        with connect_broker(url) as broker:
            block_until_released.apply_async([str(tmp_path)], task_id=task_id, connection=broker)
        wait_until(list_delivery_times)
        return wait_until(list_starts)[0]

    with run_probe_worker(600) as first_log:
        start_task("first")
        sentinels[0].process.kill()
        Redis(LOOPBACK, sentinels[1].port).execute_command("SENTINEL FAILOVER main")
        wait_until(lambda: new_master.info()["role"] == "master")
        master.process.kill()
        wait_until(lambda: first_log.read_text().count("Connected to sentinel") == 2)
        (tmp_path / "finish").touch()
        wait_until(lambda: not list_delivery_times())  # the new connection acknowledges it

        process_group = start_task("second")
        assert first_log.read_text().count("[first] received") == 1
        send_sigterm()  # so that it takes no further message
        with run_probe_worker(1) as second_log:  # whose short timeout redelivers the task
            wait_until(lambda: "postponed: it is already running" in second_log.read_text())
            assert list_starts() == [process_group]
            os.killpg(process_group, signal.SIGKILL)
            wait_until(lambda: list_starts()[1:])

            send_sigterm()
            renewal_time = time.time() + 2  # twice the timeout
            wait_until(lambda: max(list_delivery_times(), default=0) > renewal_time)
            (tmp_path / "finish").touch()
            wait_until(TaskRun.objects.filter(pk="second", status="done").exists)
    assert len(list_starts()) == 2


def test_worker_of_up_requeues_its_task_when_stopped(transactional_db, tmp_path):
    purge_task_queues()
    with run_worker(include="tests.support.probe_tasks"):
        task = block_until_released.delay(str(tmp_path))
        wait_until((tmp_path / "starts").exists)
        worker_pid = int((tmp_path / "worker_pid").read_text())
        os.kill(worker_pid, signal.SIGTERM)
        wait_until(lambda: not Path(f"/proc/{worker_pid}").exists())
    with app.connection_for_read() as broker:
        assert broker.default_channel.basic_get("default", no_ack=True).headers["id"] == task.id
    assert TaskRun.objects.get().is_unfinished  # so the next worker will run it


def test_task_that_starts_during_a_database_outage_is_postponed(settings):
    create_group.push_request(id="task", args=["name"], called_directly=False)
    try:
        with (
            mock.patch.object(exclusive_task, "claim_task", side_effect=DatabaseUnavailableError),
            mock.patch.object(create_group, "apply_async") as apply_async,
            pytest.raises(Ignore),
        ):
            create_group("name")
    finally:
        create_group.pop_request()
    options = apply_async.call_args.kwargs
    assert (options["task_id"], options["countdown"]) == ("task", settings.REDELIVER_SECONDS)


def test_sending_to_a_broker_that_is_down_fails_instead_of_waiting(settings, tmp_path):
    settings.EMBEDDED_BROKER = None
    with (
        app.connection_for_write(f"redis+socket://{tmp_path}/absent.sock") as broker,
        pytest.raises(OperationalError),
    ):
        create_group.apply_async(["never"], connection=broker)


def test_long_tasks_are_routed_away_from_short_ones():
    app.loader.import_default_modules()
    task_names = [name for name in app.tasks if name.startswith(("recommender.", "evaluation."))]
    queues = {
        name.partition(".")[2]: app.amqp.router.route({}, name)["queue"].name for name in task_names
    }
    assert {name: queue for name, queue in queues.items() if queue != "default"} == {
        "retrain": "training",
        "rebuild_category_similarities": "training",
        "rebuild_clusters": "training",
        "compact": "training",
        "redact_versions": "training",
        "train_stage": "training",
        "compute_batch_shards": "evaluation",
        "divide_run": "evaluation",
        "play_shard": "evaluation",
    }
