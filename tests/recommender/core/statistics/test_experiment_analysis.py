"""Simulated users: a few request most lists, and each has their own click probability."""

from collections import Counter

import numpy as np
import pytest

from recommender.core.data.parameters import Parameters
from recommender.core.statistics.confidence_intervals import (
    RateSample,
    compute_difference_interval,
    compute_rate_interval,
)
from recommender.core.statistics.experiment_analysis import (
    METRICS,
    AnalysisStage,
    ArmObservations,
    analyze_experiment,
)
from recommender.core.statistics.traffic_split import compute_bucket, compute_sample_ratio_p_value
from recommender.parameter_overrides import RANGES, check_overrides

DAY_COUNT = 14


def summarize_rates(rates):
    return RateSample(len(rates), np.count_nonzero(rates), rates.mean(), rates.var(ddof=1))


def make_arm(name, share, sample):
    return ArmObservations(name, share, dict.fromkeys(METRICS, sample))


def simulate_daily_totals(rng, user_count, rate):
    """Return cumulative lists and clicks, each of shape (DAY_COUNT, user_count)."""
    lists = rng.poisson(
        0.1 * (1 + rng.pareto(1.2, user_count)).clip(max=5000), (DAY_COUNT, user_count)
    )
    clicks = rng.binomial(lists, rng.beta(0.5, 0.5 / rate - 0.5, user_count))
    return lists.cumsum(axis=0), clicks.cumsum(axis=0)


def summarize_daily_rates(lists, clicks):
    """Return a RateSample for each day, of the users who have requested a list by then."""
    is_exposed = lists > 0
    rates = clicks / lists.clip(min=1)
    columns = (
        is_exposed.sum(axis=1),
        np.count_nonzero(rates, axis=1),
        rates.mean(axis=1, where=is_exposed),
        rates.var(axis=1, ddof=1, where=is_exposed),
    )
    return list(map(RateSample, *(column.tolist() for column in columns), strict=True))


def run_daily_analyses(rng, sizes, rates):
    """Return whether any daily analysis is significant, and the final intervals."""
    arms = [
        summarize_daily_rates(*simulate_daily_totals(rng, user_count, rate))
        for user_count, rate in zip(sizes, rates, strict=True)
    ]
    is_ever_significant = False
    for day, (control, *treatments) in enumerate(zip(*arms, strict=True)):
        intervals = [
            compute_difference_interval(
                treatment, control, len(treatments), is_final=day == DAY_COUNT - 1
            )
            for treatment in treatments
        ]
        is_ever_significant |= any(
            interval and not interval.low <= 0 <= interval.high for interval in intervals
        )
    return is_ever_significant, intervals


@pytest.mark.parametrize(
    ("sizes", "rate"),
    [((600, 600), 0.1), ((400,) * 4, 0.1), ((1800, 200), 0.1), ((1000, 1000), 0.01)],
)
def test_the_false_positive_rate_is_near_the_significance_level(sizes, rate):
    rng = np.random.default_rng(0)
    trial_count = 1000
    false_positives = sum(
        run_daily_analyses(rng, sizes, [rate] * len(sizes))[0] for _ in range(trial_count)
    )
    print(f"{sizes} at {rate}: {false_positives / trial_count:.1%}")  # noqa: T201
    assert 0.02 <= false_positives / trial_count <= 0.065  # 5%, and two standard errors


def test_a_test_over_lists_has_an_inflated_false_positive_rate():
    rng = np.random.default_rng(0)
    false_positives = 0
    for _ in range(200):
        arms = [simulate_daily_totals(rng, 600, 0.1) for _ in range(2)]
        list_counts = np.array([lists[-1].sum() for lists, _ in arms])
        click_counts = np.array([clicks[-1].sum() for _, clicks in arms])
        pooled_rate = click_counts.sum() / list_counts.sum()
        standard_error = np.sqrt(pooled_rate * (1 - pooled_rate) * (1 / list_counts).sum())
        false_positives += np.ptp(click_counts / list_counts) > 1.96 * standard_error
    print(f"over lists: {false_positives / 200:.1%}")  # noqa: T201
    assert false_positives / 200 > 0.4


def test_a_true_effect_is_detected_and_covered_by_the_interval():
    rng = np.random.default_rng(0)
    intervals = [run_daily_analyses(rng, (3000, 3000), (0.10, 0.12))[1][0] for _ in range(100)]
    significant_count = sum(interval.low > 0 for interval in intervals)
    print(f"power: {significant_count}%")  # noqa: T201
    assert significant_count >= 80
    assert sum(interval.low < 0.02 < interval.high for interval in intervals) >= 90


def make_binary_sample(user_count, success_count):
    return summarize_rates((np.arange(user_count) < success_count).astype(float))


@pytest.mark.parametrize(
    ("treatment", "stage", "kind", "expected_text"),
    [
        (
            make_binary_sample(1000, 200),
            AnalysisStage.INTERIM,
            "better",
            "“b” has a higher click rate than “a”",
        ),
        (
            make_binary_sample(1000, 30),
            AnalysisStage.STOPPED_EARLY,
            "worse",
            "“b” has a lower click rate than “a”",
        ),
        (make_binary_sample(1000, 135), AnalysisStage.FINAL, "better", "higher"),
        (make_binary_sample(1000, 135), AnalysisStage.INTERIM, "undecided", "yet"),
        (make_binary_sample(1000, 135), AnalysisStage.STOPPED_EARLY, "undecided", "Stopped early"),
        (make_binary_sample(1000, 105), AnalysisStage.FINAL, "undecided", "No difference"),
        (make_binary_sample(800, 400), AnalysisStage.FINAL, "mismatch", "Do not trust"),
    ],
)
def test_the_verdict_depends_on_the_difference_and_the_stage(treatment, stage, kind, expected_text):
    verdict = analyze_experiment(
        [make_arm("a", 50, make_binary_sample(1000, 100)), make_arm("b", 50, treatment)],
        "clicked",
        stage,
    ).verdict
    assert verdict.kind == kind
    assert expected_text in verdict.headline


def test_more_arms_need_more_evidence():
    arms = [
        make_arm(name, 20, make_binary_sample(1000, 132 if name == "b" else 100))
        for name in "abcde"
    ]
    assert analyze_experiment(arms[:2], "clicked", AnalysisStage.FINAL).verdict.kind == "better"
    assert analyze_experiment(arms, "clicked", AnalysisStage.FINAL).verdict.kind == "undecided"


@pytest.mark.parametrize(
    "samples",
    [
        (RateSample(), RateSample()),
        (make_binary_sample(50, 1), make_binary_sample(50, 49)),
        (make_binary_sample(900, 0), make_binary_sample(900, 9)),
    ],
)
def test_little_data_gives_no_verdict(samples):
    arms = [make_arm(name, 50, sample) for name, sample in zip("ab", samples, strict=True)]
    assert analyze_experiment(arms, "clicked", AnalysisStage.FINAL).verdict.kind == "too_few"


def test_a_rate_has_the_textbook_interval():
    interval = compute_rate_interval(make_binary_sample(400, 200))
    assert (interval.low, interval.high) == pytest.approx((0.451, 0.549), abs=0.0005)


def test_buckets_are_uniform_and_independent_between_salts():
    pairs = Counter(
        (compute_bucket(str(n), 1) // 25, compute_bucket(str(n), 2) // 25) for n in range(32_000)
    )
    assert len(pairs) == 16
    assert compute_sample_ratio_p_value(list(pairs.values()), [1] * 16) > 0.01
    assert compute_sample_ratio_p_value([900, 100], [45, 5]) == pytest.approx(1)


def test_every_allowed_override_is_a_valid_parameter():
    for name, bounds in RANGES.items():
        for value in bounds:
            check_overrides({name: value})
            assert getattr(Parameters(**{name: value}), name) == value


@pytest.mark.parametrize(
    "overrides",
    [[], {"dimensions": 5}, {"seller_share": float("nan")}]
    + [{"n_searches": value} for value in (0, 1.5, True, "3", None, 10**9)],
)
def test_invalid_overrides_are_rejected(overrides):
    with pytest.raises(ValueError, match=r"JSON object|not one of|must be"):
        check_overrides(overrides)
