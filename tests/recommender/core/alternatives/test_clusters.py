import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.core.alternatives.analysis.features import FeatureKind, extract_features
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.data.parameters import Parameters
from recommender.core.model import artifacts
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import hash_ids
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.training.clusters.cluster_learning import learn_clusters
from tests.support.datasets import NOW, build_dataset, make_event, make_listing
from tests.support.toy_catalog import CATALOG, CATEGORIES

WORDS = [f"w{number}" for number in range(14)]


def train_clusters(listings=CATALOG, events=(), **options):
    dataset = build_dataset(listings, events, CATEGORIES)
    return learn_clusters(dataset, NOW, Parameters(), ClusterOptions(**options))


def extract_stems(clusters, text):
    features = extract_features(clusters.lexicon, tokenize_text(text))
    return [feature.stem for feature in features if feature.kind == FeatureKind.TERM]


@pytest.fixture(scope="module")
def mixed_clusters():
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(1, len(WORDS) + 1)

    def draw_text(length):
        return " ".join(rng.choice(WORDS, length, replace=False, p=weights / weights.sum()))

    queries = [make_event(f"user{number}", NOW - 9, query=draw_text(2)) for number in range(60)]
    return train_clusters(
        [make_listing(str(number), draw_text(5)) for number in range(400)], queries
    )


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    boosts=st.dictionaries(st.sampled_from(WORDS), st.just(0.0) | st.floats(0.001, 1), min_size=2),
    count=st.integers(1, 30),
)
def test_cluster_with_a_strict_subset_of_boosting_factors_ranks_lower(
    mixed_clusters, boosts, count
):
    factors = {word for word, boost in boosts.items() if boost}
    words = [
        set(tokenize_text(cluster.expression)) for cluster in mixed_clusters.get_page(limit=10**6)
    ]
    matches = mixed_clusters.find_best_matches(
        hash_ids(boosts), np.array(list(boosts.values())), count
    )
    ranked = [words[match.cluster_id] & factors for match in matches]
    assert ranked
    assert not any(higher < lower for higher, lower in itertools.combinations(ranked, 2))
    # No omitted cluster has a strict superset of a ranked cluster's factors.
    omitted = [
        cluster_words & factors for cluster_words in words if cluster_words & factors not in ranked
    ]
    assert not any(kept < other for kept in ranked for other in omitted)


def test_idf_orders_clusters_with_different_boosting_factors():
    titles = [f"baby {noun}" for noun in ("bath", "cot", "bib")] + ["piano stool"]
    clusters = train_clusters(
        [make_listing(f"{title}{n}", title) for title in titles for n in range(5)]
    )
    best = clusters.find_best_matches(hash_ids(["baby", "piano"]), np.ones(2), 1)[0]
    assert clusters.get_cluster(best.cluster_id).expression == '"piano stool"'


def test_clusters_are_learned_from_titles_without_searches():
    matches = train_clusters().get_page(search="Pianos baby")
    assert matches
    assert {cluster.origin for cluster in matches} == {"titles"}
    assert matches[0].expression == "baby AND piano AND category=Toys"
    assert matches[0].support == 7


def test_query_roots_are_ordered_by_unique_users():
    events = [
        make_event(name, NOW - 9, query=q)
        for name, q in (("a", "farm animals"), ("b", "Animal farm"))
    ]
    events += [make_event("bot", NOW - second, query="drill") for second in range(1, 50)]
    first = train_clusters(events=events).get_page(limit=1)[0]
    assert (first.origin, first.unique_user_count) == ("query", 2)
    assert set(first.root.split()) == {"animal", "farm"}


def test_search_filters_select_the_attribute_that_splits_a_root():
    lamps = [
        make_listing(str(n), "lamp", attributes={"maker": f"m{n % 5}", "watts": f"{n // 5 % 10}"})
        for n in range(200)
    ]

    def has_watts_cluster(filters):
        clusters = train_clusters(
            [*lamps, *CATALOG], [make_event("a", NOW - 9, query="lamp", filters=filters)]
        )
        return "lamp AND watts=7" in [
            cluster.expression for cluster in clusters.get_page(limit=999)
        ]

    assert has_watts_cluster({"watts": "7"})
    assert not has_watts_cluster({})


def test_training_includes_ended_listings_and_excludes_future_data():
    ended = [row | {"ends_at": NOW - DAY} for row in CATALOG]
    future = [make_listing(f"future{n}", "Space Rocket", listed_at=NOW) for n in range(9)]
    clusters = train_clusters([*ended, *future], [make_event("a", NOW, query="baby piano")])
    assert clusters.get_page(limit=999) == train_clusters().get_page(limit=999) != []
    assert not clusters.lexicon.get_term("rocket").is_known


@pytest.mark.parametrize("listings", [CATALOG, [], [make_listing("1", "!")]])
def test_clusters_round_trip_through_an_artifact(tmp_path, listings):
    clusters = train_clusters(listings)
    artifacts.save_artifact(clusters, tmp_path)
    loaded = artifacts.load_artifact(Clusters, tmp_path)
    assert loaded.get_page(limit=999) == clusters.get_page(limit=999)
    assert loaded.lexicon.suggest_corrections("paino") == (["piano"] if listings is CATALOG else [])


def test_clusters_can_be_counted_paginated_and_searched():
    clusters = train_clusters()
    assert clusters.get_page(2, 3) == clusters.get_page(0, 5)[2:]
    assert 0 < clusters.count_matching("drills") < clusters.count_matching() == len(clusters)
    assert (
        clusters.count_matching("unheard")
        == clusters.count_matching("?")
        == Clusters().count_matching()
        == 0
    )


@pytest.fixture(scope="module")
def spelling_clusters():
    rows = [make_listing(f"a{n}", f"Whirlpool Washer WTW{n}") for n in range(120)]
    rows += [make_listing(f"b{n}", f"Fender Guitar Model{n}") for n in range(120)]
    rows += [
        make_listing("misspelled", "Whirpool Washer"),
        make_listing("brand", "Fendor Handbag"),
        make_listing("brand_attribute", "Fendar Guitar", attributes={"brand": "Fendar"}),
    ]
    return train_clusters(rows)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Whirpool Washers", ["whirlpool", "washer"]),  # seen at training
        ("Whirlpoool Washer", ["whirlpool", "washer"]),  # not seen at training
        ("Fendor Handbag", ["fendor", "handbag"]),
        ("Fendar Guitar", ["fendar", "guitar"]),
        ("Fendir Handbag", ["fendir", "handbag"]),
        ("Washer WTW1000", ["washer", "wtw1000"]),
    ],
)
def test_spelling_correction_preserves_model_numbers_and_rare_brands(
    spelling_clusters, title, expected
):
    assert extract_stems(spelling_clusters, title) == expected


def test_title_language_selects_the_stemmer():
    clusters = train_clusters([make_listing("1", "Arabian mukit")], title_language="finnish")
    assert (
        extract_stems(clusters, "mukit")
        == extract_stems(clusters, "muki")
        != extract_stems(Clusters(), "mukit")
    )
