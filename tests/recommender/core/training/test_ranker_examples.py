import numpy as np
import pytest

from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.training import training_requests
from recommender.core.training.ranker_examples import generate_examples
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_replayer,
    make_event,
    make_listing,
)


@pytest.mark.parametrize(("seen_count", "is_excluded"), [(25, True), (5, False)])
def test_every_fourth_request_excludes_a_full_page_of_revisits(seen_count, is_excluded):
    listings = [make_listing(f"i{n}", f"lamp{n}") for n in range(30)]
    events = [make_event("ann", NOW - n * DAY - 1, f"i{n}") for n in range(seen_count)]
    replayer = build_replayer(build_dataset(listings, events), ["hybrid"])
    request = ReplayRequest(hash_id("ann"), NOW, (hash_ids(["i0", "i29"]),))

    examples = list(generate_examples(replayer, [request] * 4))

    seen_row = get_feature_row("has_listing_interaction")
    assert [example.excludes_seen for example in examples] == [False] * 3 + [is_excluded]
    assert np.count_nonzero(examples[0].features_bf16[seen_row]) == seen_count
    assert examples[3].features_bf16[seen_row].any() != is_excluded
    assert examples[3].labels.sum() == examples[3].relevant_count == (1 if is_excluded else 2)


@pytest.mark.parametrize(("session_length", "expected_count"), [(1, 20), (8, 10), (40, 6)])
def test_fewer_long_sessions_are_sampled(monkeypatch, session_length, expected_count):
    monkeypatch.setattr(training_requests, "_TARGET_LABEL_COUNT", 80)
    monkeypatch.setattr(training_requests, "_MIN_SESSION_COUNT", 6)
    monkeypatch.setattr(training_requests, "_MAX_SESSION_COUNT", 20)
    times = [NOW - 6 * HOUR * n for n in range(1, 41)]
    events = build_events(
        [make_event(f"u{time}", time, f"i{n}") for time in times for n in range(session_length)]
    )
    (requests,) = training_requests.sample_training_periods(events, NOW, seed=0)
    assert [request.time for request in requests] == sorted(times[:expected_count])
