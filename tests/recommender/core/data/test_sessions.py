import numpy as np
import pytest
from hypothesis import given

from recommender.core.context.event_weights import compute_event_weights
from recommender.core.data import sessions
from recommender.core.data.sessions import compute_session_keys, find_session_starts
from tests.support.datasets import NOW, build_events, make_event
from tests.support.property_testing import deterministic, random_generators

MINUTE = 60


def test_a_session_ends_after_more_than_thirty_minutes_of_inactivity():
    rows = [make_event("ann", time, "a") for time in (0, 1800, 3601, 3700)]
    keys = compute_session_keys(build_events([*rows, make_event("bob", 3800, "a")])).tolist()
    assert keys[0] == keys[1]
    assert keys[2] == keys[3]
    assert len(set(keys)) == 3


@pytest.mark.parametrize(
    ("minutes", "session_ids", "expected"),
    [
        pytest.param([0, 40], ["a", "a"], [True, False], id="gap within one id"),
        pytest.param([0, 1], ["a", "b"], [True, True], id="new id"),
        pytest.param([0, 1], [None, "a"], [True, True], id="first id"),
        pytest.param([0, 30], ["a", None], [True, False], id="no id continues"),
        pytest.param([0, 31], ["a", None], [True, True], id="no id after a gap"),
        pytest.param([0, 1, 2], ["a", None, "a"], [True, False, False], id="same id after none"),
        pytest.param([0, 1, 2], ["a", None, "b"], [True, False, True], id="new id after none"),
        pytest.param([], [], [], id="no events"),
    ],
)
def test_session_ids_take_precedence_over_gaps(minutes, session_ids, expected):
    events = build_events(
        [
            make_event("ann", minute * MINUTE, "a", session=session_id)
            for minute, session_id in zip(minutes, session_ids, strict=True)
        ]
    )
    assert find_session_starts(events.time, events.session).tolist() == expected
    assert len(set(compute_session_keys(events).tolist())) == sum(expected)
    sessions_ago = sum(expected) - np.cumsum(expected)
    assert compute_event_weights(events, NOW).sessions_ago.tolist() == sessions_ago[::-1].tolist()


@deterministic
@given(random_generators)
def test_session_keys_of_a_user_do_not_depend_on_other_users(rng):
    rows = [
        make_event(f"user-{rng.integers(4)}", time, "a", session=rng.choice([None, "a", "b"]))
        for time in np.cumsum(rng.integers(1, 20 * MINUTE, 40))
    ]
    events = build_events(rows)
    keys = compute_session_keys(events)
    for user in set(events.user.tolist()):
        is_user = events.user == user
        assert keys[is_user].tolist() == compute_session_keys(events[is_user]).tolist()
        assert not np.isin(keys[is_user], keys[~is_user]).any()


def test_session_keys_do_not_depend_on_the_batch_size(monkeypatch):
    rng = np.random.default_rng(0)
    times = NOW - np.sort(rng.integers(0, 30_000, 300))[::-1]
    events = build_events([make_event(f"user-{rng.zipf(1.5) % 20}", time, "a") for time in times])
    expected = compute_session_keys(events)
    monkeypatch.setattr(sessions, "_EVENT_BATCH_SIZE", 7)
    assert len(set(expected)) > 20
    assert (compute_session_keys(events) == expected).all()
