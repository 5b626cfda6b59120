"""Compares each compiled container with a reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.masks import find_true_indexes
from recommender.core.structures.postings import create_empty_postings
from recommender.core.structures.ragged_array import build_ragged_array
from recommender.core.structures.top_k import TopKCache, find_kth_largest
from tests.support.property_testing import deterministic, random_generators

KEYS = st.integers(-(2**63), 2**63 - 1).filter(bool) | st.integers(1, 20)
CODE_LISTS = st.lists(st.integers(0, 99), max_size=4)


@deterministic
@given(st.lists(st.tuples(st.dictionaries(KEYS, st.integers(0, 2**31 - 1)), st.booleans())))
def test_key_map_matches_a_dict(batches):
    key_map = KeyMap()
    expected = {}
    for batch, should_merge in batches:
        key_map.put(np.array(list(batch), np.int64), np.array(list(batch.values()), np.int64))
        expected |= batch
        if should_merge:
            key_map.merge_tail()
    keys = [*expected, *range(30)]
    assert key_map.get(np.array(keys)).tolist() == [expected.get(key, MISSING) for key in keys]


@deterministic
@given(random_generators, st.integers(0, 700), st.sampled_from([0, 0.02, 0.5, 1]))
def test_find_true_indexes_matches_flatnonzero_from_any_start(rng, size, density):
    mask = rng.random(size) < density
    start = int(rng.integers(size + 1))
    expected = start + np.flatnonzero(mask[start:])
    assert find_true_indexes(mask, start).tolist() == expected.tolist()


@deterministic
@given(st.lists(st.lists(st.integers(0, 5), max_size=6), max_size=5))
def test_postings_keep_the_rows_of_each_code_sorted(batches):
    postings = create_empty_postings()
    codes = []
    for batch in batches:
        postings = postings.with_rows(np.array(batch, np.int64), len(codes) + np.arange(len(batch)))
        codes += batch
    assert postings.get_rows(np.arange(6)).tolist() == np.argsort(codes, kind="stable").tolist()


@deterministic
@given(st.lists(st.tuples(CODE_LISTS, CODE_LISTS, st.booleans())))
def test_replace_rows_changes_only_the_given_rows(cases):
    original = build_ragged_array([old for old, _, _ in cases])
    rows = np.flatnonzero([is_replaced for _, _, is_replaced in cases])
    replacements = build_ragged_array([new for _, new, is_replaced in cases if is_replaced])
    result = original.replace_rows(rows, replacements)
    expected = [new if is_replaced else old for old, new, is_replaced in cases]
    assert [result.get_row(row).tolist() for row in range(result.row_count)] == expected


def test_top_k_cache_absorbs_many_changes_without_a_full_scan(monkeypatch):
    monkeypatch.setattr(TopKCache, "SIZE", 8)
    rows = np.arange(200)
    values = np.where(rows < 20, rows, -1.0)
    cache = TopKCache()

    def get_top_two():
        return cache.get_top_rows(
            values,
            2,
            allowed=np.ones(len(rows), bool),
            keys=rows,
            expires_at=np.full(len(rows), np.inf),
            now=0.0,
            first_row=0,
        ).tolist()

    assert get_top_two() == [19, 18]
    values[0] = 1000  # the cache is not notified, so only a full scan would find it
    for row in range(20, 200):
        values[row] = row
        cache.notify_changed(np.array([row]), values)
        assert get_top_two() == [row, row - 1]


@pytest.mark.parametrize("finite_count", [3, 30])
def test_top_k_cache_can_leave_out_infinite_values(monkeypatch, finite_count):
    monkeypatch.setattr(TopKCache, "SIZE", 8)
    rows = np.arange(50)
    values = np.where(rows < finite_count, -rows, -np.inf)
    top_rows = TopKCache().get_top_rows(
        values,
        40,
        allowed=rows != 1,
        keys=-rows,
        expires_at=np.ones(50),
        now=0.0,
        first_row=0,
        finite_only=True,
    )
    assert top_rows.tolist() == [0, *range(2, finite_count)]


def test_top_k_cache_stays_small_and_exact_when_values_tie(monkeypatch):
    monkeypatch.setattr(TopKCache, "SIZE", 8)
    rng = np.random.default_rng(0)
    keys = rng.permutation(500)
    values = rng.choice([-np.inf, 0.0], 500)
    cache = TopKCache()
    for _ in range(200):
        rows = rng.choice(500, rng.choice([1, 30, 300]), replace=False)
        values[rows] = np.maximum(values[rows], rng.choice([0, values.max(), values.max() + 1]))
        cache.notify_changed(rows, values)
        allowed = rng.random(500) < rng.choice([0.02, 0.9])
        top_rows = cache.get_top_rows(
            values, 3, allowed=allowed, keys=keys, expires_at=np.ones(500), now=0.0, first_row=0
        )
        order = np.lexsort((keys, -values))
        assert top_rows.tolist() == order[allowed[order]][:3].tolist()
        assert len(cache._pool) < 2 * TopKCache.SIZE


def test_kth_largest_equals_that_of_a_sort():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = rng.choice([-np.inf, *range(rng.integers(1, 20))], rng.integers(1, 30))
        k = rng.integers(1, len(values) + 1)
        assert find_kth_largest(values.copy(), k) == np.sort(values)[-k]
