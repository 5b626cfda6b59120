import pytest

from recommender.core.index import descriptions
from recommender.core.index.descriptions import MAX_DESCRIPTION_TERMS, extract_description_terms
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing


@pytest.mark.parametrize("max_recent_postings", [0, 1, 100])
def test_built_appended_and_edited_descriptions_are_found(monkeypatch, max_recent_postings):
    monkeypatch.setattr(descriptions, "_MAX_RECENT_POSTINGS", max_recent_postings)
    listings = [
        make_listing("ended", "piano", description="walnut", ends_at=NOW - 1),
        make_listing("built", "piano", description="walnut stool"),
        make_listing("edited", "piano", description="walnut"),
    ]
    state = ServingState.build(Model(), build_dataset(listings), NOW)
    changes = [
        make_listing("edited", "piano", description="oak"),
        make_listing("appended", "piano", description="oak stool"),
    ]
    for change in [*changes, make_listing("last", "piano", description="stool")]:
        state.upsert_listings(build_listings([change]))

    def search_item_ids(query):
        rows = search_listings(state, SearchRequest(query, NOW)).ranking.rows
        return sorted(state.index.item_ids.get_strings(rows))

    assert search_item_ids("walnut") == ["built"]
    assert search_item_ids("stool") == ["appended", "built", "last"]
    assert search_item_ids("oak") == ["appended", "edited"]


def test_a_description_has_a_bounded_number_of_terms():
    description = " ".join(f"word{number}" for number in range(200))
    assert len(extract_description_terms(description, "piano")) == MAX_DESCRIPTION_TERMS
