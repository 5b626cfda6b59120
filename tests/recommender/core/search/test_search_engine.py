from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.core.data.dataset import Category
from recommender.core.index.filters import ItemFilter
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.search.engine import RESCORED_COUNT, search_listings
from recommender.core.search.request import SearchRequest, SortOrder
from recommender.core.vectors.text_encoder import WORD_START, TextEncoder
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    make_event,
    make_listing,
)


def build_state(listings, categories=(), text_encoder=None):
    dataset = build_dataset(listings)
    dataset = replace(dataset, categories=categories)
    return ServingState.build(Model(text_encoder=text_encoder), dataset, NOW)


def run_search(state, query, **fields):
    result = search_listings(state, SearchRequest(query, NOW, **fields))
    return state.index.item_ids.get_strings(result.ranking.rows), result


@pytest.mark.parametrize("is_appended", [False, True])
def test_every_field_matches_and_the_title_weighs_most(is_appended):
    categories = [Category("walnut", None, "Walnuts"), Category("leaf", "walnut", "Other")]
    listings = [
        make_listing("title", "walnut stool"),
        make_listing("ancestor", "plain stool", category="leaf"),
        make_listing("attribute", "plain stool", attributes={"wood": "Black Walnut"}),
        make_listing("description", "plain stool", description="Made of walnut."),
        make_listing("location", "plain stool", location="Walnut"),
    ]
    state = build_state([] if is_appended else listings, categories)
    state.upsert_listings(build_listings(listings))
    item_ids, result = run_search(state, "walnut")
    assert item_ids == ["title", "ancestor", "attribute", "description"]
    assert result.total == 4
    state.index.taxonomy.replace_tree([Category("leaf", None, "Other")])
    assert "ancestor" not in run_search(state, "walnut")[0]


def test_a_word_of_a_description_is_not_corrected_to_a_word_of_a_title():
    listings = [make_listing("a", "zorblax"), make_listing("b", "drill", description="zorblat")]
    item_ids, result = run_search(build_state(listings), "zorblat")
    assert (item_ids, result.corrected_query) == (["b"], None)


def test_partial_matches_follow_a_few_matches():
    state = build_state(
        [
            make_listing("dear", "wooden piano", price=90),
            make_listing("cheap", "wooden toy piano", price=20),
            make_listing("partial", "wooden drum", price=1),
            make_listing("unrelated", "brass lamp", price=1),
        ]
    )
    item_ids, result = run_search(state, "woden paino")
    assert item_ids == ["dear", "cheap", "partial"]
    assert result.total == 3
    assert result.corrected_query == "wooden piano"
    assert result.ranking.reasons[2].format_text() == "Matches “wooden”"
    assert run_search(state, "xqzvk dx11")[0] == []


@pytest.mark.parametrize("sort", SortOrder)
@pytest.mark.parametrize(
    ("query", "total_by_relevance", "total_by_value"),
    [("oak stool", 10, 1), ("oak zither", 10, 10), ("old oak desk", 30, 30)],
)
def test_total_and_facets_count_the_results(query, sort, total_by_relevance, total_by_value):
    expected_total = total_by_relevance if sort == SortOrder.RELEVANCE else total_by_value
    titles = ["oak stool", *["oak desk"] * 30, *["pine stool"] * 30]
    state = build_state(
        [make_listing(str(n), title, price=-n, location="Oulu") for n, title in enumerate(titles)]
    )
    item_ids, result = run_search(state, query, n=100, sort=sort, facet_names=("location",))
    assert set(item_ids) <= set(run_search(state, query, n=100)[0])
    assert len(item_ids) == result.total == result.facets["location"][0][1] == expected_total
    if sort == SortOrder.PRICE:
        assert item_ids == sorted(item_ids, key=int, reverse=True)


def test_a_joined_word_outranks_its_scattered_parts():
    titles = {"joined": "Sony PlayStation console grey", "parts": "Play kitchen with station"}
    state = build_state([make_listing(*pair) for pair in titles.items()])
    assert run_search(state, "play station")[0] == ["joined", "parts"]


def test_a_description_alone_is_no_match_for_a_word_that_many_titles_have():
    sofas = [make_listing(f"sofa{n}", "grey sofa", price=100 + n) for n in range(10)]
    cushion = make_listing("cushion", "red cushion", description="For your sofa", price=1)
    state = build_state([*sofas, cushion])
    item_ids, result = run_search(state, "sofa", sort=SortOrder.PRICE)
    assert (item_ids[0], result.total) == ("sofa0", 10)
    state.upsert_listings(build_listings([cushion | {"title": "grey cushion"}]))
    assert run_search(state, "grey sofa", sort=SortOrder.PRICE)[0][0] == "sofa0"
    assert run_search(state, "cushion sofa")[0][0] == "cushion"


def test_an_accessory_ranks_below_the_product():
    listings = [make_listing("case", "case for pixel"), make_listing("phone", "blue google pixel")]
    assert run_search(build_state(listings), "pixel")[0] == ["phone", "case"]


def test_a_word_that_no_title_has_matches_words_of_similar_meaning():
    vectors = np.array([[1, 0.3, 0], [1, 0, 0], [0, 0, 1]])
    tokens = [WORD_START + word for word in ("couch", "sofa", "lamp")]
    encoder = TextEncoder.from_tokens("test", tokens, np.zeros(3), vectors)
    listings = [make_listing("sofa", "grey sofa"), make_listing("lamp", "grey touch lamp")]
    state = build_state(listings, text_encoder=encoder)
    item_ids, result = run_search(state, "couch")
    assert (item_ids, result.total) == (["sofa"], 1)
    state.upsert_listings(build_listings([make_listing("couch", "grey couch")]))
    item_ids, result = run_search(state, "couch")
    assert (item_ids, result.total) == (["couch", "sofa"], 2)
    state.upsert_listings(build_listings([make_listing(str(n), "grey couch") for n in range(15)]))
    item_ids, result = run_search(state, "couch")
    assert (item_ids[-1], result.total) == ("sofa", 17)


def test_duplicates_take_one_position_which_the_sort_order_selects():
    copies = [
        make_listing(f"copy{n}", "red guitar", seller="sam", price=5, ends_at=NOW + 1 + n)
        for n in range(1500)
    ]
    state = build_state([*copies, make_listing("other", "old red guitar", ends_at=NOW + 9)])
    item_ids, result = run_search(state, "guitar", sort=SortOrder.ENDING)
    assert (item_ids, result.total) == (["copy0", "other"], 2)
    assert len(run_search(state, "guitar amplifier")[0]) == 2


def test_history_reorders_equal_matches_but_never_lifts_a_worse_one():
    titles = {"fender": "fender guitar", "gibson": "gibson guitar", "strap": "fender strap"}
    titles |= {"case": "gibson case", "stand": "fender stand for guitar"}
    state = build_state([make_listing(*pair) for pair in titles.items()])
    for viewed, expected in (("strap", "fender"), ("case", "gibson")):
        history = build_events([make_event("ann", NOW - 1, viewed)])
        item_ids, _ = run_search(state, "guitar", history=history)
        assert (item_ids[0], item_ids[-1]) == (expected, "stand")


WORDS = ["amber", "birch", "cedar", "daisy", "ebony"]


@pytest.fixture(scope="module")
def random_catalog():
    """More rows than one block of the scan, in the base and in the tail."""
    rng = np.random.default_rng(0)
    probabilities = np.array([0.6, 0.3, 0.1, 0.02, 0.003])

    def draw_text():
        return " ".join(np.array(WORDS)[rng.random(len(WORDS)) < probabilities])

    listings = [
        make_listing(
            str(n),
            f"{draw_text()} lot",
            description=draw_text(),
            price=rng.choice([np.nan, *range(50)]),
            listed_at=NOW - 1 - rng.integers(100),
            ends_at=NOW + rng.integers(-5, 100),
            format="english",
            attributes={"size": str(n % 3)},
        )
        for n in range(9000)
    ]
    state = build_state(listings[:8500])
    state.upsert_listings(build_listings(listings[8500:]))
    return state, {row["item_id"]: row for row in listings if row["ends_at"] > NOW}


@pytest.mark.parametrize("query", ["amber", "ebony amber", "birch daisy", "cedar birch amber"])
@pytest.mark.parametrize(
    ("sort", "column", "sign"),
    [
        ("price", "price", 1),
        ("-price", "price", -1),
        ("newest", "listed_at", -1),
        ("ending", "ends_at", 1),
    ],
)
def test_total_order_and_facets_equal_a_full_scan(random_catalog, query, sort, column, sign):
    state, listings = random_catalog
    expected = [
        row
        for row in listings.values()
        if set(query.split()) <= {*row["title"].split(), *row["description"].split()}
        and query.split()[-1] in row["title"]
        and row["attributes"]["size"] != "2"
    ]
    item_ids, result = run_search(
        state,
        query,
        n=150,
        sort=SortOrder(sort),
        facet_names=("size", "format", "unknown"),
        filter=ItemFilter(exclude_attributes=(("size", "2"),)),
    )
    assert result.total == len(expected)
    np.testing.assert_array_equal(
        [sign * listings[item_id][column] for item_id in item_ids],
        np.sort([sign * row[column] for row in expected])[:150],
    )
    sizes = [row["attributes"]["size"] for row in expected]
    assert {name: {each[:2] for each in counts} for name, counts in result.facets.items()} == {
        "size": {(size, sizes.count(size)) for size in set(sizes)},
        "format": {("english", len(expected))},
        "unknown": set(),
    }


@pytest.mark.parametrize("query", ["birch", "ebony daisy"])
@pytest.mark.parametrize("sort", SortOrder)
def test_pages_concatenate_to_one_long_list(random_catalog, query, sort):
    state, _ = random_catalog
    history = build_events([make_event("ann", NOW - 1, "7")])
    _, whole = run_search(state, query, n=RESCORED_COUNT + 80, sort=sort, history=history)
    rows = np.zeros(0, np.int64)
    for _ in range(3):
        skipped_keys = state.index.content.key[rows]
        _, page = run_search(
            state, query, n=60, sort=sort, history=history, skipped_keys=skipped_keys
        )
        rows = np.append(rows, page.ranking.rows)
        assert page.total == whole.total
    assert rows.tolist() == whole.ranking.rows.tolist()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=8), max_size=70).map(" ".join))
def test_any_query_gives_distinct_live_listings_by_descending_score(random_catalog, query):
    state, listings = random_catalog
    item_ids, result = run_search(state, query)
    assert len(listings.keys() & item_ids) == len(item_ids) == min(result.total, 20)
    assert (np.diff(result.ranking.scores) <= 0).all()
