import pytest

from recommender.files.dataset_reader import DatasetReader
from recommender.files.merging.listing_merge import ListingMerge, MergeContext
from recommender.files.merging.rows import convert_to_rows
from recommender.files.merging.staging import open_staging_database
from recommender.files.sources import ReadOptions
from tests.support.marketplace_files import write_random_marketplace


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 5])
def test_bulk_states_equal_merged_states(tmp_path, seed):
    reader = DatasetReader([write_random_marketplace(tmp_path, seed)], ReadOptions(), pytest.fail)
    with open_staging_database() as staging:
        reader.stage_items(staging)
        list(reader.iter_events(staging))
        (batch, *_) = staging.iter_listing_batches()
    bulk_states = convert_to_rows(batch.partition_listings()[0])
    remaining_states, all_updates = batch.partition_listings(batch.list_item_ids())
    merged = {
        updates.item_id: ListingMerge(updates, None, MergeContext()).compute_rows()
        for updates in all_updates
    }
    assert bulk_states
    assert not len(remaining_states)
    assert [[state] for state in bulk_states] == [merged[state["item_id"]] for state in bulk_states]
