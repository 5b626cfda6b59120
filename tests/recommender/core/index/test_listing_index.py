import numpy as np

from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.top_k import TopKCache
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing
from tests.support.serving_states import build_state, get_masked_item_ids


def test_live_mask_and_newest_rows_track_random_upserts(monkeypatch):
    monkeypatch.setattr(TopKCache, "SIZE", 8)
    rng = np.random.default_rng(0)
    state = build_state()
    index = state.index
    now = NOW
    listing_by_id = {}
    for _ in range(400):
        now += rng.choice([0, 1, 100, 2000])
        listing = make_listing(
            f"i{rng.integers(60)}",
            f"title{rng.integers(2)}",
            listed_at=now + rng.uniform(-9000, 500),
            ends_at=now + rng.uniform(-500, 40000),
        )
        listing_by_id[listing["item_id"]] = listing
        state.upsert_listings(build_listings([listing]))
        live = [row for row in listing_by_id.values() if row["listed_at"] < now < row["ends_at"]]
        expected_ids = [row["item_id"] for row in sorted(live, key=lambda row: -row["listed_at"])]
        live_mask = index.get_live_mask(now)
        assert get_masked_item_ids(index, live_mask) == sorted(expected_ids)
        newest_rows = index.select_newest_rows(now, live_mask, 3)
        assert index.item_ids.get_strings(newest_rows) == expected_ids[:3]


def test_an_ended_listing_is_searchable_after_it_is_extended():
    state = build_state([make_listing("a", "lamp", ends_at=NOW - 1)])
    state.upsert_listings(build_listings([make_listing("a", "lamp", ends_at=NOW + DAY)]))
    index = state.index
    rows = index.title_terms.postings.get_rows(index.title_terms.get_codes(["lamp"]))
    assert index.item_ids.get_strings(rows[index.get_live_mask(NOW)[rows]]) == ["a"]


def test_a_revision_writes_only_the_changed_columns():
    dataset = build_dataset([make_listing("a", "lamp", price=5.0)])
    state = ServingState.build(Model(), dataset, NOW)
    for name, column in vars(state.index.mutable).items():
        column.flags.writeable = name == "price"
    state.upsert_listings(build_listings([make_listing("a", "lamp", price=7.0)]))
    assert state.index.mutable.price.tolist() == [7.0]


def test_category_ranking_terminates_on_a_cycle():
    taxonomy = build_state(categories=[("a", "b", "A"), ("b", "a", "B")]).index.taxonomy
    ranked = taxonomy.rank_categories(taxonomy.get_subtree_codes([hash_id("a")]))
    assert set(ranked.tolist()) == {0, 1, 2}
