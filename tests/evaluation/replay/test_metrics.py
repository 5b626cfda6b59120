from math import log2, sqrt

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, precision_recall_fscore_support

from evaluation.replay import metrics
from evaluation.replay.bootstrap import bootstrap_ratios, compute_interval
from evaluation.replay.protocol import CUTOFFS
from evaluation.replay.recorder import compute_diversity
from recommender.core.structures.ragged_array import build_ragged_array
from recommender.files.folder import read_log
from tests.support.datasets import NOW, build_dataset, make_event, make_listing
from tests.support.replays import (
    DAY,
    FIRST_DAY,
    HOUR,
    generate_marketplace,
    replay_lists,
    replay_summary,
    write_marketplace,
)


@pytest.fixture(scope="module")
def small_summary():
    """A replay with closed-form metrics. `newest` ranks n1 to n100 of 128 live listings.

    Relevant to Ann are n1 (a revisit), n3 (new to her) and n120 (cold, and not ranked); she also
    views an ended listing. Relevant to Bob is n50 (cold). Cat is a new user, and views n2.
    """
    listings = [
        make_listing(f"n{n}", f"thing{n} lamp", listed_at=NOW - DAY - n, seller=f"s{n // 10}")
        for n in range(1, 129)
    ]
    events = [
        make_event("ann", NOW - HOUR, "n1"),
        make_event("bob", NOW - HOUR, "n3"),
        *(make_event("ann", NOW + 1, item) for item in ("n1", "n3", "n120", "ended")),
        make_event("ann", NOW + 2, "n3"),
        make_event("bob", NOW + 1, "n50"),
        make_event("cat", NOW + 1, "n2"),
    ]
    dataset = build_dataset([*listings, make_listing("ended", "lamp", ends_at=NOW - 1)], events)
    return replay_summary(
        dataset, recommenders=("newest", "lastitems"), test_start=NOW, test_days=1
    )


def compute_r_score(half_life):
    def sum_discounts(*ranks):
        return sum(2 ** (-(rank - 1) / (half_life - 1)) for rank in ranks)

    return 100 * sum_discounts(1, 3, 128, 50) / sum_discounts(1, 2, 3, 1)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("recall@1", (1 / 3 + 0) / 2),
        ("recall@20", (2 / 3 + 0) / 2),
        ("recall@60", (2 / 3 + 1) / 2),
        ("precision@5", (2 / 5 + 0) / 2),
        ("f1@5", (1 / 2 + 0) / 2),
        ("f1_given_hit@5", 1 / 2),
        ("recall_new@1", 0),
        ("recall_new@20", (1 / 2 + 0) / 2),
        ("precision_new@5", (1 / 5 + 0) / 2),
        ("f1_new@5", (2 / 7 + 0) / 2),
        ("f1_given_hit_new@1", None),
        ("recall_untouched@20", 0),
        ("recall_untouched@60", (0 + 1) / 2),
        ("ndcg@5", (1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2) / 2),
        ("ndcg", 100 * (1 + 1 / log2(3) + 1 / 7 + 1 / log2(50)) / (1 + 1 + 1 / log2(3) + 1)),
        ("r20", compute_r_score(20)),
        ("r100", compute_r_score(100)),
        ("catalogue_coverage@20", 20 / 128),
        ("seller_coverage@20", 3 / 13),
        ("diversity@20", 1 / 2),
        ("novelty@20", (2 * log2(4 / 2) + 18 * log2(4)) / 20),
    ],
)
def test_metrics_equal_the_values_derived_from_their_definitions(small_summary, metric, expected):
    assert small_summary["results"]["newest"][metric] == pytest.approx(expected)


def test_interest_metrics_count_the_unseen_listings_of_each_interest():
    """`newest` shows 18 unseen lamps, and Ann's lamp and drum. Bob has viewed another lamp."""
    listings = [
        make_listing(f"lamp{n}", "brass lamp", category="lamps", listed_at=NOW - DAY - n)
        for n in range(30)
    ]
    listings.append(make_listing("drum", "snare drum", category="drums", listed_at=NOW - DAY))
    events = [
        make_event("ann", NOW - 3 * DAY, "drum"),
        make_event("ann", NOW - HOUR, "lamp0"),
        make_event("bob", NOW - HOUR, "lamp29"),
        *(make_event(user, NOW + 1, "lamp1") for user in ("ann", "bob")),
    ]
    summary = replay_summary(
        build_dataset(listings, events), recommenders=("newest",), test_start=NOW, test_days=1
    )
    expected = {
        "seen_share@20": 2 / 40,
        "interest_coverage@20": (1 / 2 + 1) / 2,
        "interest_1_coverage@20": 1,
        "interest_1_listings@20": (18 + 19) / 2,
        "interest_2_coverage@20": 0,
        "interest_3_coverage@20": None,
    }
    assert {metric: summary["results"]["newest"][metric] for metric in expected} == expected


def test_new_users_count_only_in_their_activity_group(small_summary):
    groups = {
        group["name"]: (group["requests"], group["results"]["newest"]["value"])
        for group in small_summary["activity"]
    }
    assert small_summary["requests"] == 2
    assert groups == {"new users": (1, 1.0), "1 to 4 events": (2, pytest.approx(1 / 3))}


def test_unfilled_recall_and_item_space_coverage_of_a_short_list(small_summary):
    assert small_summary["results"]["lastitems"]["recall_unfilled@20"] == pytest.approx(1 / 6)
    assert small_summary["results"]["lastitems"]["item_space_coverage"] == pytest.approx(100 / 128)


def test_metrics_equal_scikit_learn_on_the_same_lists(tmp_path):
    items, events = generate_marketplace(3)
    dataset = read_log(write_marketplace(tmp_path, items, events))
    protocol = {"recommenders": ("tfidf",), "test_start": FIRST_DAY + 8 * DAY, "clock": "daily"}
    result = replay_summary(dataset, **protocol)["results"]["tfidf"]
    lists = replay_lists(dataset, **protocol)

    def is_live(item_id, now):
        state = {}
        for row in items:
            if row["item_id"] == item_id and row.get("updated_at", 0) < now:
                state |= row
        purchases = (
            event for event in events if event["type"] == "purchase" and event["item_id"] == item_id
        )
        if state["format"] == "english" and any(event["timestamp"] < now for event in purchases):
            return False
        return state["listed_at"] < now < min(state["ends_at"], state["closed_at"] or np.inf)

    labels, scores = np.zeros((2, len(lists), 320), int)
    for row, ((_, user, now), item_ids) in enumerate(lists.items()):
        for event in events:
            if (
                event["user_id"] == user
                and now <= event["timestamp"] < now + DAY
                and "item_id" in event
            ):
                labels[row, int(event["item_id"][1:])] = is_live(event["item_id"], now)
        scores[row, [int(item_id[1:]) for item_id in item_ids]] = 100 - np.arange(len(item_ids))

    assert len(lists) > 50
    for cutoff in CUTOFFS:
        expected = precision_recall_fscore_support(labels, scores > 100 - cutoff, average="samples")
        actual = [result[f"{metric}@{cutoff}"] for metric in ("precision", "recall", "f1")]
        assert actual == pytest.approx(expected[:3])
        assert result[f"ndcg@{cutoff}"] == pytest.approx(ndcg_score(labels, scores, k=cutoff))


def test_diversity_is_one_minus_the_mean_cosine_of_titles():
    titles = build_ragged_array([[1, 2], [2], []])
    assert compute_diversity(*titles) == pytest.approx(1 - 1 / sqrt(2) / 3)
    assert np.isnan(compute_diversity(*build_ragged_array([[1]])))


def test_intervals_resample_users_and_not_requests():
    values = np.random.default_rng(0).random(400)
    repeated = {"m": metrics.build_mean_ratio(np.repeat(values, 25))}
    low, high = compute_interval(bootstrap_ratios(np.repeat(np.arange(400), 25), repeated, 0)["m"])

    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.003)
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.08)


def test_paired_interval_detects_a_difference_when_separate_intervals_overlap():
    values = np.random.default_rng(0).random(100)
    ratios = {"a": metrics.build_mean_ratio(values + 0.01), "b": metrics.build_mean_ratio(values)}
    samples = bootstrap_ratios(np.arange(100), ratios, 0)

    assert compute_interval(samples["a"])[0] < compute_interval(samples["b"])[1]
    assert compute_interval(samples["a"] - samples["b"]) == pytest.approx([0.01, 0.01])


def test_too_few_users_give_no_interval():
    samples = bootstrap_ratios(np.arange(500) % 5, {"m": metrics.build_mean_ratio(np.ones(500))}, 0)
    assert compute_interval(samples["m"]) is None
