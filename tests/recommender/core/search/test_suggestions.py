import pytest

from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.search.suggestions import complete_from_titles, find_match_key
from recommender.core.structures.hashing import hash_id
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing


@pytest.fixture(scope="module")
def index():
    """More toys and more pianos than are sampled, and two listings that arrive after the build."""
    titles = ("toy drum", "grand piano", "grand piano")
    listings = [make_listing(str(number), titles[number % 3]) for number in range(1800)]
    state = ServingState.build(Model(), build_dataset(listings), NOW)
    new_listings = [make_listing("piano", "toy piano"), make_listing("zither", "toy zither")]
    state.upsert_listings(build_listings(new_listings))
    return state.index


@pytest.mark.parametrize(
    ("prefix", "expected_terms"),
    [("toy pi", ["toy", "piano"]), ("toy z", ["toy", "zither"]), ("z", ["zither"])],
)
def test_a_rare_completion_is_found_only_while_it_is_allowed(index, prefix, expected_terms):
    allowed = index.get_live_mask(NOW).copy()
    phrases = complete_from_titles(index, prefix, allowed, 5)
    assert [phrase.terms for phrase in phrases] == [expected_terms]
    allowed[index.get_row(expected_terms[-1])] = False
    assert complete_from_titles(index, prefix, allowed, 5) == []


@pytest.mark.parametrize("query", ["toy zither", "toy zithers"])
def test_a_logged_query_matches_only_an_allowed_listing(index, query):
    allowed = index.get_live_mask(NOW).copy()
    assert find_match_key(index, query, allowed) == hash_id("zither")
    allowed[index.get_row("zither")] = False
    assert find_match_key(index, query, allowed) is None


def test_the_end_of_a_title_is_not_adjacent_to_its_start():
    titles = ["lamp large red", "red cup", "red hat", "red toy"]
    listings = [make_listing(str(number), title) for number, title in enumerate(titles)]
    index = ServingState.build(Model(), build_dataset(listings), NOW).index
    phrases = complete_from_titles(index, "red la", index.get_live_mask(NOW), 5)
    assert sorted(phrase.terms for phrase in phrases) == [["red", "lamp"], ["red", "large"]]
