import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.index.filters import ItemFilter
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from recommender.core.text.tokenizer import tokenize_text
from tests.support.datasets import NOW, build_events, build_listings, make_event, make_listing
from tests.support.toy_catalog import (
    CATALOG,
    SEED,
    TOOLS,
    TOYS,
    build_finder,
    get_alternative_ids,
    get_item_ids,
    get_product_types,
    request_alternatives,
)


@pytest.fixture(scope="module", params=[True, False], ids=["trained", "untrained"])
def finder(request):
    return build_finder(trained=request.param)


def build_search_history(*queries_and_ages):
    return build_events(
        [make_event("bo", NOW - age, query=query) for query, age in queries_and_ages]
    )


def test_nuq_follows_the_query_and_sir_ignores_it(finder):
    assert get_product_types(get_alternative_ids(finder, query="baby piano")) == {"piano"}
    assert get_product_types(get_alternative_ids(finder, query="animal farm")) == {"farm"}
    assert get_product_types(get_alternative_ids(finder, "sir", query="baby piano")) == {"music"}


def test_result_reports_kept_terms_and_coverage(finder):
    result = request_alternatives(finder, query="cheap Baby Pianos", n=8)
    assert result.kept_terms == ["baby", "piano"]
    assert result.coverage[:6] == pytest.approx(1)
    assert (result.coverage[6:] < 1).all()
    assert result.ranking.reasons[0].format_text() == "Matches “baby piano” from your search"
    assert ((result.similarity > 0) & (result.similarity < 1)).all()


@pytest.mark.parametrize("query", ["baby paino", "BÄBY pianos", "piano, baby"])
def test_misspelled_and_inflected_queries_give_the_same_list(finder, query):
    assert get_alternative_ids(finder, query=query) == get_alternative_ids(
        finder, query="baby piano"
    )


@pytest.mark.parametrize("query", ["cordless drill", "new cordless masonry drill", "?!", "zzz"])
def test_unrelated_query_gives_the_sir_ranking(finder, query):
    sir_ranking = request_alternatives(finder, "sir", n=20).ranking
    nuq_ranking = request_alternatives(finder, query=query, n=20).ranking
    assert get_item_ids(finder, nuq_ranking) == get_item_ids(finder, sir_ranking)
    assert (nuq_ranking.scores.tolist(), nuq_ranking.reasons) == (
        sir_ranking.scores.tolist(),
        sir_ranking.reasons,
    )


def test_recent_searches_apply_without_a_query_and_the_newest_dominates(finder):
    piano_history = build_search_history(
        ("animal farm", 60), ("baby piano", 50), ("cordless drill", 5)
    )
    farm_history = build_search_history(("baby piano", 60), ("animal farm", 50))
    assert get_product_types(get_alternative_ids(finder, history=piano_history)) == {"piano"}
    assert get_product_types(get_alternative_ids(finder, history=farm_history)) == {"farm"}
    assert get_product_types(
        get_alternative_ids(finder, history=farm_history, query="baby piano")
    ) == {"piano"}


def test_search_weight_decays_with_age(finder):
    def get_search_weights(age):
        return request_alternatives(
            finder, history=build_search_history(("piano", age)), trace=True
        ).trace.searches

    assert get_search_weights(6 * HOUR) == [("piano", pytest.approx(0.5))]
    assert get_search_weights(3 * DAY) == get_search_weights(-60) == []


def test_query_word_or_filter_boosts_the_matching_attribute():
    red = make_listing("red", "Grand Piano", attributes={"Colour": "red"})
    finder = build_finder([*CATALOG, red])
    filtered = build_events([make_event("bo", NOW - 5, query="piano", filters={"colour": "red"})])
    for request in ({"query": "red piano"}, {"history": filtered}):
        assert request_alternatives(finder, **request).kept_terms == ["piano", "colour=red"]
        assert get_alternative_ids(finder, **request)[0] == "red"


@pytest.mark.parametrize("query", ["red piano", "piano red", "piano baby"])
def test_reason_preserves_query_word_order(query):
    finder = build_finder(
        [*CATALOG, make_listing("red", "Grand Piano", attributes={"Colour": "red"})]
    )
    assert (
        request_alternatives(finder, query=query).ranking.reasons[0].format_text()
        == f"Matches “{query}” from your search"
    )


@pytest.mark.parametrize("indexed", [True, False])
def test_seed_duplicates_and_ended_listings_are_excluded(indexed):
    others = [
        SEED | {"item_id": "copy"},
        SEED | {"item_id": "expensive1", "price": 12.0},
        SEED | {"item_id": "expensive2", "price": 12.0},
        SEED | {"item_id": "sold", "seller": "cy", "closed_at": NOW - 1},
        SEED | {"item_id": "ended", "seller": "cy", "ends_at": NOW},
    ]
    item_ids = get_alternative_ids(
        build_finder([*([SEED] if indexed else []), *others, *TOOLS]), n=50
    )
    assert get_product_types(item_ids) == {"expensive", "drill"}
    assert len(item_ids) == 1 + len(TOOLS)


def test_thousands_of_duplicates_do_not_displace_other_listings():
    copies = [SEED | {"item_id": f"copy{number}"} for number in range(6000)]
    finder = build_finder([*copies, *TOYS[:2], *TOOLS], trained=False)
    item_ids = get_alternative_ids(finder, n=4)
    assert get_product_types(item_ids[:2]) == {"piano"}
    assert get_product_types(item_ids[2:]) == {"drill"}


def test_short_list_is_padded_with_newest_listings(finder):
    seed = make_listing("unrelated", "Xylophone")
    assert {reason.kind for reason in request_alternatives(finder, seed=seed).ranking.reasons} == {
        "newest"
    }
    assert len(get_alternative_ids(finder, seed=seed)) == 5
    assert get_alternative_ids(finder, seed=seed, fill=False) == []


def test_newly_indexed_listing_is_retrieved_by_its_rare_term():
    finder = build_finder()
    seed = make_listing("first", "Zorblax QX77 Drill", listed_at=NOW - 2)
    finder.state.upsert_listings(
        build_listings([seed, make_listing("second", "Zorblax QX77", listed_at=NOW - 1)])
    )
    assert get_alternative_ids(finder, "sir", seed=seed)[0] == "second"


def test_listing_with_a_rare_term_or_no_category_is_retrieved():
    seed = make_listing("first", "Zorblax QX77 Cordless Drill", category="tools")
    others = [make_listing("rare", "Zorblax QX77"), make_listing("uncategorized", "Cordless Drill")]
    assert {"rare", "uncategorized"} <= set(
        get_alternative_ids(build_finder([*CATALOG, seed, *others]), "sir", seed=seed)
    )
    updated_finder = build_finder()
    updated_finder.state.upsert_listings(build_listings(others))
    assert {"rare", "uncategorized"} <= set(get_alternative_ids(updated_finder, "sir", seed=seed))


def test_frequently_searched_misspelling_is_corrected():
    finder = build_finder(events=[make_event(f"user{n}", NOW - 9, query="paino") for n in range(9)])
    assert request_alternatives(finder, query="paino").kept_terms == ["piano"]


def test_joined_and_split_query_words_match_the_seed(finder):
    assert request_alternatives(finder, query="animalfarm").kept_terms == ["animal", "farm"]
    seed = make_listing("other", "Barn Playset")
    assert request_alternatives(finder, seed=seed, query="play set").kept_terms == ["playset"]


def test_seed_row_and_seed_listing_give_the_same_trace(finder):
    row = finder.state.index.get_row("seed")
    by_row = finder.recommend("nuq", AlternativesRequest(row, NOW, query="red piano", trace=True))
    assert by_row.trace == request_alternatives(finder, query="red piano", trace=True).trace


def test_filtered_listings_and_the_users_own_are_excluded():
    finder = build_finder([*CATALOG, make_listing("own", "Baby Piano Toy Music", seller="bo")])
    assert get_alternative_ids(finder, query="baby piano")[0] == "own"
    assert "own" not in get_alternative_ids(finder, query="baby piano", user=hash_id("bo"), n=50)
    assert get_product_types(
        get_alternative_ids(finder, filter=ItemFilter(categories=("tools",)))
    ) == {"drill"}


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"price": 8.0}, {"price": 30.0}),
        ({"seller_rating": 0.99}, {"seller_rating": 0.7}),
        ({"condition": "Brand New"}, {"condition": "for parts"}),
    ],
)
@pytest.mark.parametrize("item_ids", ["ab", "ba"])
def test_quality_breaks_similarity_ties(better, worse, item_ids):
    pair = [
        make_listing(item_ids[0], "Baby Piano", **better),
        make_listing(item_ids[1], "Baby Piano", **worse),
    ]
    assert get_alternative_ids(build_finder(pair)) == list(item_ids)


@pytest.mark.parametrize("viewed_id", "ab")
def test_popularity_contributes_to_quality(viewed_id):
    views = [make_event(f"user{number}", NOW - 60, viewed_id) for number in range(3)]
    finder = build_finder([make_listing(name, "Baby Piano") for name in "ab"], views)
    assert get_alternative_ids(finder)[0] == viewed_id


def test_placement_selects_the_score_weights():
    pair = [
        make_listing("close", "Baby Kid Animal Farm Piano Music Toy", seller_rating=0.5),
        make_listing("good", "Baby Piano", seller_rating=1.0),
    ]
    finder = build_finder(pair, placement_weights="email=0.1:0.9")
    assert get_alternative_ids(finder) == ["close", "good"]
    assert get_alternative_ids(finder, placement="email") == ["good", "close"]


def test_trace_records_each_stage():
    finder = build_finder()
    result = request_alternatives(finder, query="baby piano", trace=True)
    trace = result.trace
    assert {feature.kind for feature in trace.features} == {
        "term",
        "phrase",
        "attribute",
        "category",
    }
    assert [factor.label for factor in trace.boosting_factors] == ["baby", "piano"]
    assert {"baby", "piano"} <= set(tokenize_text(trace.clusters[0].cluster.expression))
    assert "(baby AND piano)" in trace.recall_expression
    assert [score.item_id for score in trace.scores[:5]] == get_item_ids(finder, result.ranking)
    for score in request_alternatives(finder, "sir", trace=True).trace.scores:
        assert score.score == pytest.approx(trace.w1 * score.similarity + trace.w2 * score.quality)


@pytest.mark.parametrize("item_ids", ["ab", "ba"])
def test_title_with_adjacent_query_terms_ranks_first(item_ids):
    pair = [
        make_listing(item_ids[0], "Pink Baby Piano"),
        make_listing(item_ids[1], "Baby Pink Piano"),
    ]
    assert get_alternative_ids(build_finder(pair), query="baby piano") == list(item_ids)


def test_small_postings_budget_still_retrieves_query_matches():
    common = [
        make_listing(f"{word}{n}", f"{word} item{n}")
        for word in ("baby", "piano")
        for n in range(300)
    ]
    old = [
        make_listing(f"both{n}", f"baby piano mark{n}", listed_at=NOW - 20 * DAY) for n in range(5)
    ]
    finder = build_finder([*common, *old], trained=False, postings_budget=20)
    assert get_product_types(get_alternative_ids(finder, query="baby piano")) == {"both"}
    assert len(get_alternative_ids(finder, "sir", n=200, fill=False)) == 200


_WORDS = sorted({word for row in CATALOG for word in tokenize_text(row["title"])})
_TEXTS = st.lists(st.sampled_from(_WORDS) | st.text(max_size=8), max_size=70).map(" ".join)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(title=_TEXTS, query=_TEXTS, n=st.integers(0, 40), attribute_count=st.integers(0, 40))
def test_any_seed_and_query_give_a_full_list_with_accurate_reasons(
    finder, title, query, n, attribute_count
):
    pairs = {f"name{number}": "red" for number in range(attribute_count)}
    seed = make_listing("seed", title, category="toys", attributes=pairs)
    ranking = request_alternatives(finder, seed=seed, query=query, n=n, trace=True).ranking
    item_ids = get_item_ids(finder, ranking)
    titles = {row["item_id"]: row["title"] for row in CATALOG}
    assert len(set(item_ids) - {"seed"}) == len(item_ids) == min(n, len(CATALOG) - 1)
    assert np.isfinite(ranking.scores).all()
    get_term = finder.clusters.lexicon.get_term
    for item_id, reason in zip(item_ids, ranking.reasons, strict=True):
        title_stems = {get_term(word).stem for word in tokenize_text(titles[item_id])}
        assert {get_term(word).stem for word in tokenize_text(reason.subject)} <= title_stems
