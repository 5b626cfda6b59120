import numpy as np
from hypothesis import given

from recommender.core.index.live_mask import LiveMaskCache
from tests.support.property_testing import deterministic, random_generators


@deterministic
@given(random_generators)
def test_mask_and_its_copies_stay_correct_as_time_and_listings_change(rng):
    listed_at = rng.integers(-20, 40, 30) * 25.0
    live_until = listed_at + rng.integers(1, 40, 30) * 25.0
    cache = LiveMaskCache()
    now = 0.0
    copies = []  # (mask, its expected value)
    for _ in range(80):
        now += rng.choice([0, 0, 0.5, 12.5, 25, -12.5, 200])
        if rng.random() < 0.15:
            edited_rows = rng.integers(len(live_until), size=2)
            listed_at = np.append(listed_at, now - 1)
            live_until = np.append(live_until, now + 50)
            live_until[edited_rows] = now + rng.integers(-2, 9, 2) * 25
            cache.notify_changed(np.append(edited_rows, len(live_until) - 1), len(live_until))
        expected = (listed_at < now) & (now < live_until)
        assert (cache.get_mask(now, listed_at, live_until, 0) == expected).all()
        excluded_rows = rng.integers(len(live_until), size=4)
        expected[excluded_rows] = False
        copies = [pair for pair in copies if rng.random() < 0.6]
        copies.append((cache.get_mask_excluding(excluded_rows), expected))
        assert all((mask == expected_mask).all() for mask, expected_mask in copies)


def test_a_change_does_not_reevaluate_earlier_changes():
    listed_at = np.full(1000, 99.0)
    live_until = np.full(1000, 500.0)
    cache = LiveMaskCache()
    cache.get_mask(100, listed_at, live_until, 0)
    cache.notify_changed(np.arange(1000), 1000)
    cache.get_mask(101, listed_at, live_until, 0)
    live_until[:] = 0  # only row 0 is notified, so any other row that is read appears as ended
    cache.notify_changed(np.array([0]), 1000)
    assert np.flatnonzero(~cache.get_mask(102, listed_at, live_until, 0)).tolist() == [0]
