import csv
import io
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.files.storage import storages
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from kombu.exceptions import OperationalError

from recommender.admin.base import reverse_admin_url
from recommender.models import Event, Listing, RejectedRow, Upload
from recommender.services.hooks import cleaning_up
from recommender.services.ingestion import uploads
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user
from recommender.tasks.console import import_upload

ITEMS = 'item_id,title,price\n1,Lamp,5\n2,"=HYPERLINK(""x"")",lots\n3,<b>Pöytä</b>,@SUM(1)\n'
EVENTS = "user_id,timestamp,item_id\nann,2020-01-01,1\nbo,never,1\nbo,2020-01-01,a\0b\n"


@pytest.fixture
def post_upload(superuser_client, settings, monkeypatch):
    """Return a function that posts the form. Storage is in memory, and no task is run."""
    in_memory = {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    settings.STORAGES = settings.STORAGES | {"artifacts": in_memory}
    monkeypatch.setattr(import_upload, "apply_async", lambda *_, **__: SimpleNamespace(id="1"))

    def post_form(files, **options):
        tables = [SimpleUploadedFile(name, text.encode()) for name, text in files.items()]
        return superuser_client.post(
            reverse_admin_url("upload_add"), {"tables": tables, **options}, follow=True
        )

    return post_form


def run_import(response):
    uploads.run_import(response.context["upload"].pk)
    assert storages["artifacts"].listdir("") == ([], [])
    return Upload.objects.get(pk=response.context["upload"].pk)


def test_valid_rows_are_stored_and_rejected_rows_download_escaped(post_upload, superuser_client):
    response = post_upload({"items.csv": ITEMS, "events.csv": EVENTS})
    assert "Waiting for a worker" in response.text
    upload = run_import(response)
    uploads.run_import(upload.pk)  # delivered twice
    assert (upload.status, upload.rejected, RejectedRow.objects.count()) == ("done", 4, 4)
    assert (Listing.objects.count(), Event.objects.count()) == (1, 1)
    assert upload.counts["listings"] == {"valid": 1, "changed": 1}
    assert "<b>P" not in superuser_client.get(reverse_admin_url("upload_change", upload.pk)).text

    rejects_csv = b"".join(
        superuser_client.get(reverse_admin_url("upload_rejects", upload.pk))
    ).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(rejects_csv)))
    assert [
        (row["rejected_file"], row["rejected_line"], row["rejected_field"]) for row in rows[:2]
    ] == [
        ("items.csv", "3", "price"),
        ("items.csv", "4", "price"),
    ]
    assert [row["title"] for row in rows[:2]] == ['\'=HYPERLINK("x")', "<b>Pöytä</b>"]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "@"))]

    erase_user("bo")
    assert RejectedRow.objects.count() == 2
    Upload.objects.update(created_at=timezone.now() - timedelta(31))
    cleaning_up.send(None)
    assert not Upload.objects.exists()


def test_corrected_rejects_file_can_be_uploaded(post_upload, superuser_client):
    upload = run_import(post_upload({"items.csv": ITEMS}))
    assert "Pöytä" in superuser_client.get(reverse_admin_url("upload_change", upload.pk)).text
    rejects_csv = b"".join(
        superuser_client.get(reverse_admin_url("upload_rejects", upload.pk))
    ).decode()
    corrected_csv = rejects_csv.replace('"lots"', "7").replace("'@SUM(1)\"", '8"')
    assert run_import(post_upload({"upload-1-rejects.csv": corrected_csv})).rejected == 0
    assert Listing.objects.get(pk="2").title == '=HYPERLINK("x")'


def test_the_options_reach_the_importer(post_upload):
    files = {"items.csv": "sku;title;price\n1;Lamp;1,234\n"}
    upload = run_import(post_upload(files))
    assert upload.status == "failed"
    assert upload.message.startswith("items.csv")
    assert (
        run_import(post_upload(files, renames="item_id=sku", decimal=",", dry_run="on")).status
        == "done"
    )
    assert not Listing.objects.exists()
    run_import(post_upload(files, renames="item_id=sku", decimal=","))
    assert Listing.objects.get().price == 1.234


def test_form_rejects_invalid_options_and_oversized_files(post_upload, settings):
    invalid_options = {"encoding": "klingon", "time_zone": "../etc", "renames": "title"}
    assert set(post_upload({}, **invalid_options).context["form"].errors) == {
        "tables",
        *invalid_options,
    }
    settings.AUCTION_RECS = {"UPLOAD_MAX_MEGABYTES": 1}
    assert "over 1 MB" in post_upload({"items.csv": "x" * (2**20 + 1)}).text
    assert not Upload.objects.exists()


def test_interrupted_import_is_retried_up_to_a_limit(post_upload):
    for attempts, status in ((1, "done"), (3, "failed")):
        response = post_upload({"items.csv": ITEMS})
        Upload.objects.filter(status="queued").update(status="running", attempts=attempts)
        assert run_import(response).status == status


def test_upload_fails_when_the_broker_is_down(post_upload, monkeypatch):
    def raise_broker_error(*_, **__):
        raise OperationalError

    monkeypatch.setattr(import_upload, "apply_async", raise_broker_error)
    upload = run_import(post_upload({"items.csv": ITEMS}))
    assert upload.status == "failed"
    assert "broker could not be reached" in upload.message


def test_rejected_rows_keep_nothing_taken_down_or_erased(post_upload):
    erase_user("bo")
    run_import(
        post_upload({"items.csv": ITEMS, "events.csv": EVENTS + "bo,1,too,many\ncy,never,2\n"})
    )
    delete_listings(item_id="2")
    stored_rows = RejectedRow.objects.order_by("file").values_list("file", "line")
    assert list(stored_rows) == [("events.csv", 6), ("items.csv", 4)]


def test_snapshot_does_not_close_listings_posted_after_it(post_upload):
    snapshot = {"items.csv": "item_id,title\na,t\n"}
    ingest_items([{"item_id": "a", "title": "t"}])
    queued_response = post_upload(snapshot, close_missing=True)
    ingest_items([{"item_id": "b", "title": "t"}])
    assert run_import(queued_response).status == "done"
    assert (
        run_import(post_upload(snapshot, close_missing=True, taken_at="2020-01-01")).status
        == "done"
    )
    assert Listing.objects.live().count() == 2
    assert "Write it like" in post_upload(snapshot, close_missing=True, taken_at="noon").text
    run_import(post_upload(snapshot, close_missing=True))
    assert Listing.objects.live().get().pk == "a"
