from functools import partial

import pytest

from recommender.core.structures.interleaving import (
    BatchLoader,
    close_batch,
    get_batch_size,
    run_interleaved,
    switch_task,
    wait_for_other_tasks,
)


def test_calls_run_each_stage_in_turn():
    log = []

    def run_stages(name, stage_count):
        for stage in range(stage_count):
            close_batch()
            log.append(f"{name}{stage}/{get_batch_size()}")
            switch_task()

    stage_counts = {"a": 3, "b": 0, "c": 1, "d": 2}
    run_interleaved(partial(run_stages, *pair) for pair in stage_counts.items())
    assert log == ["a0/3", "c0/3", "d0/3", "a1/3", "d1/3", "a2/3"]


def test_calls_join_until_a_poll_after_the_last_arrival_finds_none():
    log = []

    def run_stages(name):
        log.append(name)
        close_batch()
        log.append(name.upper())

    calls = iter([name and partial(run_stages, name) for name in ("a", None, "b", None, None, "c")])
    run_interleaved(calls)
    assert "".join(log) == "abAB"
    assert next(calls).args == ("c",)


def test_call_that_waits_for_the_others_then_runs_alone():
    log = []

    def run_stages(name):
        switch_task()
        if name in "ac":
            wait_for_other_tasks()
        for _ in range(2):
            log.append(name)
            switch_task()

    run_interleaved(partial(run_stages, name) for name in "abcd")
    assert "".join(log) == "bdbdaacc"


def test_loads_of_one_turn_are_combined_and_never_cached():
    batches = []
    loader = BatchLoader(lambda keys: batches.append(keys) or [(key, len(batches)) for key in keys])
    results = {}

    def load_twice(key):
        results[key] = [loader.load(key), loader.load(key)]

    run_interleaved(partial(load_twice, key) for key in "ab")
    assert loader.load("a") == ("a", 3)  # outside a batch
    assert batches == [["a", "b"], ["a", "b"], ["a"]]
    assert results == {key: [(key, 1), (key, 2)] for key in "ab"}


def test_failed_load_is_raised_in_each_of_its_callers_only():
    loader = BatchLoader(lambda keys: [1 / key for key in keys])
    results = []

    def load_after_failure(key):
        with pytest.raises(ZeroDivisionError):
            loader.load(key)
        results.append(loader.load(key + 1))

    run_interleaved(partial(load_after_failure, key) for key in (0, 1))
    assert results == [1, 0.5]
