"""The upload form's options, and the counts and messages of the upload page."""

import json
import lzma
import time
from datetime import UTC, datetime

import pytest

from recommender.admin.base import reverse_admin_url
from recommender.admin.upload_form import replace_flags
from recommender.models import Event, Listing, Upload
from recommender.services.ingestion import uploads
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.privacy.users import erase_user


def test_value_mapping_reaches_the_importer(upload_files):
    files = {"events.csv": "user_id,timestamp,type,item_id\nann,2020-01-01,nod,a\n"}
    assert upload_files(files).status == "failed"
    assert upload_files(files, value_map="type:wink=bid\r\n\r\ntype:nod=view").status == "done"
    assert Event.objects.count() == 1


def test_an_invalid_value_mapping_is_an_error_of_its_field(superuser_client):
    errors = (
        superuser_client.post(reverse_admin_url("upload_add"), {"value_map": "kind:a=b"})
        .context["form"]
        .errors
    )
    assert errors["value_map"] == ["'kind:a=b': no table has a field 'kind'."]


def test_a_failure_names_the_field_of_the_form(upload_files, superuser_client):
    upload = upload_files({"items.csv": "item_id;title;price\na;Lamp;1,234\n"})
    page = superuser_client.get(reverse_admin_url("upload_change", upload.pk)).text
    assert "Set “Decimal mark” to “Point” or" in page
    assert "--decimal" not in page


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --map item_id=COLUMN.", "Set “Column mapping” to “item_id=COLUMN”."),
        ("Pass its --encoding, such as cp1252", "Set “Encoding”, such as cp1252"),
        (
            "If it is complete, pass --force (over HTTP, force).",
            "If it is complete, turn on “Force”.",
        ),
        ("--close-missing needs an items file.", "“Full snapshot” needs an items file."),
        ("--map: no file has a column '--map'.", "“Column mapping”: no file has a column '--map'."),
    ],
)
def test_flags_are_replaced_by_labels(message, expected):
    assert replace_flags(message) == expected


def test_a_compressed_file_with_an_upper_case_name_is_accepted(upload_files):
    upload_files({"ITEMS.CSV.XZ": lzma.compress(b"item_id,title\na,Lamp\n")})
    assert Listing.objects.get().title == "Lamp"


@pytest.mark.parametrize(
    ("files", "rejected_count"),
    [
        ({"items.csv": "item_id,price\na,1\nb,2\nc,3\n"}, 3),
        ({"categories.csv": "category_id,parent_id,name\na,a,Loop\n"}, 1),
        ({"events.csv": "user_id,timestamp,item_id\nerased,2020-01-01,a\n"}, 1),
    ],
)
def test_rows_rejected_when_merging_are_not_counted(
    upload_files, superuser_client, files, rejected_count
):
    erase_user("erased")
    upload = upload_files(files)
    assert (upload.status, upload.rejected) == ("failed", rejected_count)
    assert [count["valid"] for count in upload.counts.values()] == [0, 0, 0]
    page = superuser_client.get(reverse_admin_url("upload_change", upload.pk)).text
    assert ("Not kept" in page) == ("events.csv" in files)


def test_an_upload_without_rows_fails(upload_files):
    upload = upload_files({"items.csv": "item_id,title\n"})
    assert (upload.status, upload.message) == ("failed", "The files have no rows.")


def test_options_stored_by_the_released_version_still_run(upload_files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(uploads, "run_import", lambda _: None)
        upload = upload_files({"items.csv": "item_id,nimi\na,Lamp\n"})
    flags = dict.fromkeys(("dry_run", "close_missing", "force", "shift_to_now"), False)
    texts = dict.fromkeys(("taken_at", "date_order", "decimal", "point_zero", "time_zone"), "")
    options = flags | texts | {"encoding": "utf-8", "renames": {"title": "nimi"}}
    Upload.objects.update(options=options)
    uploads.run_import(upload.pk)
    assert Listing.objects.get().title == "Lamp"


def test_a_snapshot_dates_from_the_modification_time_that_the_browser_reports(upload_files):
    ingest_items([{"item_id": name, "title": "t"} for name in "ab"])
    files = {"items.csv": "item_id,title\na,t\n"}
    past = json.dumps({"items.csv": datetime(2020, 1, 1, tzinfo=UTC).timestamp() * 1000})
    upload_files(files, close_missing=True, modified_times=past)
    assert Listing.objects.live().count() == 2
    future = json.dumps({"items.csv": time.time() * 2000})
    assert (
        upload_files(files, close_missing=True, modified_times=future).options["modified_times"]
        == {}
    )
    assert Listing.objects.live().get().pk == "a"


def test_the_form_states_a_rating_scale(upload_files):
    upload_files({"items.csv": "item_id,title,seller_rating\na,Lamp,1.0\n"}, rating_scale="5")
    assert Listing.objects.get().seller_rating == 0.2
