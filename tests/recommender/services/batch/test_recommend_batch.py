"""`recommend_batch`: parity with HTTP, the selection of users, resumption and privacy."""

import csv
import time
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone
from kombu.exceptions import OperationalError

from recommender.admin.base import reverse_admin_url
from recommender.core.structures.arrays import DAY
from recommender.models import BatchJob, BatchList, Impression, Rule, Scrub
from recommender.services.batch import lifecycle, runner, shards
from recommender.services.batch.lifecycle import BatchOptions
from recommender.services.db.locks import _compute_keys
from recommender.services.hooks import cleaning_up
from recommender.services.privacy import scrub_steps
from recommender.services.privacy.scrubbing import finish_scrubs
from recommender.services.privacy.users import erase_user, merge_users
from recommender.tasks.batches import compute_batch_shards
from tests.support.batches import record_computed_ids

USER_IDS = ["ann", "fan0", "fan1", "fan2", "fan3"]


@pytest.fixture
def output_path(api, tmp_path, monkeypatch):
    """The site has five users, in three shards. The broker is down."""

    def refuse_task(*_):
        raise OperationalError("refused")

    monkeypatch.setattr(lifecycle, "_MAX_USERS_PER_SHARD", 2)
    monkeypatch.setattr(compute_batch_shards, "delay", refuse_task)
    return tmp_path / "lists.csv"


@pytest.fixture
def computed_ids(monkeypatch):
    return record_computed_ids(monkeypatch)


def run_command(path, *arguments):
    """Return the rows of each user in the output."""
    call_command("recommend_batch", path, *arguments, stdout=StringIO(), stderr=StringIO())
    rows_by_user = {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            rows_by_user.setdefault(row["user_id"], []).append(row)
    return rows_by_user


def interrupt_job(path, shard_count=2):
    remaining = iter(range(shard_count - 1))

    def count_shard(_):
        if next(remaining, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runner.run_batch(path, BatchOptions(), runner.BatchCallbacks(id, on_progress=count_shard))


def list_item_ids(rows):
    return [row["item_id"] for row in rows]


def test_lists_equal_those_over_http_and_are_not_logged(api, output_path):
    now = time.time()
    Rule.objects.create(action="block", target="seller", target_id="seller3")
    Rule.objects.create(action="pin", target="listing", target_id="drums-25")
    api.post_rows(
        "events",
        {"user_id": "ann", "item_id": "pianos-12", "type": "dismiss", "timestamp": now - 30},
        {"user_id": "phone", "query": "toy drum", "timestamp": now - 30},
        {"user_id": "fan1", "item_id": "lamps-21", "type": "bid", "timestamp": now - 30},
        *(
            {"user_id": "fan0", "item_id": "lamps-10", "type": "impression", "timestamp": at}
            for at in (now - days * DAY for days in range(1, 6))
        ),
    )
    api.request_json("POST", "users/merge", {"from_user_id": "phone", "to_user_id": "ann"})
    api.request_json("DELETE", "users", user_id="fan2")
    user_ids = [*USER_IDS[::-1], "phone", "seller1", "unknown"]
    users_path = output_path.with_name("users.txt")
    users_path.write_text("\n".join([*user_ids, "ann"]))
    listed_after = datetime.fromtimestamp(now - 20 * DAY + 5, UTC).isoformat()
    for arguments, parameters in (
        (["-n7"], {"n": 7}),
        (
            ["--exclude-seen", f"--listed-after={listed_after}"],
            {"exclude_seen": "true", "listed_after": listed_after},
        ),
    ):
        logged_count = Impression.objects.count()
        rows_by_user = run_command(output_path, "--users", users_path, *arguments)
        assert Impression.objects.count() == logged_count
        assert list(rows_by_user) == user_ids
        for user_id, rows in rows_by_user.items():
            items = api.get(user_id=user_id, **parameters)["items"]
            assert [
                (int(row["rank"]), row["item_id"], row["reason_kind"], row["reason_text"])
                for row in rows
            ] == [
                (rank, item["item_id"], item["reason"]["kind"], item["reason"]["text"])
                for rank, item in enumerate(items, 1)
            ]
            scores = [item["score"] for item in items]
            assert [float(row["score"]) for row in rows] == pytest.approx(scores, rel=0.05)
    assert not BatchList.objects.exists()
    assert sorted(path.name for path in output_path.parent.iterdir()) == ["lists.csv", "users.txt"]


def test_users_are_selected_by_activity_and_cells_are_not_formulas(api, output_path):
    now = time.time()
    api.post_rows("items", {"item_id": "@lot", "title": "toy piano", "listed_at": now - DAY})
    api.post_rows(
        "events",
        {"user_id": "=1+1", "item_id": "pianos-0", "timestamp": now - 3 * DAY},
        {"user_id": "passive", "item_id": "pianos-0", "type": "impression", "timestamp": now - 9},
    )
    rows_by_user = run_command(output_path, "-n100")
    assert list(rows_by_user) == [" =1+1", *USER_IDS]
    assert " @lot" in list_item_ids(rows_by_user["ann"])
    assert list(run_command(output_path, "--active-days=2")) == USER_IDS
    users_path = output_path.with_name("users.csv")
    users_path.write_text("user_id\nfan1\n=1+1\npassive\nann\n")
    selected = run_command(output_path, "--active-days=2", "--users", users_path)
    assert list(selected) == ["fan1", "ann"]


def test_interrupted_job_resumes_only_with_the_same_options(output_path, computed_ids):
    interrupt_job(output_path)
    assert lifecycle.is_interrupted(BatchJob.objects.get())
    assert not output_path.exists()
    assert list(run_command(output_path)) == computed_ids == USER_IDS

    interrupt_job(output_path)
    assert {len(rows) for rows in run_command(output_path, "-n3").values()} == {3}

    interrupt_job(output_path)
    BatchJob.objects.update(created_at=timezone.now() - timedelta(hours=7))
    cleaning_up.send(None)
    statuses = BatchJob.objects.order_by("pk").values_list("status", flat=True)
    assert list(statuses) == ["done", "cancelled", "done", "failed"]
    assert not BatchList.objects.exists()


def test_stored_lists_follow_erasures_merges_takedowns_and_sales(api, output_path):
    interrupt_job(output_path, shard_count=3)
    stored = dict(BatchList.objects.values_list("user_id", "csv_rows"))
    assert "toy piano" in stored["ann"]
    assert api.get("users/export", user_id="ann")["batch_lists"] == [stored["ann"]]
    sold_id = stored["fan1"].split(",")[2]
    api.request_json("DELETE", "users", user_id="fan0")
    assert not BatchList.objects.filter(user_id="fan0").exists()
    api.request_json("POST", "users/merge", {"from_user_id": "fan3", "to_user_id": "fan2"})
    for item_id in ("pianos-0", "pianos-1"):
        api.request_json("DELETE", "items", item_id=item_id)
    api.post_rows("items", {"item_id": sold_id, "closed_at": time.time() - 1})
    rows_by_user = run_command(output_path)
    assert BatchJob.objects.count() == 1
    assert list(rows_by_user) == ["ann", "fan1", "fan2", "fan3"]
    for user_id, rows in rows_by_user.items():
        assert list_item_ids(rows) == api.get_item_ids(user_id=user_id)
    assert "toy piano" not in output_path.read_text()


def test_takedown_clears_its_title_from_stored_lists(api, output_path, monkeypatch):
    monkeypatch.setattr(scrub_steps, "SCAN_BATCH_SIZE", 2)
    api.post_rows("items", {"item_id": "stolen", "title": "Stolen toy piano"})
    api.post_rows(
        "events", {"user_id": "fan3", "item_id": "stolen", "type": "watch", "event_id": "w"}
    )
    interrupt_job(output_path, shard_count=3)
    quoting_lists = BatchList.objects.filter(csv_rows__contains="Stolen")
    assert quoting_lists.filter(user_id="fan3").exists()
    api.request_json("DELETE", "items", item_id="stolen")
    finish_scrubs(Scrub.objects.all())
    assert not quoting_lists.exists()
    assert list(run_command(output_path)) == USER_IDS


def test_list_is_not_saved_if_its_user_is_merged_meanwhile(output_path, monkeypatch):
    recommend_to_users = shards.recommend_to_users

    def merge_after_ranking(user_ids, query):
        item_lists = recommend_to_users(user_ids, query)
        merge_users("fan0", "account")
        return item_lists

    monkeypatch.setattr(shards, "recommend_to_users", merge_after_ranking)
    interrupt_job(output_path, shard_count=1)
    assert BatchList.objects.exclude(csv_rows=None).get().user_id == "ann"


def test_user_who_is_erased_during_planning_is_left_out(output_path):
    def erase_unnoticed(job):
        """An erasure does not see the rows of a job that is not committed yet."""
        stored_list = job.lists.get(user_id="fan0")
        erase_user("fan0")
        stored_list.save(force_insert=True)

    runner.run_batch(output_path, BatchOptions(), runner.BatchCallbacks(id, erase_unnoticed))
    assert "fan0," not in output_path.read_text()
    assert "fan1," in output_path.read_text()


def test_held_locks_stop_a_second_command_but_not_the_first(output_path, computed_ids):
    interrupt_job(output_path, shard_count=1)
    other_process = connection.copy()
    with other_process.cursor() as cursor:
        command_keys = _compute_keys(lifecycle.get_command_lock(str(output_path)))
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", command_keys)
        with pytest.raises(CommandError, match="Another recommend_batch command"):
            run_command(output_path)
        # A worker joins while the command runs, and skips the shard that another holds.
        job_id = BatchJob.objects.get().pk
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", _compute_keys(f"batch {job_id} shard 2"))
        compute_batch_shards(job_id)
        assert computed_ids == ["ann", "fan0", "fan3"]
        cursor.execute("SELECT pg_advisory_unlock(%s, %s)", command_keys)
        assert list(run_command(output_path)) == USER_IDS
    other_process.close()
    assert sorted(computed_ids) == USER_IDS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.csv", "-n0"], "-n must be from 1 to 1000, got 0"),
        (["out.csv", "--processes=0"], "--processes must be from 1 to 64, got 0"),
        (["out.csv", "--active-days=0"], "--active-days must be from 1"),
        (["out.csv", "--listed-after=yesterday"], "'yesterday' is not a time"),
        (["out.csv", "--users=absent.csv"], "absent.csv is not a file"),
        (["out.csv", "--users=out.csv"], "must differ from --users"),
        (["."], "cannot write a file"),
    ],
)
def test_invalid_arguments_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CommandError, match=message):
        call_command("recommend_batch", *arguments)


def test_console_shows_progress_and_cancels_a_running_job(output_path, make_staff_client):
    jobs_url = reverse_admin_url("batchjob_changelist")
    viewer = make_staff_client("view_batchjob")
    operator = make_staff_client("view_batchjob", "change_batchjob")
    interrupt_job(output_path, shard_count=1)
    page = viewer.get(jobs_url).text
    assert ">interrupted<" in page
    assert "2 of 5 users" in page

    def cancel_job(job):
        assert ">running<" in viewer.get(jobs_url).text
        cancel_url = reverse_admin_url("batchjob_cancel", job.pk)
        assert viewer.post(cancel_url).status_code == 403
        assert ">cancelled<" in operator.post(cancel_url, follow=True).text

    with pytest.raises(lifecycle.BatchError, match="was cancelled"):
        runner.run_batch(output_path, BatchOptions(), runner.BatchCallbacks(id, id, cancel_job))
    assert not BatchList.objects.exists()
    assert not list(output_path.parent.iterdir())
