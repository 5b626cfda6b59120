import time

import numpy as np
import pytest
from django.db import connection

from recommender.core.structures.hashing import hash_id
from recommender.models import Embedding, Listing
from recommender.services.live import live
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.registry.versions import prune_versions, roll_back
from recommender.services.training.embeddings import embed_listings, find_nearest_neighbors
from tests.support.database_locks import fail_on_lock_wait, run_stalled_dump
from tests.support.seeded_site import ingest_listing, ingest_listings, recommend_item_ids

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def query_embeddings(version):
    return Embedding.objects.filter(version=version.number)


def test_stored_vectors_equal_the_engines(seeded_site, train):
    ingest_listing("ended", closed_at=time.time())
    version = train("lsi", "lsiub")
    assert query_embeddings(version).count() == 2 * 300
    rows = list(query_embeddings(version).filter(space="lsiub"))
    with live() as replica:
        state = replica.engine.state
        index_rows = state.index.get_rows(np.array([row.key for row in rows]))
        expected = state.get_dense_space("lsiub").embed_rows(index_rows)
    np.testing.assert_allclose([list(row.vector) for row in rows], expected, atol=1e-3)


def test_a_new_listing_can_be_queried_at_once_and_is_found_after_embedding(seeded_site, train):
    train("lsiub")
    ingest_listing("new", Listing.objects.get(pk="3-0").title, category_id="odd")
    neighbors = find_nearest_neighbors("new", "lsiub", 10)
    assert [item_id.split("-")[0] for item_id, _ in neighbors] == ["3"] * 10
    assert neighbors == sorted(neighbors, key=lambda neighbor: -neighbor.cosine)
    assert neighbors[0].cosine > 0.99
    assert "new" not in dict(find_nearest_neighbors("3-0", "lsiub", 30))
    assert (embed_listings(), embed_listings()) == (1, 0)
    assert "new" in dict(find_nearest_neighbors("3-0", "lsiub", 30))
    assert find_nearest_neighbors("unknown", "lsiub") == find_nearest_neighbors("new", "w2v") == []


def test_ended_and_deleted_listings_are_removed_without_shortening_the_result(seeded_site, train):
    version = train("lsiub")
    ingest_listings({"item_id": f"3-{number}", "closed_at": time.time()} for number in range(2, 25))
    delete_listings(item_id="3-1")
    assert not query_embeddings(version).filter(key=hash_id("3-1")).exists()
    neighbors = dict(find_nearest_neighbors("3-0", "lsiub", 10))
    assert len(neighbors) == 10
    assert not any(item_id.startswith("3-") for item_id in neighbors)
    embed_listings()
    assert query_embeddings(version).count() == 300 - 24


def count_partitions():
    query = "SELECT count(*) FROM pg_inherits WHERE inhparent = %s::regclass"
    return connection.cursor().execute(query, [Embedding._meta.db_table]).fetchone()[0]


def test_partitions_are_dropped_after_a_dump_and_catch_up_after_a_rollback(
    seeded_site, train, options
):
    options(KEEP_VERSIONS=2)
    ingest_listing("fake")
    _, second = (train("lsi") for _ in range(2))
    with run_stalled_dump(), fail_on_lock_wait():
        third = train("lsi")
        assert delete_listings(item_id="fake") == 1
        assert not Embedding.objects.filter(key=hash_id("fake")).exists()
        assert recommend_item_ids("buyer0")[1]
        assert count_partitions() == 3
    prune_versions()
    assert count_partitions() == 2
    ingest_listing("new")
    embed_listings()
    assert (query_embeddings(second).count(), query_embeddings(third).count()) == (300, 301)
    roll_back()
    embed_listings()
    assert query_embeddings(second).count() == 301
