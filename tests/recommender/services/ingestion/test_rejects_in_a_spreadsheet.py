"""A rejects file survives being opened, corrected and saved by Gnumeric."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

from recommender.admin.base import reverse_admin_url
from recommender.models import Event, Listing
from tests.support.rejects import parse_csv
from tests.support.tools import require_tool

# A spreadsheet would convert or run each of these, if it were not protected.
TITLE_BY_ID = {
    "007": "=1+1",
    "12345678901234567890": "May 5",
    "1E5": "+358 pöytä",
    "'8": "'80s radio",
    "1/2": "TRUE",
    "3-4": '\'tis a lamp, "new"',
}


def build_files():
    items = ["item_id;title;price;ends_at;quantity"]
    for item_id, title in TITLE_BY_ID.items():
        quoted_title = title.replace('"', '""')
        items.append(f'{item_id};"{quoted_title}";1.250,50;2090-03-04 12:00;lots')
    events = "user_id,timestamp,item_id,type,amount\n0042,2020-01-02 12:00,007,nod,19.99\n"
    return {"items.csv": "\n".join(items), "events.csv": events}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_rows_corrected_in_gnumeric_load_as_the_originals_would_have(
    suffix, upload_files, superuser_client, tmp_path
):
    upload = upload_files(build_files(), time_zone="Europe/Helsinki")
    content = b"".join(superuser_client.get(reverse_admin_url("upload_rejects", upload.pk)))
    (rejects_path := tmp_path / "rejects.csv").write_bytes(content)
    rows = parse_csv(content)
    assert len(rows) == len(TITLE_BY_ID) + 1
    edits = []
    for row_number, row in enumerate(rows, 2):
        column = chr(ord("A") + list(row).index(row["rejected_field"]))
        value = {"quantity": 2, "type": "bid"}[row["rejected_field"]]
        edits.append(f"--set={column}{row_number}={value}")
    corrected_path = tmp_path / f"corrected{suffix}"
    subprocess.run(
        [require_tool("ssconvert"), *edits, rejects_path, corrected_path],
        env=os.environ | {"LC_ALL": "C.UTF-8", "HOME": str(tmp_path)},
        check=True,
    )

    upload = upload_files({corrected_path.name: corrected_path.read_bytes()})
    assert (upload.status, upload.message, upload.rejected) == ("done", "", 0)
    assert dict(Listing.objects.values_list("item_id", "title")) == TITLE_BY_ID
    assert set(Listing.objects.values_list("price", "ends_at", "quantity")) == {
        (1250.5, datetime(2090, 3, 4, 10, tzinfo=UTC), 2)
    }
    assert list(Event.objects.values_list("user_id", "item_id", "timestamp", "amount")) == [
        ("0042", "007", datetime(2020, 1, 2, 10, tzinfo=UTC), 19.99)
    ]
