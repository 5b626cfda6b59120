"""Descriptions and embeddings, from ingestion to the engine's columns, export and deletion."""

import time

import numpy as np
import pytest
from django.core.management import call_command

from recommender.admin.base import reverse_admin_url
from recommender.core.data.embedding_sketch import compute_sketch
from recommender.core.structures.arrays import DAY
from recommender.files.errors import DataError
from recommender.files.folder import read_log
from recommender.models import Listing, ListingContent, Revision
from recommender.services.changefeed.changes import get_current_cursor, load_changes
from recommender.services.changefeed.stored_dataset import load_bounded_dataset, load_dataset
from recommender.services.ingestion.file_import import import_paths
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.privacy.takedowns import delete_listings

pytestmark = pytest.mark.django_db
VECTOR = [0.1, -2.5e-7, 3.0]
SKETCH = compute_sketch(np.array(VECTOR))
LAMP = {"item_id": "a", "title": "Lamp", "description": "<p>Brass</p>", "embedding": VECTOR}


def get_content(item_id="a"):
    content = Listing.objects.get(pk=item_id).load_content()
    return content.description, None if content.embedding is None else list(content.embedding)


def get_row_version():
    return ListingContent.objects.extra(select={"version": "ctid"}).values_list("version").get()


def test_price_revisions_share_one_copy():
    ingest_items([LAMP])
    version = get_row_version()
    for row in ({"item_id": "a", "price": 5}, LAMP | {"price": 6}):
        ingest_items([row])

    listings = load_dataset()[0].listings
    assert (list(listings.description), list(listings.embedding)) == (["Brass"] * 3, [SKETCH] * 3)
    assert get_row_version() == version
    assert not Revision.objects.filter(writes__contains="Brass").exists()
    assert set(Revision.objects.values_list("description", "sketch")) == {(None, None)}


@pytest.mark.parametrize("order", [1, -1])
def test_each_state_has_the_content_of_its_time(tmp_path, order):
    updates = [
        {"title": "Lamp"},
        {"description": "Oak"},
        {"price": 1},
        {"embedding": [1, 2, 3]},
        {"description": "Brass", "embedding": VECTOR},
        {"price": 2},
        {"description": None},
        {"price": 3, "embedding": None},
        {"description": "Oak"},
    ]
    for step, update in list(enumerate(updates))[::order]:
        ingest_items([update | {"item_id": "a", "updated_at": 10**9 + step}])
    call_command("export_data", tmp_path)

    descriptions = ["", "Oak", "Oak", "Oak", "Brass", "Brass", "", "", "Oak"]
    sketches = [*[b""] * 3, compute_sketch(np.array([1, 2, 3])), *[SKETCH] * 3, b"", b""]
    for listings in (load_dataset()[0].listings, read_log(tmp_path).listings):
        assert (list(listings.description), list(listings.embedding)) == (descriptions, sketches)
    assert Revision.objects.filter(description="Oak").count() == 1
    assert (tmp_path / "items.csv").read_text().count("Brass") == 1

    call_command("clear_embeddings")
    assert not any(load_dataset()[0].listings.embedding)


@pytest.mark.django_db(transaction=True)
def test_the_change_feed_delivers_changes_and_clearings():
    ingest_items([{"item_id": "a", "title": "Lamp"}])
    for fields, expected in [
        (LAMP, ("Brass", SKETCH)),
        ({"description": "", "embedding": None}, ("Brass", b"")),
        ({"description": None}, ("", b"")),
    ]:
        cursor = get_current_cursor()
        ingest_items([{"item_id": "a"} | fields])
        listings = load_changes(cursor).listings[:]
        assert (*listings.description, *listings.embedding) == expected
    assert not ListingContent.objects.exists()


def test_training_omits_the_content_of_listings_that_ended_long_ago():
    ages = {"live": -1, "recent": 1, "older": 10, "old": 50}
    ingest_items(
        [LAMP | {"item_id": name, "ends_at": time.time() - age * DAY} for name, age in ages.items()]
    )
    listings = load_bounded_dataset().dataset.listings
    assert set(listings.item_id[listings.description != ""]) == {"live", "recent"}
    assert set(listings.item_id[listings.embedding.astype(bool)]) == {"live", "recent", "older"}
    assert all(load_dataset()[0].listings.description)


@pytest.mark.parametrize("text", ["=1+1 &lt;b&gt;bold&lt;/b&gt; &amp;amp; a<b R&D", "NULL"])
def test_export_round_trip(tmp_path, text):
    ingest_items([LAMP | {"description": text}])
    ingest_items([{"item_id": "a", "price": 5}])
    expected = get_content()
    call_command("export_data", tmp_path)
    for model in (Listing, Revision, ListingContent):
        model.objects.all().delete()
    assert not import_paths([tmp_path]).rejects.count
    assert get_content() == expected
    assert expected[1] == pytest.approx(VECTOR)


def test_a_takedown_deletes_the_content_and_a_later_row_does_not_restore_it():
    ingest_items([LAMP])
    delete_listings(item_id="a")
    assert not ListingContent.objects.exists()
    ingest_items([{"item_id": "a", "title": "Lamp"}])
    assert get_content() == (None, None)


def test_the_dimension_is_fixed_until_the_embeddings_are_cleared(tmp_path):
    pending_row = {"item_id": "pending", "embedding": VECTOR, "updated_at": 10**9}
    ingest_items([LAMP, pending_row])
    (tmp_path / "items.csv").write_text('item_id,title,embedding\nb,Rug,"[1,2]"')
    (rejection,) = ingest_items([LAMP | {"embedding": [1, 2]}]).rejected
    assert rejection.message.startswith("has 2 dimensions, but the site's embeddings have 3;")
    assert import_paths([tmp_path]).rejects.count == 1

    call_command("clear_embeddings")

    assert get_content() == ("Brass", None)
    assert not import_paths([tmp_path]).rejects.count
    ingest_items([{"item_id": "pending", "title": "Desk"}])
    assert (get_content("b"), get_content("pending")) == ((None, [1, 2]), (None, None))


def test_a_pending_row_cannot_mix_dimensions():
    ingest_items([{"item_id": "pending", "embedding": [1, 2], "updated_at": 10**9}])
    ingest_items([LAMP])
    with pytest.raises(DataError, match="would mix embeddings of 2 and 3 dimensions"):
        ingest_items([{"item_id": "pending", "title": "Desk"}])
    assert not ingest_items([LAMP | {"item_id": "pending", "updated_at": 10**9 + 1}]).rejected


def test_the_admin_shows_the_description_as_text(superuser_client):
    ingest_items([LAMP | {"description": "&lt;i&gt;Brass"}])
    page = superuser_client.get(reverse_admin_url("listing_change", "a")).text
    assert "&lt;i&gt;Brass" in page
    assert "3 dimensions" in page
