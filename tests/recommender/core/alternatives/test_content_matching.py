"""Alternatives by meaning, by fields other than the title, and the reasons for them."""

import pytest

from tests.support.datasets import build_listings, make_listing
from tests.support.text_model import build_text_encoder
from tests.support.toy_catalog import build_finder, get_alternative_ids, request_alternatives


def make_uncategorized(item_id, title, **fields):
    return make_listing(item_id, title, category=None, **fields)


def get_first_reason(seed_title, title):
    finder = build_finder([make_listing("other", title, category="toys")])
    seed = make_listing("seed", seed_title, category="toys")
    return request_alternatives(finder, seed=seed).ranking.reasons[0].format_text()


@pytest.mark.parametrize("trained", [True, False])
def test_synonym_outranks_a_shared_color(trained):
    lamps = [make_uncategorized(f"lamp{number}", "Grey touch lamp") for number in range(5)]
    listings = [*lamps, make_uncategorized("sofa", "Grey three seater sofa")]
    seed = make_uncategorized("seed", "Grey couch")
    by_words = build_finder(listings, trained=trained)
    by_meaning = build_finder(listings, trained=trained, text_encoder=build_text_encoder())
    assert get_alternative_ids(by_words, seed=seed)[0].startswith("lamp")
    assert get_alternative_ids(by_meaning, seed=seed)[0] == "sofa"


def test_new_listing_without_a_shared_word_is_retrieved_by_meaning():
    finder = build_finder([make_uncategorized("lamp", "Lamp")], text_encoder=build_text_encoder())
    finder.state.upsert_listings(build_listings([make_uncategorized("sofa", "Sofa")]))
    request = {"seed": make_uncategorized("seed", "Couch"), "fill": False}
    assert get_alternative_ids(finder, **request) == ["sofa"]
    reason = request_alternatives(finder, **request).ranking.reasons[0]
    assert reason.format_text() == "A similar kind of item"


@pytest.mark.parametrize("query", ["", "wooden toy piano"])
@pytest.mark.parametrize(
    "fields",
    [{"description": "A wooden frame"}, {"attributes": {"Frame": "wooden"}}, {"category": "toys"}],
    ids=["description", "attribute", "category name"],
)
def test_other_field_counts_but_less_than_the_title(fields, query):
    listings = [
        make_uncategorized("title", "Wooden toy piano stool"),
        make_uncategorized("neither", "Piano stool"),
        make_listing("field", "Piano stool", **{"category": None} | fields),
    ]
    seed = make_uncategorized("seed", "Wooden toy piano")
    ranking = request_alternatives(finder := build_finder(listings), seed=seed, query=query).ranking
    assert finder.state.index.item_ids.get_strings(ranking.rows) == ["title", "field", "neither"]
    assert ranking.scores[1] > ranking.scores[2]


@pytest.mark.parametrize(
    ("query", "expected_title", "other_title"),
    [
        ("lounge chair", "Pine cushion lounge chair", "Pine lounge chair cushion"),
        ("lounge chair", "Lounge chair with oak cushion", "Cushion with oak lounge chair"),
        ("chair with wheels", "Oak chair with wheels", "Oak wheels with chair"),
    ],
)
def test_title_that_names_the_searched_item_ranks_first(query, expected_title, other_title):
    listings = [
        make_uncategorized("expected", expected_title),
        make_uncategorized("other", other_title),
    ]
    seed = make_uncategorized("seed", "Teak lounge chair with wheels")
    ranking = request_alternatives(finder := build_finder(listings), seed=seed, query=query).ranking
    assert finder.state.index.item_ids.get_strings(ranking.rows) == ["expected", "other"]
    assert ranking.scores[0] > ranking.scores[1]


def test_listing_for_another_audience_is_demoted():
    listings = [
        make_listing("boys", "Boys snow boots size 9"),
        make_listing("ladies", "Ladies snow boots size 8"),
    ]
    seed = make_listing("seed", "Womens snow boots size 9")
    assert get_alternative_ids(build_finder(listings), seed=seed) == ["ladies", "boys"]


@pytest.mark.parametrize(
    ("seed_title", "title", "expected_reason"),
    [
        ("Dept 56 Ivy church", "Retired Dept 56 cross church", "In common: dept 56, church"),
        (
            "NWT Hilfiger muscle T-shirt M",
            "Hilfiger T-shirt M NWT",
            "In common: hilfiger, t shirt m",
        ),
        ("Secret Six 12 F new", "New Man-Thing F 12", "From the same category"),
    ],
)
def test_reason_names_only_informative_words(seed_title, title, expected_reason):
    assert get_first_reason(seed_title, title) == expected_reason


@pytest.mark.parametrize("size", ['36-1/8"', "36.5 in."])
def test_a_whole_number_of_the_search_stands_for_the_seeds_size(size):
    listings = [
        make_uncategorized("other size", 'Chrome pivot shower door 24"'),
        make_uncategorized("same size", 'Framed shower door 36"'),
    ]
    seed = make_uncategorized("seed", f"Chrome pivot shower door {size}")
    item_ids = get_alternative_ids(build_finder(listings), seed=seed, query="36 shower door")
    assert item_ids == ["same size", "other size"]
